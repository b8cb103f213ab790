"""The cache of compiled code, tried in new processes on a small copy of the package."""

import ast
import os
import re
import shutil
import subprocess
import sys

import pytest

from estimators.numerics.caching import PACKAGES, ROOT, imported_files

SOURCES = sorted(file for package in PACKAGES for file in (ROOT / package).rglob("*.py"))
MODULES = {
    "__init__": "",
    "constant": "STEP = 1",
    "unrelated": "",
    "helper": """
from estimators.numerics.compiling import inner
from estimators.constant import STEP
@inner
def step(x): return x + STEP
""",
    "entry": """
from estimators.numerics.compiling import compiled
from estimators.helper import step
@compiled
def run(x): return step(x)
""",
}


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "estimators"
    (folder / "numerics").mkdir(parents=True)
    for name in ("caching.py", "compiling.py"):
        shutil.copy(ROOT / "estimators/numerics" / name, folder / "numerics")
    for name, text in MODULES.items():
        (folder / f"{name}.py").write_text(text)
    return folder


def run(package):
    """The function's result, and how often it came from the cache. There is no home."""
    code = "from estimators.entry import run; print(run(0), len(run.stats.cache_hits))"
    command = [sys.executable, "-B", "-c", code]
    output = subprocess.check_output(command, cwd=package.parent, env={"HOME": os.devnull})
    return tuple(map(int, output.split()))


def test_a_change_recompiles_what_reaches_it_and_nothing_else(package):
    assert run(package) == (1, 0)
    (package / "unrelated.py").write_text("CHANGED = True")
    assert run(package) == (1, 1)
    (package / "constant.py").write_text("STEP = 2")
    assert run(package) == (2, 0)
    assert len(list(package.rglob("*.nbc"))) == 1


def test_with_nowhere_to_write_it_still_runs(package):
    (package / "__pycache__").touch()  # permissions would not stop root
    assert run(package) == (1, 0)


def test_every_import_in_the_project_is_followed():
    files = {".".join(file.relative_to(ROOT).with_suffix("").parts): file for file in SOURCES}
    files = {name.removesuffix(".__init__"): file for name, file in files.items()}
    for source in SOURCES:
        named = set()
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.Import):
                named |= {files.get(alias.name) for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, source
                module = files.get(node.module)
                named |= {files.get(f"{node.module}.{each.name}", module) for each in node.names}
        assert named - {None} <= imported_files(source), source


def test_nothing_is_compiled_in_another_way():
    bypass = re.compile(r"\bn?jit\b|cache=True")
    found = [source for source in SOURCES if bypass.search(source.read_text())]
    assert found == [ROOT / "estimators/numerics/compiling.py"]
