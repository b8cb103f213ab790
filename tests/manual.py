"""Reading examples out of the manual."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


def blocks(page, language):
    fenced = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text())
    return [body for kind, body in fenced if kind == language]


def commands(page):
    lines = "".join(blocks(page, "")).splitlines()
    return [line for line in lines if line.startswith("livecurve ")]
