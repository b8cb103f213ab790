"""The empirical distribution F_n of each input, and the cells moved onto its scale.

Rows are never ranked as they arrive, since a rank is known only once the stream has been seen. A
strip takes the interval of ranks that the weight before and in it marks out.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimators.arrays import Floats
from estimators.cells import Cells, strip_count
from estimators.numerics.compiling import compiled
from estimators.numerics.vectors import sum_of

FINEST_PIECE = 1 / 4096
"""No piece of a cell is narrower on the rank scale. Finer serves smaller bandwidths, slowly."""


class Ranks(NamedTuple):
    """F_n of one input: straight lines between each strip's first and last observation."""

    values: Floats
    ranks: Floats
    n: float

    def of(self, values: Floats) -> Floats:
        """Mid-ranks, from 0 to 1."""
        return np.interp(values, self.values, self.ranks)

    def quantile(self, ranks: Floats) -> Floats:
        """The inverse of `of`."""
        return np.interp(ranks, self.ranks, self.values)


def ranked(cells: Cells) -> tuple[Cells, list[Ranks]]:
    """The cells with each input replaced by its rank, and each input's F_n."""
    mean, low, high = cells.mean.copy(), cells.low.copy(), cells.high.copy()
    moved = cells._replace(mean=mean, low=low, high=high)
    scales = [Ranks(*_rank(moved, axis)) for axis in range(low.shape[1])]
    # Within a strip the ranks are uniform, so their variance is its length squared over 12.
    inputs, stretch = low.shape[1], np.ones(mean.shape)
    variance = np.diagonal(cells.scatter, axis1=1, axis2=2)[:, :inputs] / cells.weight[:, None]
    sd = np.sqrt(12 * variance)
    stretch[:, :inputs] = np.divide(high - low, sd, out=np.zeros(sd.shape), where=sd > 1e-100)
    scatter = cells.scatter * stretch[:, :, None] * stretch[:, None, :]
    return moved._replace(scatter=scatter), scales


@compiled
def _rank(cells: Cells, axis: int) -> tuple[Floats, Floats, float]:
    """Move one input's `mean`, `low` and `high` onto its ranks, and give the parts of `Ranks`."""
    weight, slot, mean, low, high = cells.weight, cells.slot, cells.mean, cells.low, cells.high
    strips, total = strip_count(slot, axis), sum_of(weight)
    n = total / sum_of(cells.weight2) * total
    mass, edges = np.zeros(strips), np.zeros(strips + 1)
    values, ranks = np.empty(2 * strips), np.empty(2 * strips)
    for cell in range(len(weight)):
        strip = slot[cell, axis]
        mass[strip] += weight[cell]
        values[2 * strip], values[2 * strip + 1] = low[cell, axis], high[cell, axis]

    knots = 0
    for strip in range(strips):
        share, first, last = mass[strip] / total, values[2 * strip], values[2 * strip + 1]
        edges[strip + 1] = edges[strip] + share
        if mass[strip]:
            inset = (min(share, 1 / n) if first < last else share) / 2
            values[knots], ranks[knots] = first, edges[strip] + inset
            values[knots + 1], ranks[knots + 1] = last, edges[strip + 1] - inset
            knots += 2
    for cell in range(len(weight)):
        low[cell, axis], high[cell, axis] = edges[slot[cell, axis]], edges[slot[cell, axis] + 1]
        mean[cell, axis] = (low[cell, axis] + high[cell, axis]) / 2
    return values[:knots], ranks[:knots], n


def in_pieces(cells: Cells, width: float) -> tuple[Floats, Floats, NDArray[np.intp]]:
    """Ranked one-input cells cut into pieces of at most `width`: their weights, means and cells.

    This makes the design uniform. Tied observations share their mean y over their whole interval;
    elsewhere y follows the cell's own line.
    """
    lengths = cells.high[:, 0] - cells.low[:, 0]
    counts = np.maximum(np.ceil(lengths / max(width, FINEST_PIECE)), 1).astype(np.intp)
    cell = np.arange(len(counts)).repeat(counts)
    along = (np.arange(len(cell)) + 0.5 - (counts.cumsum() - counts)[cell]) / counts[cell] - 0.5
    of_x, with_y = cells.scatter[:, 0].T
    slope = np.divide(with_y, of_x, out=np.zeros(len(counts)), where=of_x > 0)
    mean, offset = cells.mean[cell], along * lengths[cell]
    mean[:, 0] += offset
    mean[:, 1] += offset * slope[cell]
    return (cells.weight / counts)[cell], mean, cell


def pooled(cells: Cells, widths: Floats) -> tuple[Floats, Floats]:
    """Ranked two-input cells joined into boxes of those widths: their weights and means."""
    steps = np.maximum(widths, FINEST_PIECE)
    first, last = (cells.mean[:, :2] / steps).astype(np.int64).T
    box = np.unique(first * (last.max() + 1) + last, return_inverse=True)[1]
    weight = np.bincount(box, cells.weight).astype(float)
    sums = [np.bincount(box, cells.weight * column) for column in cells.mean.T]
    return weight, np.column_stack(sums) / weight[:, None]
