"""The loop that every row passes through: find its cell and add it, or make it wait."""

import numpy as np

from estimators.arrays import Floats
from estimators.cells.fields import FOLDS, MEAN, WEIGHT, WEIGHT2, fold_at, scatter_at
from estimators.cells.histograms.record import (
    RECORD_SIZE,
    HistogramArrays,
    count_in,
    find_places,
    residual_of,
)
from estimators.cells.layout import END, LIGHTEST, LOW, ROOM, SMALLEST, StoreArrays
from estimators.method import Observations
from estimators.numerics.compiling import fused
from estimators.numerics.search import fill_guide, locate_guided
from estimators.uncertainty import FOLD_ROWS

BLOCK = 256
"""Rows whose strips are searched for together."""
BUCKETS = 1024
"""The most buckets in a guide to the strips. It has one for every four rows."""


@fused
def deposit(
    marks: tuple[tuple[int, ...], tuple[int, ...]],
    store: StoreArrays,
    histograms: HistogramArrays | None,
    waiting_count: int,
    rows: Observations,
    row: int,
    numbers: Floats,
    first_number: int,
) -> tuple[int, int]:
    """Add rows from `row` on, until they end or `waiting` is full. Return both new positions.

    The marks are tuples as long as the inputs and as the values. A tuple's length is known when
    compiling, so the loops over those unroll. Rows are numbered by `numbers`, or if that is empty
    from `first_number`. Any `histograms` come with their records flattened.
    """
    inputs, values = len(marks[0]), len(marks[1])
    x, covariates, y, weights = rows
    strips0, strips1, table, origin, waiting = store
    has_cells = table.size > 0
    column, z = np.empty(BLOCK), np.empty(values)
    found = np.empty((4, BLOCK), np.int64)  # Each row's strips, its record and its edge.
    guides = np.empty((2, min(1 + (len(weights) - row) // 4, BUCKETS)), np.int32)
    scales = fill_guide(guides[0], strips0[LOW]), fill_guide(guides[1], strips1[LOW])
    while row < len(weights):
        size = min(BLOCK, len(weights) - row)
        for axis in range(inputs):
            for k in range(size):
                column[k] = x[np.uint64(row + k), axis]
            edges = (strips1 if axis else strips0)[LOW]
            locate_guided(found[axis], column[:size], edges, guides[axis], scales[axis])
        if histograms is not None:
            for k in range(size if has_cells else 0):
                at, i = np.uint64(row + k), np.uint64(found[0, k])
                j = np.uint64(found[1, k] if inputs == 2 else 0)
                past = (
                    x[at, 0] - strips0[LOW, i],
                    x[at, 1] - strips1[LOW, j] if inputs == 2 else 0.0,
                )
                found[2, k] = (np.int64(i) * table.shape[1] + np.int64(j)) * RECORD_SIZE
                turn = numbers[at] if len(numbers) else float(first_number + row + k)
                column[k] = residual_of(histograms, found[2, k], past, y[at], turn)
            find_places(histograms[0], found[2], column[: size * has_cells], found[3])

        for k in range(size):
            at = np.uint64(row + k)
            weight = weights[at]
            if weight < LIGHTEST:
                continue
            number = np.uint64(numbers[at]) if len(numbers) else np.uint64(first_number) + at
            i, j = np.uint64(found[0, k]), np.uint64(found[1, k] if inputs == 2 else 0)

            fits = has_cells
            if fits:
                z[0] = x[at, 0] - strips0[LOW, i]
                fits = (z[0] >= 0) & (x[at, 0] < strips0[END, i]) & (strips0[ROOM, i] >= weight)
                if inputs == 2:
                    z[1] = x[at, 1] - strips1[LOW, j]
                    fits &= (z[1] >= 0) & (x[at, 1] < strips1[END, j])
                    fits &= strips1[ROOM, j] >= weight
                for a in range(values - inputs):
                    value = y[at] if inputs + a == values - 1 else covariates[at, a]
                    z[inputs + a] = value - origin[a]

            fold = np.int64(number // np.uint64(FOLD_ROWS) % np.uint64(FOLDS))
            if histograms is not None:  # noqa: SIM102, so that numba drops the branch for None
                if fits:
                    fits = count_in(
                        histograms, (found[2, k], found[3, k], column[k]), y[at], weight, fold
                    )
            if not fits:
                if waiting_count == len(waiting):
                    return row + k, waiting_count
                for a in range(inputs):
                    waiting[waiting_count, a] = x[at, a] if abs(x[at, a]) >= SMALLEST else 0.0
                for a in range(values - inputs):
                    value = y[at] if inputs + a == values - 1 else covariates[at, a]
                    waiting[waiting_count, inputs + a] = value + 0.0
                waiting[waiting_count, values] = weight
                waiting[waiting_count, values + 1] = number
                waiting_count += 1
                continue

            strips0[ROOM, i] -= weight
            if inputs == 2:
                strips1[ROOM, j] -= weight

            if fold < FOLDS - 1:
                place = np.uint64(fold_at(inputs, values, fold))
                table[i, j, place] += weight
                for a in range(values - inputs):
                    table[i, j, place + np.uint64(1 + a)] += weight * z[inputs + a]

            # West's weighted update of a mean and a scatter.
            before = table[i, j, WEIGHT]
            share = weight / (before + weight)
            table[i, j, WEIGHT] = before + weight
            table[i, j, WEIGHT2] += weight * weight
            for a in range(values):
                z[a] = lead = z[a] - table[i, j, MEAN + a]
                table[i, j, MEAN + a] += share * lead
                for b in range(a + 1):
                    entry = scatter_at(values, a, b)
                    table[i, j, entry] += before * share * lead * (z[b] if b < a else lead)
        row += size
    return row, waiting_count
