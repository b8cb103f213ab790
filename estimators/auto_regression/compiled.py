"""How this package's loops are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit

_COMMON: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_INTERNAL: dict[str, Any] = {**_COMMON, "no_cpython_wrapper": True}
_UNCOUNTED: dict[str, Any] = {**_INTERNAL, "_nrt": False}

compiled: Callable[[Any], Any] = njit(cache=True, **_COMMON)
"""For functions that Python calls."""

helper: Callable[[Any], Any] = njit(**_INTERNAL)
"""For functions that only compiled code calls, and that allocate."""

inner: Callable[[Any], Any] = njit(**_UNCOUNTED, forceinline=True)
"""For functions that only compiled code calls, and that allocate nothing. Calls and reference
counts would cost more than the arithmetic of a small fit, so there are neither."""

called: Callable[[Any], Any] = njit(**_UNCOUNTED)
"""Like `inner`, for a long function with several callers: copies would be slow to compile."""

section: Callable[[Any], Any] = njit(**_INTERNAL, inline="always")
"""For a long function with one caller. It is compiled as a part of that caller only, not twice."""
