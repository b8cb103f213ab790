"""Markdown for the results, kept in named blocks that can be copied from one file to another."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

Cell = str | float

_BLOCK = re.compile(r"<!-- speed: (\S+) -->\n(.*?)<!-- end -->\n", re.DOTALL)


class Target(NamedTuple):
    name: str
    value: float
    low: float = -math.inf
    high: float = math.inf

    @property
    def met(self) -> bool:
        return self.low <= self.value <= self.high

    @property
    def row(self) -> list[Cell]:
        limit = f"≥ {self.low:,g}" if self.low > -math.inf else f"≤ {self.high:,g}"
        return [self.name, self.value, limit, "met" if self.met else "**missed**"]


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def __str__(self) -> str:
        rule = ["---", *["--:"] * (len(self.columns) - 1)]
        lines = [self.columns, rule, *self.rows]
        return "\n".join(f"| {' | '.join(map(figure, line))} |" for line in lines)


Finding = Table | Target | str


def figure(cell: Cell) -> str:
    """Counts in full, and measurements to three digits."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, int):
        return f"{cell:,}"
    rounded = float(f"{cell:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 1000 else f"{rounded:g}"


def markdown(findings: Iterable[Finding]) -> str:
    """Tables and remarks in their order, then the targets."""
    findings = list(findings)
    shown = [finding for finding in findings if not isinstance(finding, Target)]
    if targets := [finding.row for finding in findings if isinstance(finding, Target)]:
        shown.append(Table(["Figure", "Measured", "Target", ""], targets))
    return "\n\n".join(map(str, shown))


def blocks(path: Path) -> dict[str, str]:
    text = path.read_text(encoding="utf-8") if path.exists() else ""
    return {name: body.strip() for name, body in _BLOCK.findall(text)}


def put_block(path: Path, name: str, body: str) -> None:
    """Replace the block of this name, or add it at the end."""
    text = path.read_text(encoding="utf-8") if path.exists() else ""
    block = f"<!-- speed: {name} -->\n\n{body}\n\n<!-- end -->\n"
    if name in blocks(path):
        text = _BLOCK.sub(lambda found: block if found[1] == name else found[0], text)
    else:
        text += f"\n## {name}\n\n{block}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
