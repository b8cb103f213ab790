"""Each cell's distribution of y at its centroid, without the atoms, in the design's units."""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats, Integers
from estimators.cells.histograms.record import AFTER, AT, COUNT, EDGE, EDGES, bent, find_bends
from estimators.numerics.compiling import borrowing, compiled, unnamed
from estimators.numerics.search import rank
from estimators.numerics.vectors import sum_of

POOLED_POINTS = 80
"""The values at which a pooled distribution is added up. They crowd towards its ends."""
_RANKS = (1 - np.cos(np.linspace(0, np.pi, POOLED_POINTS))) / 2


class Distributions(NamedTuple):
    """Of m cells. A cell that holds only atoms has no edges."""

    edges: Floats
    """(m, EDGES), like the next three. Those not in use are infinite."""
    below: Floats
    """The share of the cell's weight below each edge..."""
    through: Floats
    """...and with the edge itself."""
    bends: Floats
    used: Integers

    def mapped(self, edges: Floats) -> "Distributions":
        """On another scale."""
        return Distributions(edges, *self[1:])

    def pooled(self, weights: Floats) -> tuple[Floats, Floats]:
        """The mixture of them all, as sorted values and the cumulative shares at those."""
        return _pooled(unnamed(self), np.sort(self.edges, axis=None), weights)


@compiled
def unpacked(records: Floats, lifts: Floats, scale: float) -> tuple:
    """The arrays of `Distributions`, and each cell's weight. `lifts` are added to the residuals."""
    cells = len(records)
    count, weights = np.empty(cells, np.int64), np.empty(cells)
    edges, below = np.empty((cells, EDGES)), np.zeros((cells, EDGES))
    through, bends = np.zeros((cells, EDGES)), np.zeros((cells, EDGES))
    for cell in range(cells):
        record, passed = records[cell], 0.0
        weights[cell] = weight = sum_of(record[AT:])
        count[cell] = used = int(record[COUNT]) if weight > 0 else 0
        find_bends(record[EDGE : EDGE + used], record[AFTER:], bends[cell])
        for k in range(EDGES):
            edges[cell, k] = (record[EDGE + k] + lifts[cell]) / scale if k < used else math.inf
            below[cell, k], through[cell, k] = passed / weight, (passed + record[AT + k]) / weight
            passed += record[AT + k] + record[AFTER + k]
    return edges, below, through, bends, count, weights


@compiled
def shares_at(cells: Distributions, values: Floats) -> Floats:
    """Each cell's share below its column of (n, m) values, with half of any weight at a value."""
    shares = np.zeros(values.shape)
    for cell in range(values.shape[1]):
        _add_shares(cells, cell, values[:, cell], 1.0, shares[:, cell])
    return shares


@compiled
def quantiles_of(cells: Distributions, levels: Floats) -> Floats:
    """(levels, m), for rising levels. The weight at an edge is shared between its two sides."""
    edges, below, through, bends, count = cells
    values = np.zeros((len(levels), len(count)))
    for cell in range(len(count)):
        k, last = 0, count[cell] - 1
        for row in range(len(levels) if last >= 0 else 0):
            while k < last and 2 * levels[row] >= below[cell, k + 1] + through[cell, k + 1]:
                k += 1
            start, values[row, cell] = (below[cell, k] + through[cell, k]) / 2, edges[cell, k]
            if k < last and levels[row] > start:
                end = (below[cell, k + 1] + through[cell, k + 1]) / 2
                along = bent((levels[row] - start) / (end - start), 1 / bends[cell, k])
                values[row, cell] += along * (edges[cell, k + 1] - edges[cell, k])
    return values


@borrowing
def between(value: float, known: Floats, wanted: Floats) -> float:
    """Linear interpolation between two sorted arrays, which is level past their ends."""
    k = rank(known, value, True)
    if not 0 < k < len(known):
        return wanted[max(k - 1, 0)]
    along = (value - known[k - 1]) / (known[k] - known[k - 1])
    return min(wanted[k - 1] + along * (wanted[k] - wanted[k - 1]), wanted[k])


@compiled
def _pooled(cells: Distributions, edges: Floats, weights: Floats) -> tuple[Floats, Floats]:
    values, shares, total = np.empty(POOLED_POINTS), np.zeros(POOLED_POINTS), sum_of(weights)
    last = max(rank(edges, math.inf, False) - 1, 0)
    for k in range(POOLED_POINTS):
        place = _RANKS[k] * last
        low, high = edges[int(place)], edges[min(int(place) + 1, last)]
        values[k] = min(low + (place - int(place)) * (high - low), high)
    for cell in range(len(weights)):
        _add_shares(cells, cell, values[:], weights[cell] / total, shares[:])
    return values, shares


@borrowing
def _add_shares(cells: Distributions, cell: int, values: Floats, by: float, into: Floats) -> None:
    edges, below, through, bends, count = cells
    k, last = 0, count[cell] - 1
    for row in range(len(values) if last >= 0 else 0):
        value = values[row]
        while k > 0 and value < edges[cell, k]:
            k -= 1
        while k < last and value >= edges[cell, k + 1]:
            k += 1
        if value == edges[cell, k]:
            into[row] += by * (below[cell, k] + through[cell, k]) / 2
        elif value > edges[cell, last]:
            into[row] += by
        elif value > edges[cell, k]:
            along = (value - edges[cell, k]) / (edges[cell, k + 1] - edges[cell, k])
            gap = below[cell, k + 1] - through[cell, k]
            into[row] += by * (through[cell, k] + gap * bent(along, bends[cell, k]))
