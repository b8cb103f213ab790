"""One local polynomial fit: weigh the cells about a point, sum their moments, and factor.

The unknowns are ordered by term (1, u, u^2, u^3, or 1, u, v, u^2, uv, ...) and within a term by
coefficient, so the fit of a lower degree is a leading block of the fit of a higher one.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.auto_regression.compiled import compiled, helper, inner
from estimators.auto_regression.design import Design, factor_dropping
from estimators.kernels import KERNELS, profile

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
    """The working space of a fit. Per-cell arrays hold from `weigh`'s start to its stop."""

    point: Floats
    """(inputs,): with `bandwidth`, what the caller sets."""
    bandwidth: Floats
    u: Floats
    """(2, m): each cell's offset from the point, in bandwidths."""
    k: Floats
    """(7, m): its kernel weight K(u)K(v) / K(0)^2, times each power of v."""
    sums: Floats
    gram: Floats
    """After `fit`, the factor of the Gram matrix."""
    moment: Floats
    """After `fit`, the right-hand side."""
    vector: Floats
    """Free for the caller, with room for the unknowns of degree 3."""


@inner
def terms(inputs: int, degree: int) -> int:
    """How many terms a polynomial has."""
    return degree + 1 if inputs == 1 else (degree + 1) * (degree + 2) // 2


@helper
def new_window(design: Design, degree: int) -> Window:
    inputs, count = design.x.shape
    width = design.rows.shape[1]
    size = terms(inputs, degree) * width
    return Window(
        np.zeros(inputs),
        np.zeros(inputs),
        np.zeros((2, count)),
        np.empty((7, count)),
        np.empty((7, 7)),
        np.empty((size, size)),
        np.empty(size),
        np.empty(terms(inputs, 3) * width),
    )


@inner
def offset(difference: float, period: float) -> float:
    """A difference between two values of an input, the short way round if it is circular."""
    return difference - period * np.rint(difference / period) if period else difference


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
def weigh(design: Design, kernel: int, window: Window) -> tuple[int, int]:
    """Fill `u` and `k[0]`. Return the range of cells outside which the weight is 0."""
    x, u, k, reach = design.x, window.u, window.k, REACH[kernel]
    start, stop = 0, x.shape[1]
    if not design.period[0]:
        radius = reach * window.bandwidth[0]
        start = first_above(design.extent[1, 0], window.point[0] - radius)
        stop = first_above(design.extent[0, 0], window.point[0] + radius * (1 + 1e-9))
    for axis in range(len(x)):
        centre, period, per_bandwidth = (
            window.point[axis],
            design.period[axis],
            1 / window.bandwidth[axis],
        )
        for cell in range(index(start), index(stop)):
            distance = offset(x[axis, cell] - centre, period) * per_bandwidth
            u[axis, cell] = min(max(distance, -reach), reach)
        if kernel == TRIWEIGHT:
            for cell in range(index(start), index(stop)):
                root = max(1 - u[axis, cell] * u[axis, cell] * (1 / 9) - 1e-15, 0.0)
                k[0, cell] = root * root * root * (k[0, cell] if axis else 1.0)
        else:
            for cell in range(index(start), index(stop)):
                weight = profile(kernel, u[axis, cell]) * (abs(u[axis, cell]) < reach)
                k[0, cell] = weight * (k[0, cell] if axis else 1.0)
    return start, stop


@inner
def weighted_sum(window: Window, values: Floats, start: int, stop: int) -> float:
    """The sum of a per-cell value under the window's kernel."""
    total = 0.0
    for cell in range(index(start), index(stop)):
        total += window.k[0, cell] * values[cell]
    return total


@inner
def widen(design: Design, window: Window, counts: Floats, need: float) -> tuple[int, int]:
    """`weigh`, after growing the bandwidth until the window's sum of `counts` is near `need`."""
    inputs = len(design.x)
    for _ in range(48):
        start, stop = weigh(design, TRIWEIGHT, window)
        held = weighted_sum(window, counts, start, stop)
        if held >= 0.9 * need:
            break
        growth = min(need / max(held, 1e-9), 3.0)
        for axis in range(inputs):
            window.bandwidth[axis] *= growth if inputs == 1 else math.sqrt(growth)
    return start, stop


@compiled
def widest(period: float, kernel: int) -> float:
    """The bandwidth at which a kernel has died away half way round a circle."""
    return period / 2 / min(REACH[kernel], 3.0)


@inner
def fit(design: Design, kernel: int, degree: int, window: Window) -> tuple[int, int]:
    """`weigh`, then fill `gram` with its factor and `moment` with the right-hand side."""
    inputs, width = len(design.x), design.rows.shape[1]
    for axis in range(inputs):
        if design.period[axis]:
            window.bandwidth[axis] = min(
                window.bandwidth[axis], widest(design.period[axis], kernel)
            )
    start, stop = weigh(design, kernel, window)
    powers, count, sums = POWERS[inputs - 1], terms(inputs, degree), window.sums
    highest = 2 * degree * (inputs - 1)
    for b in range(highest):
        for cell in range(index(start), index(stop)):
            window.k[b + 1, cell] = window.k[b, cell] * window.u[1, cell]

    for i in range(width):
        for b in range(highest // 2 + 1):
            _sum_powers(window, b, design.products[width, i], start, stop)
        for s in range(count):
            window.moment[s * width + i] = sums[powers[s, 1], powers[s, 0]]
        for j in range(i + 1):
            for b in range(highest + 1):
                _sum_powers(window, b, design.products[i, j], start, stop)
            for s in range(count):
                for t in range(s + 1):
                    entry = sums[powers[s, 1] + powers[t, 1], powers[s, 0] + powers[t, 0]]
                    window.gram[s * width + i, t * width + j] = entry
                    window.gram[s * width + j, t * width + i] = entry
    factor_dropping(window.gram, count * width)
    return start, stop


@inner
def _sum_powers(window: Window, b: int, values: Floats, start: int, stop: int) -> None:
    """Set `sums[b, a]` to the sum of K u^a v^b value."""
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = 0.0
    for cell in range(index(start), index(stop)):
        u = window.u[0, cell]
        square = u * u
        term = window.k[index(b), cell] * values[cell]
        odd = term * u
        s0 += term
        s1 += odd
        s2 += term * square
        s3 += odd * square
        term *= square * square
        s4 += term
        s5 += term * u
        s6 += term * square
    sums = window.sums[b]
    sums[0], sums[1], sums[2], sums[3], sums[4], sums[5], sums[6] = s0, s1, s2, s3, s4, s5, s6
