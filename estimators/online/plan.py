"""Give each row its weight and its own bandwidth, and keep the tallies over all rows.

Rows come out as two arrays with a column each: `values`, the vector [1, covariates, y], and `plan`.
Distances and bandwidths are measured in a fixed `unit` per input, and y and the covariates from a
fixed `origin`, so that sums keep their digits whatever the scale of the data.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import fused, inner
from estimators.online.layout import FOLD_ROWS, FOLDS, SQUARED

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
    """The scalar settings, passed as an array of floats. `beta` and `theta` are off at a = 0."""

    kernel: float
    reach: float
    alpha: float
    scaled: float
    density: float
    forgets: float
    beta_a: float
    beta_b: float
    theta_a: float
    theta_b: float


@fused
def fade(sums: Floats, folds: Floats, tallies: Floats, terms: np.ndarray, factor: float) -> None:
    """Multiply the weight of every row so far by `factor`."""
    for term in range(len(terms)):
        scale = factor * factor if terms[term, 0] == SQUARED else factor
        for point in range(sums.shape[1]):
            sums[term, point] *= scale if abs(sums[term, point]) > 1e-280 else 0.0
    flat = folds.reshape(-1)
    for index in range(len(flat)):
        flat[index] *= factor if abs(flat[index]) > 1e-280 else 0.0
    for index in range(COUNT):
        tallies[index] *= factor if index < WEIGHT2 else factor * factor


@fused
def _thinning(index: float, theta_a: float, theta_b: float) -> float:
    """The 1 - theta_i of (2.10)."""
    return math.exp(-theta_a * index**-theta_b) if theta_a else 1.0


def shrinkage(index: float, alpha: float, theta_a: float, theta_b: float) -> float:
    """h_i / c."""
    return index**-alpha * _thinning(index, theta_a, theta_b)


@inner
def _shrink(indexes: Floats, alpha: float, theta_a: float, theta_b: float) -> None:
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
            indexes[row] = power * (1 + rest) * _thinning(indexes[row], theta_a, theta_b)
        start = stop


@fused
def plan_rows(
    tallies: Floats,
    x: Floats,
    covariates: Floats,
    y: Floats,
    weights: Floats,
    origin: Floats,
    axis: Floats,
    recursion: Floats,
    c: Floats,
    unit: Floats,
) -> tuple[Floats, Floats]:
    """Tally rows, and return their `values` and their `plan`.

    It stops short before a row for which beta_n makes the sums fade.
    """
    _, _, alpha, _, _, forgets, beta_a, beta_b, theta_a, theta_b = recursion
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
    _shrink(shrinks, alpha, theta_a, theta_b)
    for row in range(size):
        gains[row] = volume
    for _ in range(inputs):
        for row in range(size):
            gains[row] *= shrinks[row]
    for row in range(size):
        gains[row] = counted[row] / gains[row]
    _tally(tallies, x, plan, volume ** (1 / inputs), axis[0], axis[len(axis) - 1])
    return values, plan


@inner
def _tally(
    tallies: Floats, x: Floats, plan: Floats, typical: float, first: float, last: float
) -> None:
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
            below += weight if x[row, 0] < first else 0.0
            above += weight if x[row, 0] > last else 0.0
        tallies[fold] = in_fold
        tallies[COUNT] += stop - start
        start = stop
    tallies[WEIGHT], tallies[WEIGHT2] = total, squares
    tallies[WIDTH], tallies[NOISE], tallies[BELOW], tallies[ABOVE] = width, noise, below, above
