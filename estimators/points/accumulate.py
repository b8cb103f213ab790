"""The one accumulator: add rows to the sums at points, each row with its own bandwidth.

Distances and bandwidths are measured in a fixed `unit` per input, and y and the covariates from a
fixed `origin`, so that sums keep their digits whatever the scale of the data.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.kernels import GAUSSIAN
from estimators.points.layout import FOLD_ROWS, FOLDS, SQUARED
from estimators.points.spread import LANES, STRIDE, TILE_POINTS, compiled, spread, spread_on_tile

# The tallies. Sums over rows that fade with the weights w come first: w itself, w h^2, w before
# the first and past the last point, the sum that beta_n divides, and w by fold.
WEIGHT, WIDTH, BELOW, ABOVE, BETA_TOTAL, FOLD_WEIGHT = range(6)
# Then those that fade with its square, w^2 and w^2 / h^p, and those that do not fade.
WEIGHT2, NOISE, COUNT, SET_ASIDE, TALLIES = range(FOLD_WEIGHT + FOLDS, FOLD_WEIGHT + FOLDS + 5)

LARGE_WEIGHT = 1e20
"""Under beta_n, where weights can grow without end, the sums are scaled back at this total."""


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


@compiled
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


@compiled
def shrinkage(index: float, alpha: float, theta_a: float, theta_b: float) -> float:
    """h_i / c: i^(-alpha), times the 1 - theta_i of (2.10)."""
    shrink = index**-alpha if alpha else 1.0
    return shrink * math.exp(-theta_a * index**-theta_b) if theta_a else shrink


@compiled
def _plan(
    tallies: Floats,
    values: Floats,
    plan: Floats,
    covariates: Floats,
    y: Floats,
    weights: Floats,
    origin: Floats,
    limit: Floats,
    recursion: Floats,
    volume: float,
    inputs: int,
) -> int:
    """Give rows of one fold their weights and bandwidths, and tally them. Return how many.

    It stops short before a row for which beta_n makes the sums fade. `volume` is the product of c.
    """
    _, _, alpha, _, _, forgets, beta_a, beta_b, theta_a, theta_b = recursion
    fold = int(tallies[COUNT]) // FOLD_ROWS % FOLDS
    typical = volume ** (1 / inputs)
    for row in range(len(y)):
        weight, index, sane = weights[row], tallies[COUNT] + 1, True
        if beta_a:
            # (2.3) with the old sums left as they are: the new row takes beta / (1 - beta) of them.
            beta, total = beta_a * index**-beta_b, tallies[BETA_TOTAL]
            if row and (beta >= 1 or total > LARGE_WEIGHT):
                return row
            share = total * beta / (1 - beta) if total else 1.0
            tallies[BETA_TOTAL] += share
            weight *= share
        for a in range(len(origin)):
            value = (covariates[row, a] if a < len(origin) - 1 else y[row]) - origin[a]
            values[row, a + 1] = value
            sane &= abs(value) <= limit[a]
        tallies[COUNT] = index
        tallies[SET_ASIDE] += not sane
        plan[row, 2] = weight = weight if sane and weight > 1e-100 else 0.0
        tallies[WEIGHT] += weight
        tallies[WEIGHT2] += weight * weight
        if forgets:
            index = tallies[WEIGHT] ** 2 / tallies[WEIGHT2] if weight else 1.0
        plan[row, 0] = shrink = shrinkage(index, alpha, theta_a, theta_b)
        plan[row, 1] = gain = weight / (volume * (shrink if inputs == 1 else shrink**inputs))
        tallies[WIDTH] += weight * (typical * shrink) ** 2
        tallies[NOISE] += weight * gain
        tallies[FOLD_WEIGHT + fold] += weight
    return len(y)


@compiled
def _rank(axis: Floats, value: float, pace: float, ties: bool) -> int:
    """How many points lie below `value`. The first guess is right if they are evenly spaced."""
    guess = int(min(max(0.0, (value - axis[0]) * pace + 1), len(axis)))
    if (guess == 0 or axis[guess - 1] < value) and (guess == len(axis) or axis[guess] > value):
        return guess
    low, high = 0, len(axis)
    while low < high:
        middle = (low + high) >> 1
        below = axis[middle] < value or (ties and axis[middle] == value)
        low, high = (middle + 1, high) if below else (low, middle)
    return low


@compiled
def _find_windows(
    windows: np.ndarray, tallies: Floats, x: Floats, plan: Floats, axis: Floats, reach: float
) -> None:
    """For each row, the run of points within `reach` times h_i / c along the first input."""
    pace = (len(axis) - 1) / max(axis[len(axis) - 1] - axis[0], 1e-200)
    for row in range(len(x)):
        here, radius, weight = x[row, 0], reach * plan[row, 0], plan[row, 2]
        tallies[BELOW] += weight * (here < axis[0])
        tallies[ABOVE] += weight * (here > axis[len(axis) - 1])
        windows[row, 0] = _rank(axis, here - radius, pace, False) * (weight > 0)
        windows[row, 1] = _rank(axis, here + radius, pace, True) * (weight > 0)


@compiled
def _copy(source: Floats, target: Floats, points: int) -> None:
    for term in range(len(source)):
        for point in range(points):
            target[term, point] = source[term, point]


@compiled
def _turn_fold(sums: Floats, folds: Floats, fold: int) -> None:
    """Close a fold and open the next. The open one is stored less the total, so rows skip it."""
    following = (fold + 1) % FOLDS
    for term in range(folds.shape[1]):
        for point in range(folds.shape[2]):
            folds[fold, term, point] += sums[term, point]
            folds[following, term, point] -= sums[term, point]


@compiled
def accumulate(
    stored: Floats,
    folds: Floats,
    tallies: Floats,
    x: Floats,
    covariates: Floats,
    y: Floats,
    weights: Floats,
    c: Floats,
    unit: Floats,
    origin: Floats,
    limit: Floats,
    coordinates: Floats,
    support: Floats,
    monomials: np.ndarray,
    terms: np.ndarray,
    recursion: Floats,
) -> None:
    """Add rows. Those with a covariate or y further than `limit` from `origin` are set aside."""
    kernel, reach, _, scaled, density, _, beta_a, beta_b, _, _ = recursion
    code, (inputs, points) = int(kernel), coordinates.shape
    values, plan = np.ones((FOLD_ROWS, len(origin) + 1)), np.empty((FOLD_ROWS, 3))
    windows = np.empty((FOLD_ROWS, 2), np.int64)
    reach = math.inf if support[2, 0] else reach * c[0]
    volume, folded = 1.0, False
    for k in range(inputs):
        volume *= c[k] / unit[k]
        folded |= density > 0 and (support[0, k] > -math.inf or support[1, k] < math.inf)

    plain = code == GAUSSIAN and inputs == len(origin) == 1 and points <= TILE_POINTS
    tiled = (
        plain and (density > 0 or len(monomials) == 3) and not (folded or support[2, 0] or scaled)
    )
    height = len(terms) + 1 if tiled else 1
    spare = np.empty(height * STRIDE + LANES)
    skip = LANES - int(spare.ctypes.data // np.uint64(8) % np.uint64(LANES))  # to a cache line
    tile = spare[skip : skip + height * STRIDE].reshape((height, STRIDE))
    sums = tile[1:] if tiled else stored
    if tiled:
        for term in range(len(tile)):
            for point in range(points, points + LANES):
                tile[term, point] = 0.0
        _copy(coordinates, tile, points)
        _copy(stored, sums, points)

    start = 0
    while start < len(y):
        count = int(tallies[COUNT])
        if beta_a * (count + 1.0) ** -beta_b >= 1:
            fade(sums, folds, tallies, terms, 0.0)
        elif tallies[BETA_TOTAL] > LARGE_WEIGHT:
            fade(sums, folds, tallies, terms, 1 / LARGE_WEIGHT)
        stop = start + FOLD_ROWS - count % FOLD_ROWS
        size = _plan(
            tallies,
            values,
            plan,
            covariates[start:stop],
            y[start:stop],
            weights[start:stop],
            origin,
            limit,
            recursion,
            volume,
            inputs,
        )
        rows = x[start : start + size]
        _find_windows(windows, tallies, rows, plan, coordinates[0], reach)
        if tiled:
            spread_on_tile(
                tile.reshape(-1), rows, values, plan, windows, c[0], unit[0], density > 0
            )
        else:
            spread(
                sums,
                rows,
                values,
                plan,
                windows,
                c,
                unit,
                coordinates,
                support,
                monomials,
                terms,
                code,
                scaled > 0,
                folded,
            )
        if (count + size) % FOLD_ROWS == 0:
            _turn_fold(sums, folds, count // FOLD_ROWS % FOLDS)
        start += size
    if tiled:
        _copy(sums, stored, points)
