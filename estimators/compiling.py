"""How loops are compiled. Python calls `compiled` and `fused`; only compiled code calls the rest.

Those have no entry from Python, and so compile sooner. They fuse their arithmetic if their first
caller does, so for results that repeat exactly, none may serve both kinds of caller.
"""

from collections.abc import Callable
from typing import Any

from numba import njit

Decorator = Callable[[Any], Any]

_COMMON: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = {**_COMMON, "no_cpython_wrapper": True}
_BORROWING: dict[str, Any] = {**_INNER, "_nrt": False}

compiled: Decorator = njit(cache=True, **_COMMON)
"""For a function that Python calls."""
fused: Decorator = njit(cache=True, fastmath={"contract"}, **_COMMON)
"""Like `compiled`, but a * b + c may be one instruction, rounded once."""

inner: Decorator = njit(**_INNER)
"""For a function that may make or return an array."""
borrowing: Decorator = njit(**_BORROWING)
"""For one that does neither, and so need not count references."""
inlined: Decorator = njit(forceinline=True, **_BORROWING)
"""Like `borrowing`, where a call would cost more than the arithmetic. LLVM copies it in."""
section: Decorator = njit(inline="always", **_INNER)
"""For one that is compiled only as a part of each caller, and never by itself."""
