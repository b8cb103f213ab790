"""The recursion: row i gets a bandwidth h_i = c i^-alpha and a weight, once and for all.

The weights beta_n are (2.3) of Kong and Xia, and the factors theta_i on a bandwidth are (2.10).

Rows come out as two arrays with a column each: `values`, the vector [1, covariates, y], and `plan`.
Distances and bandwidths are measured in a fixed `unit` per input, and y and the covariates from a
fixed `origin`, so that sums keep their digits whatever the scale of the data.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.method import Observations
from estimators.numerics.compiling import fused, inner
from estimators.online.layout import FOLDS
from estimators.online.terms import KERNEL, SQUARED
from estimators.uncertainty import FOLD_ROWS

# The plan of a row: h_i / c, the gain w_i / h_i^p, the weight w_i, and its fold.
SHRINK, GAIN, COUNTED, FOLD = range(4)
# The tallies. Sums over rows that fade with the weights w come first: w itself, w h^2, w before
# the first and past the last point, the sum that beta_n divides, and w by fold.
WEIGHT, WIDTH, BELOW, ABOVE, BETA_TOTAL, FOLD_WEIGHT = range(6)
# Then those that fade with its square, w^2 and w^2 / h^p, and the count, which does not fade.
WEIGHT2, NOISE, COUNT, TALLIES = range(FOLD_WEIGHT + FOLDS, FOLD_WEIGHT + FOLDS + 4)

LARGE_WEIGHT = 1e20
"""Under beta_n, where weights can grow without end, the sums are scaled back at this total."""
_LEADING_BITS = np.uint64(2**64 - 2**45)
"""Of a float: its exponent, and enough of the rest to come within 1% of it."""


class Recursion(NamedTuple):
    """How a row's bandwidth and weight follow from its index."""

    alpha: float
    forgets: bool
    """If so, the effective sample size stands in for the index."""
    beta: tuple[float, float]
    theta: tuple[float, float]
    """As in the settings, or (0, 0) for none."""
    ends: tuple[float, float]
    """Of the points along the first input. The weight beyond each is tallied."""


class PlannedRows(NamedTuple):
    """Rows that are ready to be added. A row's bandwidths are `c` times its SHRINK."""

    x: Floats
    values: Floats
    plan: Floats
    c: Floats
    unit: Floats


@fused
def fade(sums: Floats, folds: Floats, tallies: Floats, terms: np.ndarray, factor: float) -> None:
    """Multiply the weight of every row so far by `factor`."""
    for term in range(len(terms)):
        scale = factor * factor if terms[term, KERNEL] == SQUARED else factor
        for point in range(sums.shape[1]):
            sums[term, point] *= scale if abs(sums[term, point]) > 1e-280 else 0.0
    flat = folds.reshape(-1)
    for index in range(len(flat)):
        flat[index] *= factor if abs(flat[index]) > 1e-280 else 0.0
    for index in range(COUNT):
        tallies[index] *= factor if index < WEIGHT2 else factor * factor


@fused
def _thinning(index: float, theta: tuple[float, float]) -> float:
    """The 1 - theta_i of (2.10)."""
    return math.exp(-theta[0] * index ** -theta[1]) if theta[0] else 1.0


def shrinkage(index: float, recursion: Recursion) -> float:
    """h_i / c."""
    return index**-recursion.alpha * _thinning(index, recursion.theta)


@inner
def _shrink(indexes: Floats, alpha: float, theta: tuple[float, float]) -> None:
    """Replace each index by its `shrinkage`.

    A power is slow, so indexes with the same leading bits share one, and a binomial series, exact
    to rounding, covers the rest of the way.
    """
    bits, start = indexes.view(np.uint64), 0
    b1, b2, b3 = -alpha, -(alpha + 1) / 2, -(alpha + 2) / 3
    b4, b5, b6 = -(alpha + 3) / 4, -(alpha + 4) / 5, -(alpha + 5) / 6
    while start < len(indexes):
        leading, stop = bits[start] & _LEADING_BITS, start + 1
        while stop < len(indexes) and bits[np.uint64(stop)] & _LEADING_BITS == leading:
            stop += 1
        near = np.uint64(leading).view(np.float64)
        power, per_near = near**-alpha, 1 / near
        for row in range(np.uint64(start), np.uint64(stop)):
            e = (indexes[row] - near) * per_near
            rest = b1 * e * (1 + b2 * e * (1 + b3 * e * (1 + b4 * e * (1 + b5 * e * (1 + b6 * e)))))
            indexes[row] = power * (1 + rest) * _thinning(indexes[row], theta)
        start = stop


@fused
def plan_rows(
    rows: Observations,
    recursion: Recursion,
    tallies: Floats,
    origin: Floats,
    c: Floats,
    unit: Floats,
) -> tuple[Floats, Floats]:
    """Tally rows, and return their `values` and their `plan`.

    It stops short before a row for which beta_n makes the sums fade.
    """
    x, covariates, y, weights = rows
    alpha, forgets, (beta_a, beta_b), theta, ends = recursion
    inputs, count, size = x.shape[1], tallies[COUNT], len(y)
    volume = 1.0
    for k in range(inputs):
        volume *= c[k] / unit[k]
    shares = np.empty(size if beta_a else 0)
    for row in range(len(shares)):
        # (2.3) with the old sums left as they are: the new row takes beta / (1 - beta) of them.
        beta, total = beta_a * (count + row + 1) ** -beta_b, tallies[BETA_TOTAL]
        if row and (beta >= 1 or total > LARGE_WEIGHT):
            size = row
            break
        shares[row] = total * beta / (1 - beta) if total else 1.0
        tallies[BETA_TOTAL] += shares[row]

    values, plan = np.empty((len(origin) + 1, size)), np.empty((4, size))
    shrinks, gains, counted, folds = plan[SHRINK], plan[GAIN], plan[COUNTED], plan[FOLD]
    for row in range(size):
        values[0, row] = 1.0
    for a in range(len(origin)):
        centre = origin[a]
        for row in range(size):
            values[a + 1, row] = (covariates[row, a] if a < len(origin) - 1 else y[row]) - centre
    for row in range(size):
        weight = weights[row] * (shares[row] if beta_a else 1.0)
        counted[row] = weight if weight > 1e-100 else 0.0
    for row in range(size):
        shrinks[row] = count + row + 1
        folds[row] = (int(count) + row) // FOLD_ROWS % FOLDS
    total, squares = tallies[WEIGHT], tallies[WEIGHT2]
    for row in range(size if forgets else 0):
        total += counted[row]
        squares += counted[row] * counted[row]
        shrinks[row] = total * total / squares if counted[row] else 1.0
    _shrink(shrinks, alpha, theta)
    for row in range(size):
        gains[row] = volume
    for _ in range(inputs):
        for row in range(size):
            gains[row] *= shrinks[row]
    for row in range(size):
        gains[row] = counted[row] / gains[row]
    _tally(tallies, x, plan, volume ** (1 / inputs), ends)
    return values, plan


@inner
def _tally(tallies: Floats, x: Floats, plan: Floats, typical: float, ends: tuple) -> None:
    """Add planned rows to the tallies, one after another, so that batching cannot matter."""
    total, squares = tallies[WEIGHT], tallies[WEIGHT2]
    width, noise, below, above = tallies[WIDTH], tallies[NOISE], tallies[BELOW], tallies[ABOVE]
    start = 0
    while start < plan.shape[1]:
        fold = FOLD_WEIGHT + int(plan[FOLD, start])
        stop = min(start + FOLD_ROWS - int(tallies[COUNT]) % FOLD_ROWS, plan.shape[1])
        in_fold = tallies[fold]
        for row in range(np.uint64(start), np.uint64(stop)):
            weight = plan[COUNTED, row]
            total += weight
            in_fold += weight
            squares += weight * weight
            width += weight * (typical * plan[SHRINK, row]) ** 2
            noise += weight * plan[GAIN, row]
            below += weight if x[row, 0] < ends[0] else 0.0
            above += weight if x[row, 0] > ends[1] else 0.0
        tallies[fold] = in_fold
        tallies[COUNT] += stop - start
        start = stop
    tallies[WEIGHT], tallies[WEIGHT2] = total, squares
    tallies[WIDTH], tallies[NOISE], tallies[BELOW], tallies[ABOVE] = width, noise, below, above
