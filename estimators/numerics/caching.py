"""numba's disk cache, such that compiled code is only ever loaded by the sources that made it.

numba notices a change in a function's own file, but not in the functions and constants that it
takes from others. So here the name of each cached file has a hash of all that its module imports
from the project. This builds on numba's internals, and pyproject.toml caps its version.
"""

import hashlib
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.extending import is_jitted

ROOT = Path(__file__).parents[2]
PACKAGES = ("estimators", "stream_app")

# `ast` would slow every start. A test checks that this finds the same imports.
_IMPORT = re.compile(r"^ *(?:from ([\w.]+) )?import (\([^)]*\)|.+)", re.MULTILINE)


def cached(dispatcher: Any) -> Any:
    """Give a compiled function its cache. With nowhere to write, each process compiles anew."""
    if is_jitted(dispatcher):  # NUMBA_DISABLE_JIT leaves it a plain function
        with suppress(RuntimeError, OSError):  # numba finds no directory, or there are no sources
            dispatcher._cache = _Cache(dispatcher.py_func)  # type: ignore[attr-defined]
    return dispatcher


@cache
def imported_files(source: Path) -> set[Path]:
    """The project's files that this one names in its imports."""
    files = set()
    for package, names in _IMPORT.findall(_text(source)):
        for name in re.findall(r"[\w.]+", names):
            module = _file_of(f"{package}.{name}") if package else _file_of(name)
            files.add(module or _file_of(package))
    return {file for file in files if file}


@cache
def _file_of(module: str) -> Path | None:
    if module.partition(".")[0] not in PACKAGES:
        return None
    path = ROOT.joinpath(*module.split("."))
    # By the listing, since macOS would take the class Snapshot for the file snapshot.py.
    found = (path / "__init__.py", path.with_suffix(".py"))
    return next((file for file in found if file in _sources()), None)


@cache
def _sources() -> set[Path]:
    return {file for package in PACKAGES for file in (ROOT / package).rglob("*.py")}


@cache
def _text(source: Path) -> str:
    return source.read_text(encoding="utf-8")


@cache
def _digest(source: Path) -> str:
    """Of a file and of all that it imports, at any remove."""
    reached, unread = set(), {source}
    while unread:
        reached |= unread
        unread = set().union(*map(imported_files, unread)) - reached
    return hashlib.sha256("\0".join(map(_text, sorted(reached))).encode()).hexdigest()[:16]


class _Naming(CompileResultCacheImpl):
    def __init__(self, function: Callable[..., Any]) -> None:
        self.digest = _digest(Path(inspect.getfile(function)))
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return super().get_filename_base(f"{fullname}-{self.digest}", abiflags)


class _Cache(FunctionCache):
    _impl_class = _Naming

    def save_overload(self, signature: Any, result: Any) -> None:
        """Also removes what other sources left for this function. A full disk is no failure."""
        function = self._impl.filename_base.partition("-")[0]
        with suppress(OSError):
            for file in Path(self.cache_path).glob(f"{function}-*.nb[ic]"):
                if self._impl.digest not in file.name:
                    file.unlink(missing_ok=True)
            super().save_overload(signature, result)
