"""Take the effect of x out of a comparison of recent with earlier y.

Rows are split into leaves of close neighbours. Within each, both y and the mark of being recent
lose what a quadratic in x explains. What is left of the mark is then unrelated to x, so a move in
the distribution of x alone cannot make it agree with what is left of y.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.method import Observations
from estimators.numerics.compiling import compiled, inlined
from estimators.numerics.vectors import dot

LEAF_ROWS = 48
"""The fewest rows in a leaf. Fewer follow a sharper curve, and give noisier residuals."""
NOISE_FLOOR = 0.05
"""Noise counts as at least this share of the spread of y in a leaf, so that on a curve without
noise, what the quadratic misses is not taken for a difference."""


@lru_cache(maxsize=8)
def _shuffle(count: int) -> np.ndarray:
    """A fixed order that mixes recent and earlier rows, for breaking ties."""
    return np.argsort(np.arange(count) * 0.6180339887498949 % 1.0)


def sorted_order(values: Floats) -> np.ndarray:
    """The rows in order of one input, with recent and earlier ones mixed among ties."""
    order = _shuffle(len(values))
    return order.take(values.take(order).argsort())


def _leaves(x: Floats, levels: int) -> np.ndarray:
    """An order of the rows in which 2^levels equal runs are the leaves of a k-d tree."""
    order, (count, inputs) = _shuffle(len(x)), x.shape
    for level in range(levels):
        node = (np.arange(count) << level) // count
        order = order[np.lexsort((x[order, level % inputs], node))]
    return order


class Leaves(NamedTuple):
    """Leaf k is `order[edges[k] : edges[k + 1]]`."""

    order: np.ndarray
    edges: np.ndarray


def leaves_of(rows: Observations, by_first_input: np.ndarray) -> Leaves:
    """Split the rows, given the `sorted_order` of their first input."""
    count, inputs = rows.x.shape
    regressors = (1 + inputs) * (1 + rows.covariates.shape[1]) + inputs
    levels = max(0, (count // max(LEAF_ROWS, 4 * regressors)).bit_length() - 1)
    order = by_first_input if inputs == 1 else _leaves(rows.x, levels)
    return Leaves(order, -(-np.arange(2**levels + 1) * count // 2**levels))


@compiled
def residuals(
    rows: Observations, leaves: Leaves, sizes: np.ndarray
) -> tuple[Floats, Floats, Floats]:
    """What is left of y over its noise, that noise, and what is left of each mark.

    Marks are shaped (sizes, 1 + covariates, rows): being among the latest `size` rows, alone and
    times each standardised covariate, which is how a change in that coefficient would show.
    """
    count, inputs = rows.x.shape
    width = 1 + rows.covariates.shape[1]
    residual, noise, marks = np.empty(count), np.empty(count), np.empty((len(sizes), width, count))
    # A leaf's columns are z = (1, covariates), z times each input, each input squared, y, marks.
    squared = (1 + inputs) * width
    y = squared + inputs
    most = count // (len(leaves.edges) - 1) + 1
    columns = np.empty((y + 1 + len(sizes) * width, most))
    order = leaves.order.view(np.uintp)  # An unsigned index spares the check for a negative one.

    for leaf in range(len(leaves.edges) - 1):
        members = order[leaves.edges[leaf] : leaves.edges[leaf + 1]]
        length, weight = len(members), 0.0
        for j in range(1, width):
            _standardise(rows.covariates[:, j - 1], members, columns[j])
        for axis in range(inputs):
            _standardise(rows.x[:, axis], members, columns[squared + axis])
        spread = _standardise(rows.y, members, columns[y])
        for place in range(length):
            weight += rows.weights[members[place]]

        root = columns[0]
        for place in range(length):
            root[place] = math.sqrt(rows.weights[members[place]] / (weight / length))
            columns[y, place] *= root[place]
        for j in range(width):
            for place in range(length if j else 0):
                columns[j, place] *= root[place]
            for axis in range(inputs):
                _multiply(
                    columns[j], columns[squared + axis], columns[(1 + axis) * width + j], length
                )
            for size in range(len(sizes)):
                mark, since = columns[y + 1 + size * width + j], np.uintp(count - sizes[size])
                for place in range(length):
                    mark[place] = columns[j, place] * (members[place] >= since)
        for axis in range(inputs):
            x = columns[squared + axis]
            _multiply(x, columns[(1 + axis) * width], x, length)
        _sweep(columns, y, length)

        left = columns[y][:length]
        level = max(math.sqrt(dot(left, left) / length), NOISE_FLOOR)
        for place in range(length):
            residual[members[place]], noise[members[place]] = left[place] / level, level * spread
        for size in range(len(sizes)):
            for j in range(width):
                for place in range(length):
                    marks[size, j, members[place]] = columns[y + 1 + size * width + j, place]
    return residual, noise, marks


@inlined
def _standardise(values: Floats, members: np.ndarray, column: Floats) -> float:
    """Fill `column` with a leaf's values, at mean 0 and variance 1. Return their spread."""
    column, first = column[: len(members)], min(max(values[members[0]], -1e100), 1e100)
    mean = 0.0
    for place in range(len(members)):
        # Taking away the first is exact for a constant, unlike the mean.
        column[place] = min(max(values[members[place]], -1e100), 1e100) - first
        mean += column[place]
    for place in range(len(column)):
        column[place] -= mean / len(column)
    spread = math.sqrt(dot(column, column) / len(column))
    for place in range(len(column) if spread > 0 else 0):
        column[place] *= 1 / spread
    return spread


@inlined
def _multiply(first: Floats, second: Floats, product: Floats, length: int) -> None:
    for place in range(length):
        product[place] = first[place] * second[place]


@inlined
def _sweep(columns: Floats, regressors: int, length: int) -> None:
    """Take from every later column what the first `regressors` explain."""
    for pivot in range(regressors):
        regressor = columns[pivot][:length]
        squares = dot(regressor, regressor)
        if squares < 1e-10:
            continue
        for later in range(pivot + 1, len(columns)):
            column = columns[later][:length]
            slope = dot(regressor, column) / squares
            for place in range(length):
                column[place] -= slope * regressor[place]
