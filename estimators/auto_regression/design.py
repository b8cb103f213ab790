"""The cells, restated as a small weighted least-squares problem.

A cell with q covariates becomes 1 + q *rows*, (z, y) with z = (1, covariates), that have the same
sums of squares and products as its observations, all placed at the cell's centroid. What no fit
could explain is kept apart as the cell's pure error. Inputs are measured from their median in units
of their span, and covariates and y from their middle, so that offsets and scales cost no digits.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimators.arrays import Floats
from estimators.cells import Cells
from estimators.compiling import compiled, inlined, section
from estimators.lanes import LANES, Lanes, as_lanes, every, load, store, where
from estimators.solver import factor_dropping

SPAN_IN_QUARTILES = 20.0
"""The span is the 5-95% range, but at most this many interquartile ranges. Lower withstands more
junk in x; higher suits heavier tails."""
STRAY = 4.0
"""A value is a stray if it is this many spans from the median and not in the central 96%."""
FARTHEST = 1e30
"""Cells are held within this many spans of the median, so that no power of a distance overflows."""


class Frame(NamedTuple):
    """How the user's units relate to the design's."""

    median: Floats
    """(inputs,)."""
    span: Floats
    """(inputs,)."""
    middle: Floats
    """(q + 1,): of the covariates and y."""
    bulk: Floats
    """(inputs, 3), in the design's units: the first and last value that is no stray, and the
    interquartile range."""


class Design(NamedTuple):
    """m cells in order of their first input. Weights are scaled to sum to the effective n."""

    x: Floats
    """(inputs, m): the centroids."""
    extent: Floats
    """(2, inputs, m): each cell's lowest and highest value."""
    period: Floats
    """(inputs,): 0 for an input that is not circular."""
    weight: Floats
    """(m,)."""
    unit: Floats
    """(m,): the weight of one observation, sum(w^2) / sum(w)."""
    rows: Floats
    """(1 + q, 2 + q, m): each row's z and y, times the root of its weight."""
    products: Floats
    """(2 + q, 1 + q, m): the sums over a cell's rows of (z, y) z^T."""
    pure_error: Floats
    """(m,): the sum of squares that the cell's own linear fit leaves."""
    trend: Floats
    """(m,): the sum of squares that the inputs explain within the cell."""
    observations: Floats
    """(m,): the effective observations in the rows and the pure error. The trend takes the rest."""


def design_of(cells: Cells, period: Floats) -> tuple[Design, Frame]:
    """Restate one or more cells."""
    arrays = _arrays(
        cells.weight,
        cells.weight2,
        cells.mean,
        cells.scatter,
        cells.low,
        cells.high,
        cells.slot,
        period,
    )
    return Design._make(arrays[4:]), Frame._make(arrays[:4])


@compiled
def _arrays(
    weight: Floats,
    weight2: Floats,
    mean: Floats,
    scatter: Floats,
    low: Floats,
    high: Floats,
    slot: NDArray[np.int64],
    period: Floats,
) -> tuple:
    """The parts of the `Frame`, then those of the `Design`. numba is slow to return named ones."""
    median, span, bulk, x, extent = _place(weight, mean, low, high, slot)
    middle, sums = _restate(weight, weight2, mean, scatter, len(span))
    turn = np.empty(len(span))
    for axis in range(len(span)):
        turn[axis] = period[axis] / span[axis]
    return (median, span, middle, bulk, x, extent, turn, *sums)


@section
def _place(
    weight: Floats, mean: Floats, low: Floats, high: Floats, slot: NDArray[np.int64]
) -> tuple:
    """The median and span of each input, and the cells' positions in those terms."""
    count, inputs = low.shape
    median, span, bulk = np.empty(inputs), np.empty(inputs), np.empty((inputs, 3))
    x, extent = np.empty((inputs, count)), np.empty((2, inputs, count))
    for axis in range(inputs):
        last = 0
        for cell in range(count):
            last = max(last, slot[cell, axis])
        mass, value = np.zeros(last + 1), np.zeros(last + 1)
        lowest, highest, total = math.inf, -math.inf, 0.0
        for cell in range(count):
            mass[slot[cell, axis]] += weight[cell]
            value[slot[cell, axis]] = mean[cell, axis]
            total += weight[cell]
            lowest, highest = min(lowest, low[cell, axis]), max(highest, high[cell, axis])
        median[axis] = _quantile(mass, value, 0.5 * total)
        wide = _quantile(mass, value, 0.95 * total) - _quantile(mass, value, 0.05 * total)
        narrow = _quantile(mass, value, 0.75 * total) - _quantile(mass, value, 0.25 * total)
        wide = min(wide, SPAN_IN_QUARTILES * narrow) if narrow > 0 else wide
        span[axis] = max(wide or highest - lowest or 1e-12 * abs(lowest), 1e-300)
        bulk[axis, 0], bulk[axis, 1], bulk[axis, 2] = 0.0, 0.0, narrow / span[axis]
        first = min(_quantile(mass, value, 0.02 * total), median[axis] - STRAY * span[axis])
        final = max(_quantile(mass, value, 0.98 * total), median[axis] + STRAY * span[axis])
        for cell in range(0, count, LANES):
            store(x[axis], cell, placed(load(mean[:, axis], cell), median[axis], span[axis]))
            store(extent[0, axis], cell, placed(load(low[:, axis], cell), median[axis], span[axis]))
            store(
                extent[1, axis], cell, placed(load(high[:, axis], cell), median[axis], span[axis])
            )
        for cell in range(count):
            if high[cell, axis] >= first and low[cell, axis] <= final:
                bulk[axis, 0] = min(bulk[axis, 0], extent[0, axis, cell])
                bulk[axis, 1] = max(bulk[axis, 1], extent[1, axis, cell])
    return median, span, bulk, x, extent


@inlined
def placed(value: Lanes, median: float, span: float) -> Lanes:
    """An input's value in the design's units."""
    return min(max((value - median) / span, -FARTHEST), FARTHEST)


@inlined
def _quantile(mass: Floats, value: Floats, below: float) -> float:
    for strip in range(len(mass)):
        below -= mass[strip]
        if below <= 0:
            return value[strip]
    return value[-1]


@section
def _restate(
    weights: Floats, weights2: Floats, mean: Floats, scatter: Floats, inputs: int
) -> tuple:
    """The middle of the covariates and y, and the `Design` from `weight` on."""
    count, values = mean.shape
    q = values - inputs - 1
    total = squares = 0.0
    for cell in range(count):
        total += weights[cell]
        squares += weights2[cell]
    scale, middle = total / squares, np.empty(q + 1)
    for j in range(q + 1):
        # Measured from one of its values, a constant has exactly that middle.
        origin, moment = mean[count // 2, inputs + j], 0.0
        for cell in range(count):
            moment += weights[cell] * (mean[cell, inputs + j] - origin)
        middle[j] = origin + moment / total

    weight, unit = np.empty(count), np.empty(count)
    pure_error, trend, observations = np.empty(count), np.empty(count), np.empty(count)
    rows, products = np.empty((q + 1, q + 2, count)), np.empty((q + 2, q + 1, count))
    own = as_lanes(np.empty((values, values, LANES)))
    block = as_lanes(np.empty((q + 1, q + 2, LANES)))
    for cell in range(0, count, LANES):
        mass = scale * load(weights, cell)
        one = scale * load(weights2, cell) / load(weights, cell)
        block[0, 0] = math.sqrt(mass)
        for j in range(q + 1):
            block[0, 1 + j] = block[0, 0] * (load(mean[:, inputs + j], cell) - middle[j])

        # The Cholesky factor of the scatter, in the order (covariates, inputs, y), holds the other
        # rows in its first q columns, and y's last entry is the root of the pure error.
        for a in range(values):
            i = a + inputs if a < q else a - q if a < values - 1 else a
            for b in range(a + 1):
                j = b + inputs if b < q else b - q if b < values - 1 else b
                own[a, b] = scale * load(scatter[:, i, j], cell)
        factor_dropping(own, values)
        in_rows, in_trend, explained = every(1.0), every(0.0), every(0.0)
        for a in range(q):
            in_rows += where(own[a, a] > 0.0, 1.0, 0.0)
            block[1 + a, 0] = every(0.0)
            for j in range(q):
                block[1 + a, 1 + j] = own[j, a] if j > a else every(0.0)
            block[1 + a, 1 + a] = where(own[a, a] > 0.0, 1.0 / own[a, a], 0.0)
            block[1 + a, -1] = own[-1, a]
        for a in range(q, values - 1):
            in_trend += where(own[a, a] > 0.0, 1.0, 0.0)
            explained += own[-1, a] * own[-1, a]
        seen = max(mass / one - in_trend, min(mass / one, in_rows))
        left = (own[-1, -1] > 0.0) & (seen > in_rows)

        store(weight, cell, mass)
        store(unit, cell, one)
        store(pure_error, cell, where(left, 1.0 / (own[-1, -1] * own[-1, -1]), 0.0))
        store(trend, cell, explained)
        store(observations, cell, seen)
        for i in range(q + 2):
            for j in range(q + 1):
                product = every(0.0)
                for row in range(q + 1):
                    product += block[row, i] * block[row, j]
                store(products[i, j], cell, product)
                store(rows[j, i], cell, block[j, i])
    return middle, (weight, unit, rows, products, pure_error, trend, observations)
