"""The cells in standard units, so that offsets and scales cost no digits and decide nothing.

Inputs are measured from their median in *spans*, and covariates and y from their mean in standard
deviations. Weights are scaled to add up to the effective sample size.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.cells import Cells, strip_count
from estimators.numerics.compiling import borrowing, compiled
from estimators.numerics.solver import SINGULAR
from estimators.numerics.vectors import sum_of

SPAN_IN_QUARTILES = 20.0
"""The span is the 5-95% range, but at most this many interquartile ranges. Lower withstands more
junk in x; higher suits heavier tails."""
FARTHEST = 1e6
"""Distances of more spans than this are taken on a log scale, so that their powers stay finite."""


class Centroids(NamedTuple):
    """The strips of one input that hold anything, in order."""

    x: Floats
    """Their centroids, in spans."""
    weight: Floats
    median: float
    span: float


class Design(NamedTuple):
    """m cells in order of their first input, with q covariates."""

    strips: tuple[Centroids, Centroids]
    """With one input, the second is the first again."""
    period: Floats
    """(inputs,), in spans: 0 for an input that is not circular."""
    x: Floats
    """(inputs, m): the centroids."""
    extent: Floats
    """(2, inputs, m): each cell's lowest and highest value."""
    middle: Floats
    """(q + 1,): the mean of the covariates and y, in the user's units."""
    scale: Floats
    """(q + 1,): their standard deviations."""
    weight: Floats
    """(m,)."""
    unit: Floats
    """(m,): the weight of one of the cell's rows, sum(w^2) / sum(w)."""
    mean: Floats
    """(q + 2, m): of (1, covariates, y)."""
    scatter: Floats
    """(m, inputs + q + 1, inputs + q + 1): as in `Cells`."""
    products: Floats
    """(q + 2, q + 1, m): the weighted sums of (z, y) z^T, where z is (1, covariates)."""
    fold_weight: Floats
    fold_sum: Floats

    @property
    def spans(self) -> Floats:
        return np.array([strips.span for strips in self.strips[: len(self.x)]])

    def placed(self, points: Floats) -> Floats:
        """The user's (n, inputs) points as (inputs, n), in spans."""
        places = np.empty(points.shape[::-1])
        for axis, strips in enumerate(self.strips[: len(places)]):
            _place_all(points, axis, strips.median, strips.span, places[axis])
        return places


def design_of(cells: Cells, period: Floats) -> Design:
    """Restate one or more cells."""
    inputs, count = len(period), len(cells.weight)
    x, extent, strips = np.empty((inputs, count)), np.empty((2, inputs, count)), []
    for axis in range(inputs):
        own = Centroids(*_centroids(cells, axis))
        for source, into in ((cells.mean, x), (cells.low, extent[0]), (cells.high, extent[1])):
            _place_all(source, axis, own.median, own.span, into[axis])
        strips.append(own)
    spans = np.array([own.span for own in strips])
    return Design((strips[0], strips[-1]), period / spans, x, extent, *_standardised(cells, spans))


@borrowing
def quantile(values: Floats, weight: Floats, share: float) -> float:
    """The first of some sorted values that has a `share` of the weight at or below it."""
    left = 0.0
    for k in range(len(weight)):
        left += share * weight[k]
    for k in range(len(weight)):
        left -= weight[k]
        if left <= 0:
            return values[k]
    return values[-1]


@borrowing
def _placed(value: float, median: float, span: float) -> float:
    distance = min(max((value - median) / span, -1e300), 1e300)
    if abs(distance) <= FARTHEST:
        return distance
    return math.copysign(FARTHEST * (1 + math.log(abs(distance) / FARTHEST)), distance)


@compiled
def _place_all(points: Floats, axis: int, median: float, span: float, into: Floats) -> None:
    for k in range(len(points)):
        into[k] = _placed(points[k, axis], median, span)


@compiled
def _centroids(cells: Cells, axis: int) -> tuple[Floats, Floats, float, float]:
    weight, mean, slot, lowest, highest = cells.weight, cells.mean, cells.slot, math.inf, -math.inf
    for cell in range(len(weight)):
        lowest, highest = min(lowest, cells.low[cell, axis]), max(highest, cells.high[cell, axis])
    most = strip_count(slot, axis)
    x, mass, count = np.zeros(most), np.zeros(most), 0
    for cell in range(len(weight)):
        strip = slot[cell, axis]
        mass[strip] += weight[cell]
        x[strip] += weight[cell] / mass[strip] * (mean[cell, axis] - x[strip])
    for strip in range(most):
        x[count], mass[count] = x[strip], mass[strip]
        count += mass[strip] > 0
    x, mass = x[:count], mass[:count]

    median = quantile(x, mass, 0.5)
    span = quantile(x, mass, 0.95) - quantile(x, mass, 0.05)
    quartiles = quantile(x, mass, 0.75) - quantile(x, mass, 0.25)
    if quartiles > 0:
        span = min(span, SPAN_IN_QUARTILES * quartiles)
    if not span:  # Nearly all rows are in one strip, or else all have one value.
        span = highest - lowest if highest > lowest else 1e-12 * abs(lowest)
    span = max(span, 1e-90)
    for strip in range(count):
        x[strip] = _placed(x[strip], median, span)
    return x, mass, median, span


@compiled
def _standardised(cells: Cells, spans: Floats) -> tuple:
    """The `Design` from `middle` on."""
    weights, weights2, means, scatters = cells.weight, cells.weight2, cells.mean, cells.scatter
    (count, values), inputs, total = means.shape, len(spans), sum_of(weights)
    others, fold_weights, fold_sums = values - inputs, cells.fold_weight, cells.fold_sum
    to_count, middle, scale = total / sum_of(weights2), np.empty(others), np.empty(others)
    shrink = np.empty(values)
    for axis in range(inputs):
        shrink[axis] = 1 / spans[axis]
    for j in range(others):
        # Measured from one of its values, a constant has exactly that mean.
        a, moment, variance = inputs + j, 0.0, 0.0
        for cell in range(count):
            moment += weights[cell] / total * (means[cell, a] - means[count // 2, a])
        middle[j] = means[count // 2, a] + moment
        for cell in range(count):
            variance += weights[cell] * (means[cell, a] - middle[j]) ** 2 + scatters[cell, a, a]
        scale[j] = max(math.sqrt(variance / total), 1e-150)
        shrink[a] = 1 / scale[j]

    weight, unit, mean = np.empty(count), np.empty(count), np.ones((others + 1, count))
    scatter, products = np.empty(scatters.shape), np.empty((others + 1, others, count))
    fold_weight, fold_sum = np.empty(fold_weights.shape), np.empty(fold_sums.shape)
    for cell in range(count):
        weight[cell] = to_count * weights[cell]
        unit[cell] = min(to_count * weights2[cell] / weights[cell], weight[cell])
        for j in range(others):
            mean[1 + j, cell] = (means[cell, inputs + j] - middle[j]) * shrink[inputs + j]
        for a in range(values):
            for b in range(values):
                scatter[cell, a, b] = to_count * scatters[cell, a, b] * shrink[a] * shrink[b]
        for i in range(others + 1):
            for j in range(others):
                within = scatter[cell, inputs + i - 1, inputs + j - 1] if i and j else 0.0
                products[i, j, cell] = weight[cell] * mean[i, cell] * mean[j, cell] + within
        for fold in range(fold_weights.shape[1]):
            fold_weight[cell, fold] = to_count * fold_weights[cell, fold]
            for j in range(others):
                fold_sum[cell, fold, j] = to_count * fold_sums[cell, fold, j] * shrink[inputs + j]
    return middle, scale, weight, unit, mean, scatter, products, fold_weight, fold_sum


def dependent(design: Design) -> bool:
    """Whether some mix of the covariates is constant, or a line in the inputs, in all the data.

    Then the coefficients cannot be told apart.
    """
    inputs, covariates = len(design.x), len(design.scale) - 1
    if not covariates:
        return False
    centred = np.column_stack([design.x.T, design.mean[1:-1].T])
    centred -= np.average(centred, axis=0, weights=design.weight)
    scatter = design.scatter.sum(axis=0)[:-1, :-1] + centred.T * design.weight @ centred
    own, shared = scatter[inputs:, inputs:], scatter[inputs:, :inputs]
    left = own - shared @ np.linalg.pinv(scatter[:inputs, :inputs]) @ shared.T
    return bool(np.linalg.eigvalsh(left)[0] < SINGULAR * design.weight.sum())
