"""Local polynomial fits, one to a lane: weigh the cells about a point, sum moments, and factor.

The unknowns are ordered by term (1, u, u^2, u^3, or 1, u, v, u^2, uv, ...) and within a term by
coefficient, so the fit of a lower degree is a leading block of the fit of a higher one.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimators.arrays import Floats
from estimators.auto_regression.design import Design
from estimators.compiling import borrowing, compiled, inlined, inner
from estimators.kernels import KERNELS, profile
from estimators.lanes import (
    LANES,
    LaneArray,
    Lanes,
    as_lanes,
    every,
    least_of,
    load,
    registers,
    some,
    unroll_loops,
    where,
)
from estimators.solver import factor_dropping

TRIWEIGHT: Any = np.intp(len(KERNELS))
"""The code of (1 - u^2/9)^3, which stands in for the Gaussian: the same variance and nearly the
same shape, at a fraction of the cost."""
REACH = np.array([*(kernel.reach for kernel in KERNELS.values()), 3.0])
"""By a kernel's code, how many bandwidths it reaches."""
PEAK = np.array([*(kernel.peak for kernel in KERNELS.values()), 35 / 96])
"""By a kernel's code, K(0)."""

POWERS = np.zeros((2, 10, 2), np.int64)
"""By inputs - 1 and term, the powers of u and v."""
POWERS[0, :4, 0] = range(4)
POWERS[1] = [(degree - b, b) for degree in range(4) for b in range(degree + 1)]

index: Callable[[Any], Any] = np.uintp
"""Loops over cells count with this: a signed index is checked for wrapping, which is slow."""


class Window(NamedTuple):
    """The working space of eight fits. `weigh` gives a slot to each cell within reach of any."""

    point: LaneArray
    """(inputs,): with `bandwidth`, what the caller sets. NaN in the first leaves a lane idle."""
    bandwidth: LaneArray
    cells: NDArray[np.uintp]
    """(m,): the cell in each slot."""
    u: LaneArray
    """(inputs, m): each slot's offset from the point, in bandwidths."""
    k: LaneArray
    """(m,): its kernel weight, K(u)K(v) / K(0)^2."""
    sums: LaneArray
    gram: LaneArray
    """After `fit`, the factor of the Gram matrix."""
    moment: LaneArray
    """After `fit`, the right-hand side."""
    vector: LaneArray
    """Free for the caller, with room for the unknowns of degree 3."""


@inlined
def terms(inputs: int, degree: int) -> int:
    """How many terms a polynomial has."""
    return degree + 1 if inputs == 1 else (degree + 1) * (degree + 2) // 2


@inner
def new_window(design: Design, degree: int) -> Window:
    inputs, count = design.x.shape
    width = len(design.rows)
    size = terms(inputs, degree) * width
    return Window(
        as_lanes(np.empty((inputs, LANES))),
        as_lanes(np.empty((inputs, LANES))),
        np.empty(count, np.uintp),
        as_lanes(np.empty((inputs, count, LANES))),
        as_lanes(np.empty((count, LANES))),
        as_lanes(np.empty((7, 7, LANES))),
        as_lanes(np.empty((size, size, LANES))),
        as_lanes(np.empty((size, LANES))),
        as_lanes(np.empty((terms(inputs, 3) * width, LANES))),
    )


@inlined
def offset(difference: Lanes, period: float) -> Lanes:
    """A difference between two values of an input, the short way round if it is circular."""
    return difference - period * np.rint(difference * (1 / period)) if period else difference


@inlined
def first_above(values: Floats, limit: float) -> int:
    """Where the sorted `values` reach `limit`."""
    start, size = 0, len(values)
    while size > 1:
        half = size // 2
        start += half * (values[index(start + half - 1)] < limit)
        size -= half
    return start + (values[index(start)] < limit)


@inlined
def reached(design: Design, point: Lanes, radius: Lanes) -> tuple[int, int]:
    """A range with every cell that comes within `radius` of any `point` along the first input."""
    if design.period[0]:
        return index(0), index(len(design.weight))
    low, high = _ends(point, radius)
    start, stop = first_above(design.extent[1, 0], low), first_above(design.extent[0, 0], high)
    return index(start), index(stop)


@inlined
def _ends(point: Lanes, radius: Lanes) -> tuple[float, float]:
    """An interval that holds all those of `radius` about a `point` that is not NaN."""
    radius += 1e-9 * radius + 1e-15 * abs(point)  # A far stray would round its radius away.
    return least_of(min(math.inf, point - radius)), -least_of(min(math.inf, 0.0 - point - radius))


@inlined
def kernel_at(kernel: int, u: Lanes) -> Lanes:
    """K(u) / K(0), or 0 where `u` is NaN."""
    if kernel == TRIWEIGHT:
        root = max(0.0, (1 - 1e-15) - u * u * (1 / 9))
        return root * root * root
    return where(abs(u) < REACH[kernel], profile(kernel, u), 0.0)


@borrowing
def weigh(design: Design, kernel: int, window: Window) -> int:
    """Fill `cells`, `u` and `k`. Return the number of slots."""
    unroll_loops()
    x, reach, last = design.x, REACH[kernel], len(design.x) - 1
    point, per_bandwidth, period = window.point[0], 1.0 / window.bandwidth[0], design.period[0]
    point2, per_bandwidth2 = window.point[last], 1.0 / window.bandwidth[last]
    start, stop = reached(design, point, reach * window.bandwidth[0])
    low, high = -math.inf, math.inf
    if last and not design.period[1]:
        busy = where(point < math.inf, point2, math.nan)
        low, high = _ends(busy, reach * window.bandwidth[1])
    slots, step = index(0), index(LANES if last else len(design.weight))
    for first in range(start, stop, step):
        # With two inputs, pass over each block of cells that the second puts out of reach.
        second = load(x[last], first)
        if not some((second >= low) & (second <= high)):
            continue
        for cell in range(first, min(first + step, stop)):
            u = offset(x[0, cell] - point, period) * per_bandwidth
            weight = kernel_at(kernel, u)
            if last:
                v = offset(x[1, cell] - point2, design.period[1]) * per_bandwidth2
                weight *= kernel_at(kernel, v)
                window.u[1, slots] = where(weight > 0.0, v, 0.0)
            window.u[0, slots] = where(weight > 0.0, u, 0.0)
            window.cells[slots], window.k[slots] = cell, weight
            slots += index(some(weight > 0.0))
    return slots


@inlined
def weighted_sum(window: Window, values: Floats, slots: int) -> Lanes:
    """The sum of a per-cell value under the window's kernel."""
    total = every(0.0)
    for slot in range(slots):
        total += window.k[slot] * values[window.cells[slot]]
    return total


@inlined
def widen(
    design: Design, window: Window, slots: int, counts: Floats, need: float
) -> tuple[int, Lanes]:
    """Grow each bandwidth of a weighed window until its sum of `counts` is near `need`.

    Return the number of slots, and that sum.
    """
    inputs = len(design.x)
    for left in range(48, -1, -1):
        held = weighted_sum(window, counts, slots)
        short = (held < 0.9 * need) & (window.point[0] < math.inf)
        if not (left and some(short)):
            break
        growth = where(short, min(need / max(held, 1e-9), 3.0), 1.0)
        for axis in range(inputs):
            window.bandwidth[axis] *= growth if inputs == 1 else math.sqrt(growth)
        slots = weigh(design, TRIWEIGHT, window)
    return slots, held


@compiled
def widest(period: float, kernel: int) -> float:
    """The bandwidth at which a kernel has died away half way round a circle."""
    return period / 2 / min(REACH[kernel], 3.0)


@inlined
def confine(design: Design, kernel: int, window: Window) -> None:
    """Narrow any bandwidth that would reach more than half way round a circle."""
    for axis in range(len(design.x)):
        period = design.period[axis]
        if period:
            window.bandwidth[axis] = min(window.bandwidth[axis], widest(period, kernel))


@inlined
def fit(design: Design, kernel: int, degree: int, window: Window) -> int:
    """`weigh`, then fill `gram` with its factor and `moment` with the right-hand side."""
    inputs, width = len(design.x), len(design.rows)
    slots = weigh(design, kernel, window)
    powers, count, sums = POWERS[inputs - 1], terms(inputs, degree), window.sums
    for i in range(width):
        _sum_powers(window, design.products[width, i], slots, degree)
        for s in range(count):
            window.moment[s * width + i] = sums[powers[s, 1], powers[s, 0]]
        for j in range(i + 1):
            _sum_powers(window, design.products[i, j], slots, 2 * degree)
            for s in range(count):
                for t in range(s + 1):
                    entry = sums[powers[s, 1] + powers[t, 1], powers[s, 0] + powers[t, 0]]
                    window.gram[s * width + i, t * width + j] = entry
                    window.gram[s * width + j, t * width + i] = entry
    factor_dropping(window.gram, count * width)
    return slots


@borrowing
def _sum_powers(window: Window, values: Floats, slots: int, degree: int) -> None:
    """Set `sums[b, a]` to the sum of K u^a v^b value, for a + b up to `degree` at least."""
    # Constant limits let the sums stay in registers.
    if len(window.u) == 1 and degree <= 3:
        _sum_up_to(window, values, slots, 3, 0)
    elif len(window.u) == 1:
        _sum_up_to(window, values, slots, 6, 0)
    elif degree <= 3:
        _sum_up_to(window, values, slots, 3, 3)
    else:
        _sum_up_to(window, values, slots, 6, 6)


@inlined
def _sum_up_to(window: Window, values: Floats, slots: int, degree: int, highest_b: int) -> None:
    unroll_loops()
    sums = registers(49)
    for slot in range(slots):
        u, term = window.u[0, slot], window.k[slot] * values[window.cells[slot]]
        for b in range(highest_b + 1):
            even = term
            for a in range(0, degree + 1, 2):
                if a + b <= degree:
                    sums[7 * b + a] += even
                if a + b < degree:
                    sums[7 * b + a + 1] += even * u
                even *= u * u
            term *= window.u[-1, slot]
    for b in range(highest_b + 1):
        for a in range(degree + 1):
            if a + b <= degree:
                window.sums[b, a] = sums[7 * b + a]
