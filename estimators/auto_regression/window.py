"""Local polynomial fits, one to a lane: weigh the cells about a point, sum moments, and factor.

The unknowns are ordered by term (1, u, u^2, u^3, or 1, u, v, u^2, uv, ...) and within a term by
coefficient, so the fit of a lower degree is a leading block of the fit of a higher one.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimators.arrays import Floats
from estimators.auto_regression.compiled import compiled, helper, inner
from estimators.auto_regression.design import Design
from estimators.kernels import KERNELS, profile
from estimators.lanes import (
    LANES,
    LaneArray,
    Lanes,
    as_lanes,
    every,
    least_of,
    load,
    some,
    total_of,
    where,
)
from estimators.solver import factor_dropping

TRIWEIGHT = len(KERNELS)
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

index = np.uintp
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
    """(1 or 7, m): its kernel weight K(u)K(v) / K(0)^2, times each power of v."""
    sums: LaneArray
    gram: LaneArray
    """After `fit`, the factor of the Gram matrix."""
    moment: LaneArray
    """After `fit`, the right-hand side."""
    vector: LaneArray
    """Free for the caller, with room for the unknowns of degree 3."""


@inner
def terms(inputs: int, degree: int) -> int:
    """How many terms a polynomial has."""
    return degree + 1 if inputs == 1 else (degree + 1) * (degree + 2) // 2


@helper
def new_window(design: Design, degree: int) -> Window:
    inputs, count = design.x.shape
    width = len(design.rows)
    size = terms(inputs, degree) * width
    return Window(
        as_lanes(np.empty((inputs, LANES))),
        as_lanes(np.empty((inputs, LANES))),
        np.empty(count, np.uintp),
        as_lanes(np.empty((inputs, count, LANES))),
        as_lanes(np.empty((1 + 2 * degree * (inputs - 1), count, LANES))),
        as_lanes(np.empty((7, 7, LANES))),
        as_lanes(np.empty((size, size, LANES))),
        as_lanes(np.empty((size, LANES))),
        as_lanes(np.empty((terms(inputs, 3) * width, LANES))),
    )


@inner
def offset(difference: Lanes, period: float) -> Lanes:
    """A difference between two values of an input, the short way round if it is circular."""
    return difference - period * np.rint(difference * (1 / period)) if period else difference


@inner
def dot(first: Floats, second: Floats) -> float:
    """The sum of products of two arrays."""
    total = every(0.0)
    for start in range(0, len(first), LANES):
        total += load(first, start) * load(second, start)
    return total_of(total)


@inner
def total(values: Floats) -> float:
    """The sum of an array."""
    sums = every(0.0)
    for start in range(0, len(values), LANES):
        sums += load(values, start)
    return total_of(sums)


@inner
def first_above(values: Floats, limit: float) -> int:
    """Where the sorted `values` reach `limit`."""
    start, size = 0, len(values)
    while size > 1:
        half = size // 2
        start += half * (values[index(start + half - 1)] < limit)
        size -= half
    return start + (values[index(start)] < limit)


@inner
def reached(design: Design, point: Lanes, radius: Lanes) -> tuple[int, int]:
    """A range with every cell that comes within `radius` of any `point` along the first input."""
    if design.period[0]:
        return index(0), index(len(design.weight))
    radius *= 1 + 1e-9
    start = first_above(design.extent[1, 0], least_of(min(math.inf, point - radius)))
    stop = first_above(design.extent[0, 0], -least_of(min(math.inf, 0.0 - point - radius)))
    return index(start), index(stop)


@inner
def kernel_at(kernel: int, u: Lanes) -> Lanes:
    """K(u) / K(0), or 0 where `u` is NaN."""
    if kernel == TRIWEIGHT:
        root = max(0.0, (1 - 1e-15) - u * u * (1 / 9))
        return root * root * root
    return where(abs(u) < REACH[kernel], profile(kernel, u), 0.0)


@inner
def weigh(design: Design, kernel: int, window: Window) -> int:
    """Fill `cells`, `u` and `k[0]`. Return the number of slots."""
    x, reach, last = design.x, REACH[kernel], len(design.x) - 1
    point, per_bandwidth, period = window.point[0], 1.0 / window.bandwidth[0], design.period[0]
    point2, per_bandwidth2 = window.point[last], 1.0 / window.bandwidth[last]
    start, stop = reached(design, point, reach * window.bandwidth[0])
    slots = index(0)
    for cell in range(start, stop):
        u = offset(x[0, cell] - point, period) * per_bandwidth
        weight = kernel_at(kernel, u)
        if last:
            v = offset(x[1, cell] - point2, design.period[1]) * per_bandwidth2
            weight *= kernel_at(kernel, v)
            window.u[1, slots] = where(weight > 0.0, v, 0.0)
        window.u[0, slots] = where(weight > 0.0, u, 0.0)
        window.cells[slots], window.k[0, slots] = cell, weight
        slots += index(some(weight > 0.0))
    return slots


@inner
def weighted_sum(window: Window, values: Floats, slots: int) -> Lanes:
    """The sum of a per-cell value under the window's kernel."""
    total = every(0.0)
    for slot in range(slots):
        total += window.k[0, slot] * values[window.cells[slot]]
    return total


@inner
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


@inner
def confine(design: Design, kernel: int, window: Window) -> None:
    """Narrow any bandwidth that would reach more than half way round a circle."""
    for axis in range(len(design.x)):
        period = design.period[axis]
        if period:
            window.bandwidth[axis] = min(window.bandwidth[axis], widest(period, kernel))


@inner
def fit(design: Design, kernel: int, degree: int, window: Window) -> int:
    """`weigh`, then fill `gram` with its factor and `moment` with the right-hand side."""
    inputs, width = len(design.x), len(design.rows)
    slots = weigh(design, kernel, window)
    powers, count, sums = POWERS[inputs - 1], terms(inputs, degree), window.sums
    highest = 2 * degree * (inputs - 1)
    for b in range(highest):
        for slot in range(slots):
            window.k[b + 1, slot] = window.k[b, slot] * window.u[1, slot]

    for i in range(width):
        for b in range(highest // 2 + 1):
            _sum_powers(window, b, design.products[width, i], slots, degree)
        for s in range(count):
            window.moment[s * width + i] = sums[powers[s, 1], powers[s, 0]]
        for j in range(i + 1):
            for b in range(highest + 1):
                _sum_powers(window, b, design.products[i, j], slots, 2 * degree)
            for s in range(count):
                for t in range(s + 1):
                    entry = sums[powers[s, 1] + powers[t, 1], powers[s, 0] + powers[t, 0]]
                    window.gram[s * width + i, t * width + j] = entry
                    window.gram[s * width + j, t * width + i] = entry
    factor_dropping(window.gram, count * width)
    return slots


@inner
def _sum_powers(window: Window, b: int, values: Floats, slots: int, degree: int) -> None:
    """Set `sums[b, a]` to the sum of K u^a v^b value, for a + b up to `degree`."""
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = every(0.0)
    for slot in range(slots):
        u = window.u[0, slot]
        square = u * u
        term = window.k[index(b), slot] * values[window.cells[slot]]
        even = term * square
        s0 += term
        s1 += term * u
        s2 += even
        s3 += even * u
        if degree - b > 3:
            even *= square
            s4 += even
            s5 += even * u
            s6 += even * square
    sums = window.sums[b]
    sums[0], sums[1], sums[2], sums[3], sums[4], sums[5], sums[6] = s0, s1, s2, s3, s4, s5, s6
