"""How loops are compiled. Python may call `compiled`, `fused` and `formula`, which are cached.

The rest have no entry from Python, and so compile sooner. They fuse their arithmetic if their first
caller does, so for results that repeat exactly, none may serve both kinds of caller.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit
from numba.extending import register_jitable

from estimators.numerics.caching import cached

Decorator = Callable[[Any], Any]
Fields = TypeVar("Fields", bound=tuple)

_COMMON: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = {**_COMMON, "no_cpython_wrapper": True}
_BORROWING: dict[str, Any] = {**_INNER, "_nrt": False}


def _entry(**options: Any) -> Decorator:
    """A call may take a second, so it lets the process's other threads run."""
    return lambda function: cached(njit(nogil=True, **options)(function))


compiled: Decorator = _entry(**_COMMON)
"""For a function that Python calls."""
fused: Decorator = _entry(fastmath={"contract"}, **_COMMON)
"""Like `compiled`, but a * b + c may be one instruction, rounded once."""
formula: Decorator = _entry(inline="always", **_COMMON)
"""Like `compiled`, but a compiled caller takes it in as it would a `section`."""

inner: Decorator = njit(**_INNER)
"""For a function that may make or return an array."""
borrowing: Decorator = njit(**_BORROWING)
"""For one that does neither, and so need not count references."""
summing: Decorator = njit(fastmath={"contract", "reassoc"}, **_BORROWING)
"""Like `borrowing`, but sums may be fused and taken in any order, so that they vectorise."""
inlined: Decorator = njit(forceinline=True, **_BORROWING)
"""Like `borrowing`, where a call would cost more than the arithmetic. LLVM copies it in."""
section: Decorator = njit(inline="always", **_INNER)
"""For one that is compiled only as a part of each caller, and never by itself."""
offset: Decorator = register_jitable(forceinline=True, **_BORROWING)
"""For arithmetic on indexes. Python runs it as it is, and compiled code as if `inlined`."""


def unnamed(fields: Fields) -> Fields:
    """A named tuple as a plain one, for a compiled function that is called often and unpacks it.

    At each call from Python, numba takes a microsecond to look up the names.
    """
    return fields[:]  # type: ignore[return-value]
