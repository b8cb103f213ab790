"""Fewer, larger cells, for two inputs: a fit's time grows with the cells under its kernel."""

import numpy as np
from numpy.typing import NDArray

from estimators.arrays import Floats
from estimators.cells import Cells
from estimators.compiling import compiled

HEAVIEST = 1 / 16
"""Strips are joined up to this share of the data, so that a skewed input keeps its detail."""


def pooled(cells: Cells, widths: Floats) -> Cells:
    """Join neighbouring strips up to a width for each input. The moments stay exact."""
    slot, low, high = _join_strips(cells.weight, cells.slot, cells.low, cells.high, widths)
    group, member = _groups(slot)
    weight, weight2, mean, scatter, fold_weight, fold_sum = _add_up(cells, group, member)
    extents = low.take(member, axis=0), high.take(member, axis=0), slot.take(member, axis=0)
    return Cells(weight, weight2, mean, scatter, *extents, fold_weight, fold_sum, cells.set_aside)


@compiled
def _join_strips(
    weight: Floats, slot: NDArray[np.int64], low: Floats, high: Floats, widths: Floats
) -> tuple:
    """Each cell's new slot and extent."""
    count, inputs = slot.shape
    new_slot, new_low, new_high = np.empty_like(slot), np.empty_like(low), np.empty_like(high)
    for axis in range(inputs):
        strips, total = 0, 0.0
        for cell in range(count):
            strips = max(strips, slot[cell, axis] + 1)
            total += weight[cell]
        mass, starts, ends = np.zeros(strips), np.empty(strips), np.empty(strips)
        for cell in range(count):
            strip = slot[cell, axis]
            mass[strip] += weight[cell]
            starts[strip], ends[strip] = low[cell, axis], high[cell, axis]

        joined, group, held = np.empty(strips, np.int64), -1, 0.0
        for strip in range(strips):
            if mass[strip]:
                held += mass[strip]
                if (
                    group < 0
                    or ends[strip] - starts[group] > widths[axis]
                    or held > HEAVIEST * total
                ):
                    group, held = group + 1, mass[strip]
                    starts[group] = starts[strip]
                joined[strip], ends[group] = group, ends[strip]
        for cell in range(count):
            new_slot[cell, axis] = group = joined[slot[cell, axis]]
            new_low[cell, axis], new_high[cell, axis] = starts[group], ends[group]
    return new_slot, new_low, new_high


@compiled
def _groups(slot: NDArray[np.int64]) -> tuple:
    """Number the distinct pairs of slots in order. Give each cell's number, and a cell of each."""
    rows = columns = 0
    for cell in range(len(slot)):
        rows, columns = max(rows, slot[cell, 0] + 1), max(columns, slot[cell, 1] + 1)
    table, count = np.zeros((rows, columns), np.int64), 0
    for cell in range(len(slot)):
        table[slot[cell, 0], slot[cell, 1]] = 1
    for row in range(rows):
        for column in range(columns):
            table[row, column], count = count, count + table[row, column]
    group, member = np.empty(len(slot), np.int64), np.empty(count, np.int64)
    for cell in range(len(slot)):
        group[cell] = table[slot[cell, 0], slot[cell, 1]]
        member[group[cell]] = cell
    return group, member


@compiled
def _add_up(cells: Cells, group: NDArray[np.int64], member: NDArray[np.int64]) -> tuple:
    """The moments of each group of cells, given one `member` of each."""
    count, values = len(member), cells.mean.shape[1]
    folds, others = cells.fold_sum.shape[1:]
    weight, weight2 = np.zeros(count), np.zeros(count)
    mean, scatter = np.zeros((count, values)), np.zeros((count, values, values))
    fold_weight, fold_sum = np.zeros((count, folds)), np.zeros((count, folds, others))
    for cell, into in enumerate(group):
        weight[into] += cells.weight[cell]
        weight2[into] += cells.weight2[cell]
        share = cells.weight[cell] / weight[into]
        for a in range(values):
            mean[into, a] += share * (cells.mean[cell, a] - mean[into, a])
    for cell, into in enumerate(group):
        for a in range(values):
            apart = cells.mean[cell, a] - mean[into, a]
            for b in range(values):
                between = cells.weight[cell] * apart * (cells.mean[cell, b] - mean[into, b])
                scatter[into, a, b] += cells.scatter[cell, a, b] + between
        for fold in range(folds):
            fold_weight[into, fold] += cells.fold_weight[cell, fold]
            for j in range(others):
                a = values - others + j
                between = cells.fold_weight[cell, fold] * (cells.mean[cell, a] - mean[into, a])
                fold_sum[into, fold, j] += cells.fold_sum[cell, fold, j] + between
    return weight, weight2, mean, scatter, fold_weight, fold_sum
