"""How the loops of the cells and of the sums at points are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit

_COMMON: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}
_INNER: dict[str, Any] = {**_COMMON, "no_cpython_wrapper": True}
_BORROWING: dict[str, Any] = {**_INNER, "_nrt": False}

compiled: Callable[[Any], Any] = njit(cache=True, **_COMMON)
"""For a function that Python calls."""
inner: Callable[[Any], Any] = njit(**_INNER)
"""For one that only compiled code calls. It compiles sooner with no entry from Python."""
borrowing: Callable[[Any], Any] = njit(**_BORROWING)
"""For one that also neither makes nor returns an array, and so need not count references."""
inlined: Callable[[Any], Any] = njit(inline="always", **_INNER)
"""For one that is written out in each caller."""
