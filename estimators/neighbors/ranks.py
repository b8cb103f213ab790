"""The empirical distribution F_n of each input, and the cells moved onto its scale.

Rows are never ranked as they arrive, since a rank is known only once the stream has been seen. A
strip takes the interval of ranks that the weight before and in it marks out.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimators.arrays import Floats
from estimators.cells import Cells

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
    mean, low, high = cells.mean.copy(), np.empty_like(cells.low), np.empty_like(cells.high)
    total, scales = cells.weight.sum(), []
    n = total / cells.weight2.sum() * total
    for axis, slot in enumerate(cells.slot.T):
        _, member, strip = np.unique(slot, return_index=True, return_inverse=True)
        share = np.bincount(strip, cells.weight) / total
        edges = np.concatenate([[0.0], share.cumsum()])
        low[:, axis], high[:, axis] = edges[strip], edges[strip + 1]
        mean[:, axis] = (low[:, axis] + high[:, axis]) / 2

        first, last = cells.low[member, axis], cells.high[member, axis]
        inset = np.where(first < last, np.minimum(share, 1 / n), share) / 2
        ranks = np.column_stack([edges[:-1] + inset, edges[1:] - inset]).ravel()
        scales.append(Ranks(np.column_stack([first, last]).ravel(), ranks, n))
    return cells._replace(mean=mean, low=low, high=high), scales


def spread(cells: Cells, width: float) -> tuple[Cells, NDArray[np.intp]]:
    """Ranked one-input cells cut into pieces of at most `width`, and the cell of each piece.

    This makes the design uniform. Tied observations share their mean y over their whole interval;
    elsewhere y follows the cell's own line.
    """
    lengths = cells.high[:, 0] - cells.low[:, 0]
    counts = np.maximum(np.ceil(lengths / max(width, FINEST_PIECE)), 1).astype(np.intp)
    cell = np.repeat(np.arange(len(counts)), counts)
    slot = np.arange(len(cell))
    pieces = counts[cell]
    along = (slot - (counts.cumsum() - counts)[cell] + 0.5) / pieces - 0.5

    # A uniform variable's range is the root of 12 times its standard deviation.
    size = np.sqrt(cells.scatter[:, 0, 0]) * np.sqrt(cells.weight / 12)
    rise = np.divide(cells.scatter[:, 0, 1], size, out=np.zeros(len(size)), where=size > 0)
    mean = cells.mean[cell] + along[:, None] * np.column_stack([lengths, rise])[cell]
    half = (lengths[cell] / pieces / 2)[:, None]
    return cells._replace(
        weight=cells.weight[cell] / pieces,
        weight2=cells.weight2[cell] / pieces,
        mean=mean,
        scatter=np.zeros((len(cell), 2, 2)),
        low=mean[:, :1] - half,
        high=mean[:, :1] + half,
        slot=slot[:, None],
    ), cell
