"""What a cell knows of the distribution of y, and how a row is counted in it.

A value of y that recurs in the whole store, such as 0, is an *atom* and has a weight of its own.
Every other row counts as its residual: y, less the cell's slopes times the row's distance from the
LOW of its strips. Residuals are summed up at sorted *edges*: the weight AT each edge, and the
weight AFTER it, up to the next. So the distribution is exact at every edge, and a small sample is
kept whole.
"""

import math

import numpy as np

from estimators.arrays import Floats, Integers
from estimators.cells.fields import FOLDS
from estimators.cells.histograms.grain import is_off, spreading
from estimators.numerics.compiling import borrowing, inlined
from estimators.numerics.vectors import sum_of

EDGES = 32
MOST_ATOMS = 8
"""Both are part of the stored format."""

COUNT, OPEN, ROOM, PIVOT, SLOPES = range(5)
"""The edges in use, a bit for each whose gap takes rows, the most weight that a gap may hold, a
typical residual, and two slopes."""
ABOVE = SLOPES + 2
"""For each fold, the weight of the rows above the pivot. It shows serial correlation."""
ATOMS = ABOVE + FOLDS
EDGE = ATOMS + MOST_ATOMS
AT = EDGE + EDGES
AFTER = AT + EDGES
RECORD_SIZE = AFTER + EDGES

UNUSED = 1e300
"""In place of an edge that is not in use, so that every search takes the same steps."""

HistogramArrays = tuple[Floats, Floats, Floats]
"""The records, shaped as the table of cells; the sorted atoms; and the *support* of the other y."""
LEAST, GREATEST, GRAIN = range(3)


@borrowing
def find_places(records: Floats, cells: Integers, residuals: Floats, places: Integers) -> None:
    """For each residual, the last edge of its cell that is not above it, or else the first.

    Each step of the search is taken for all rows together, so that none waits for another's load.
    `records` is flat, and `cells` says where in it each row's record begins.
    """
    for row in range(len(residuals)):
        places[row] = cells[row] + EDGE
    step = EDGES // 2
    while step:
        for row in range(len(residuals)):
            places[row] += step * (records[np.uint64(places[row] + step)] <= residuals[row])
        step //= 2


@inlined
def count_in(
    histograms: HistogramArrays, found: tuple[int, int, float], y: float, weight: float, fold: int
) -> bool:
    """Count a row whose cell, place and residual were `found`, in histograms with flat records.

    False if it must wait, as it may have to become an edge.
    """
    (records, atoms, support), (cell, place, residual) = histograms, found
    tied, edge = residual == records[np.uint64(place)], place - cell - EDGE
    field = place + (AT - EDGE if tied else AFTER - EDGE)
    fits = (np.int64(records[np.uint64(cell + OPEN)]) >> edge) & 1 > 0
    fits &= records[np.uint64(field)] + weight <= records[np.uint64(cell + ROOM)]
    for atom in range(len(atoms)):
        field = cell + ATOMS + atom if y == atoms[atom] else field
    if field >= cell + EDGE:
        if not (fits | tied):
            return False
        if not support[LEAST] <= y <= support[GREATEST]:
            support[LEAST], support[GREATEST] = min(support[LEAST], y), max(support[GREATEST], y)
    records[np.uint64(field)] += weight
    is_above = residual > records[np.uint64(cell + PIVOT)]
    records[np.uint64(cell + ABOVE + fold)] += weight * is_above
    return True


@inlined
def residual_of(
    histograms: HistogramArrays, cell: int, past: tuple[float, float], y: float, number: float
) -> float:
    """Of a row that lies so far `past` its cell's LOW. NaN if it is off the grain."""
    records, grain = histograms[0], histograms[2][GRAIN]
    slopes = np.uint64(cell + SLOPES)
    residual = y - records[slopes] * past[0] - records[slopes + np.uint64(1)] * past[1]
    if grain:
        residual += math.nan if is_off(y, grain) else spreading(number, grain)
    return residual


@borrowing
def quantile_in(record: Floats, level: float) -> tuple[float, float]:
    """Roughly, of a record's residuals. Also their weight."""
    weight = sum_of(record[AT:])
    left = level * weight
    for k in range(int(record[COUNT])):
        left -= record[AT + k]
        if left <= 0 or k + 1 == record[COUNT]:
            return record[EDGE + k], weight
        if left < record[AFTER + k]:
            gap = record[EDGE + k + 1] - record[EDGE + k]
            return record[EDGE + k] + gap * (left / record[AFTER + k]), weight
        left -= record[AFTER + k]
    return 0.0, 0.0


@borrowing
def find_bends(edges: Floats, after: Floats, bends: Floats) -> None:
    """For each gap, the root of the ratio by which the density falls across it.

    That is judged from the neighbouring gaps, by the milder of the two, and not at all at a peak.
    """
    gaps, before = len(edges) - 1, math.nan
    for k in range(gaps):
        ahead = math.nan
        if k + 1 < gaps and after[k] > 0 and after[k + 1] > 0:
            widths = (edges[k + 2] - edges[k + 1]) / (edges[k + 1] - edges[k])
            ahead = min(max(after[k] / after[k + 1] * widths, 1e-3), 1e3)
        bend = 1.0
        if before > 1 and ahead > 1:
            bend = min(before, ahead)
        elif before < 1 and ahead < 1:
            bend = max(before, ahead)
        bends[k], before = math.sqrt(bend), ahead


@inlined
def bent(along: float, bend: float) -> float:
    """The share of a gap's weight that lies within a share of its width. 1 / bend undoes it."""
    return along * bend / (1 + (bend - 1) * along)


@inlined
def rank_scale(share: float) -> float:
    """Edges are spaced evenly on this scale, from -1 to 1.

    The pinball loss of interpolating between them is then about the same at every level.
    """
    share = min(max(share, 0.0), 1.0)
    return math.sqrt(math.sqrt(share)) - math.sqrt(math.sqrt(1 - share))
