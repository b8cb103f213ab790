"""Take the effect of x out of a comparison of recent with earlier y.

Rows are split into leaves of close neighbours. Within each, both y and the mark of being recent
lose what a quadratic in x explains. What is left of the mark is then unrelated to x, so a move in
the distribution of x alone cannot make it agree with what is left of y.
"""

from functools import lru_cache

import numpy as np
from numba import njit

from estimators.arrays import Floats
from estimators.method import Rows

LEAF_ROWS = 48
"""The fewest rows in a leaf. Fewer follow a sharper curve, and give noisier residuals."""
NOISE_FLOOR = 0.05
"""Noise counts as at least this share of the spread of y in a leaf, so that on a curve without
noise, what the quadratic misses is not taken for a difference."""


@lru_cache(maxsize=8)
def _shuffle(count: int) -> np.ndarray:
    """A fixed order that mixes recent and earlier rows, for breaking ties."""
    return np.argsort(np.arange(count) * 0.6180339887498949 % 1.0)


def _leaves(x: Floats, levels: int) -> np.ndarray:
    """An order of the rows in which 2^levels equal runs are the leaves of a k-d tree."""
    order, (count, inputs) = _shuffle(len(x)), x.shape
    if inputs == 1:
        return order[np.argsort(x[order, 0])]
    for level in range(levels):
        node = (np.arange(count) << level) // count
        order = order[np.lexsort((x[order, level % inputs], node))]
    return order


@njit(cache=True, error_model="numpy")
def _sweep(columns: Floats, regressors: int, edges: np.ndarray) -> None:
    """In each leaf, take from every later column what the first `regressors` explain."""
    for leaf in range(len(edges) - 1):
        start, stop = np.uint64(edges[leaf]), np.uint64(edges[leaf + 1])
        for pivot in range(regressors):
            squares = 0.0
            for row in range(start, stop):
                squares += columns[pivot, row] * columns[pivot, row]
            if squares < 1e-10:
                continue
            for column in range(pivot + 1, len(columns)):
                product = 0.0
                for row in range(start, stop):
                    product += columns[pivot, row] * columns[column, row]
                for row in range(start, stop):
                    columns[column, row] -= product / squares * columns[pivot, row]


def residuals(rows: Rows, sizes: list[int]) -> tuple[Floats, Floats, Floats]:
    """What is left of y over its noise, that noise, and what is left of each mark.

    Marks are shaped (sizes, 1 + covariates, rows): being among the latest `size` rows, alone and
    times each standardised covariate, which is how a change in that coefficient would show.
    """
    count, inputs = rows.x.shape
    width = 1 + rows.covariates.shape[1]
    regressors = (1 + inputs) * width + inputs
    levels = max(0, (count // max(LEAF_ROWS, 4 * regressors)).bit_length() - 1)
    order = _leaves(rows.x, levels)
    edges = -(-np.arange(2**levels + 1) * count // 2**levels)
    lengths = np.diff(edges)

    def leaf_mean(values: Floats) -> Floats:
        return np.repeat(np.add.reduceat(values, edges[:-1], axis=-1) / lengths, lengths, axis=-1)

    data = np.clip(np.vstack([rows.x.T, rows.covariates.T, rows.y])[:, order], -1e100, 1e100)
    data -= np.repeat(data[:, edges[:-1]], lengths, axis=1)  # exact for a constant, unlike the mean
    data -= leaf_mean(data)
    spread = np.sqrt(leaf_mean(data * data))
    data /= np.where(spread > 0, spread, 1.0)

    x, factors = data[:inputs], np.vstack([np.ones(count), data[inputs:-1]])
    marks = [factors * (order >= count - size) for size in sizes]
    columns = np.vstack([factors, *(factors * column for column in x), x * x, data[-1], *marks])
    weights = rows.weights[order]
    columns = np.ascontiguousarray(columns * np.sqrt(weights / leaf_mean(weights)))
    _sweep(columns, regressors, edges)

    left = columns[regressors:]
    noise = np.maximum(np.sqrt(leaf_mean(left[0] * left[0])), NOISE_FLOOR)
    left[0] /= noise
    result = np.empty((len(left) + 1, count))
    result[0, order], result[1:, order] = noise * spread[-1], left
    return result[1], result[0], result[2:].reshape(len(sizes), width, count)
