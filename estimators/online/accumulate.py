"""Add planned rows to the sums at points one by one, and keep the folds."""

import math

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import borrowing, fused
from estimators.numerics.kernels import GAUSSIAN
from estimators.numerics.vectors import LANES, aligned, window
from estimators.online.layout import FOLD_ROWS
from estimators.online.plan import FOLD, GAIN, SHRINK
from estimators.online.spread import STRIDE, TILE_POINTS, spread, spread_on_tile

WORTH_A_COPY = 16
"""This many rows work on a copy of the sums in which no vector straddles two cache lines."""


@borrowing
def _copy(source: Floats, target: Floats) -> None:
    """Copy between rows of two lengths, and fill the last vector of the target with zeros."""
    points = min(source.shape[1], target.shape[1])
    for term in range(len(source)):
        for point in range(points):
            target[term, point] = source[term, point]
        for point in range(points, min(points + LANES, target.shape[1])):
            target[term, point] = 0.0


@borrowing
def _turn_fold(sums: Floats, folds: Floats, step: int, closing: int, opening: int) -> None:
    """Close a fold and open another. The open one is stored less the total, so rows skip it."""
    for term in range(folds.shape[1] if closing != opening else 0):
        for point in range(np.uint64(folds.shape[2])):
            total = sums[term, point * np.uint64(step)]
            folds[closing, term, point] += total
            folds[opening, term, point] -= total


@fused
def accumulate(
    stored: Floats,
    folds: Floats,
    fold_step: int,
    fold: int,
    last_fold: int,
    x: Floats,
    values: Floats,
    plan: Floats,
    c: Floats,
    unit: Floats,
    coordinates: Floats,
    support: Floats,
    monomials: np.ndarray,
    terms: np.ndarray,
    recursion: Floats,
) -> None:
    """Add rows. `fold` is open at the start, and `last_fold` at the end."""
    kernel, reach, _, scaled, density, _, _, _, _, _ = recursion
    code, (inputs, points), axis = int(kernel), coordinates.shape, coordinates[0]
    windows = np.empty((FOLD_ROWS, 2), np.int64)
    reach = math.inf if support[2, 0] else reach * c[0]
    folded = False
    for k in range(inputs):
        folded |= density > 0 and (support[0, k] > -math.inf or support[1, k] < math.inf)

    plain = code == GAUSSIAN and inputs == 1 and len(values) <= 2 and points <= TILE_POINTS
    tiled = (
        plain and (density > 0 or len(monomials) == 3) and not (folded or support[2, 0] or scaled)
    )
    copied = tiled or len(x) >= WORTH_A_COPY
    tile = aligned((len(terms) + 1) * copied, STRIDE if tiled else points)
    sums = tile[1:] if copied else stored
    if copied:
        _copy(coordinates[:1], tile)
        _copy(stored, sums)

    start = 0
    while start < len(x):
        _turn_fold(sums, folds, fold_step, fold, int(plan[FOLD, start]))
        fold, size = int(plan[FOLD, start]), 0
        while size < min(FOLD_ROWS, len(x) - start) and plan[FOLD, start + size] == fold:
            row = np.uint64(start + size)
            first, last = window(axis, x[row, 0], reach * plan[SHRINK, row])
            reaches = first < last and plan[GAIN, row] > 0
            windows[size, 0] = (first - first % LANES) * reaches
            windows[size, 1] = (last + -last % LANES) * reaches
            size += 1
        run = start, x, values, plan, windows[:size]
        if tiled:
            spread_on_tile(tile.reshape(-1), run, c[0], unit[0], density > 0)
        else:
            spread(
                sums, run, c, unit, coordinates, support, monomials, terms, code, scaled > 0, folded
            )
        start += size
    _turn_fold(sums, folds, fold_step, fold, last_fold)
    if copied:
        _copy(sums, stored)
