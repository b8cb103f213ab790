"""Each cell's distribution of y at its centroid, without the atoms, in the design's units."""

from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats, Integers
from estimators.cells.histograms.record import AFTER, AT, COUNT, EDGE, EDGES, bent, find_bends
from estimators.numerics.compiling import compiled
from estimators.numerics.vectors import sum_of

POOLED_POINTS = 96
"""The values at which a pooled distribution is added up. They crowd towards its ends."""
_RANKS = (1 - np.cos(np.linspace(0, np.pi, POOLED_POINTS))) / 2


class Distributions(NamedTuple):
    """Of m cells. A cell that holds only atoms has no edges."""

    count: Integers
    edges: Floats
    """(m, EDGES), like the rest. The last in use is repeated to the end."""
    below: Floats
    """The share of the cell's weight below each edge..."""
    through: Floats
    """...and with the edge itself."""
    bends: Floats

    def mapped(self, edges: Floats) -> "Distributions":
        """On another scale."""
        return Distributions(self.count, edges, self.below, self.through, self.bends)


class Pooled(NamedTuple):
    """One distribution, as its cumulative shares at sorted values."""

    values: Floats
    shares: Floats

    def quantile(self, levels: Floats) -> Floats:
        return np.interp(levels, self.shares, self.values)


def pool(cells: Distributions, weights: Floats) -> Pooled:
    """The mixture of the cells' distributions."""
    edges = np.sort(cells.edges[np.arange(EDGES) < cells.count[:, None]])
    values = edges[(_RANKS * (len(edges) - 1) + 0.5).astype(np.intp)]
    shares = shares_at(cells, values[:, None].repeat(len(weights), axis=1)) @ weights
    return Pooled(values, shares / weights.sum())


@compiled
def unpacked(records: Floats, lifts: Floats, scale: float) -> tuple:
    """The arrays of `Distributions`, and each cell's weight. `lifts` are added to the residuals."""
    cells = len(records)
    count, weights = np.empty(cells, np.int64), np.empty(cells)
    edges, below = np.zeros((cells, EDGES)), np.zeros((cells, EDGES))
    through, bends = np.zeros((cells, EDGES)), np.ones((cells, EDGES))
    for cell in range(cells):
        record, passed = records[cell], 0.0
        weights[cell] = weight = sum_of(record[AT:])
        count[cell] = used = int(record[COUNT]) if weight > 0 else 0
        find_bends(record[EDGE : EDGE + used], record[AFTER:], bends[cell])
        for k in range(EDGES if used else 0):
            edges[cell, k] = (record[EDGE + min(k, used - 1)] + lifts[cell]) / scale
            below[cell, k], through[cell, k] = passed / weight, (passed + record[AT + k]) / weight
            passed += record[AT + k] + record[AFTER + k]
    return count, edges, below, through, bends, weights


@compiled
def shares_at(cells: Distributions, values: Floats) -> Floats:
    """Each cell's share below its column of (n, m) values, with half of any weight at a value."""
    count, edges, below, through, bends = cells
    shares = np.zeros(values.shape)
    for cell in range(len(count)):
        k, last = 0, count[cell] - 1
        for row in range(len(values) if last >= 0 else 0):
            value = values[row, cell]
            while k > 0 and value < edges[cell, k]:
                k -= 1
            while k < last and value >= edges[cell, k + 1]:
                k += 1
            if value == edges[cell, k]:
                shares[row, cell] = (below[cell, k] + through[cell, k]) / 2
            elif value > edges[cell, last]:
                shares[row, cell] = 1.0
            elif value > edges[cell, k]:
                along = (value - edges[cell, k]) / (edges[cell, k + 1] - edges[cell, k])
                gap = below[cell, k + 1] - through[cell, k]
                shares[row, cell] = through[cell, k] + gap * bent(along, bends[cell, k])
    return shares


@compiled
def quantiles_of(cells: Distributions, levels: Floats) -> Floats:
    """(levels, m), for rising levels. The weight at an edge is shared between its two sides."""
    count, edges, below, through, bends = cells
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
