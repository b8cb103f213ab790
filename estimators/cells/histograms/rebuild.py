"""New records from the parts of old ones and the rows that waited.

Every old edge and every row is a candidate for an edge, and the distribution is added up at all of
them. Then the candidates that matter least are dropped, which is exact at those that stay. The old
edges are preferred, so a histogram that is rebuilt a thousand times is hardly blurred.
"""

import numpy as np

from estimators.arrays import Floats, Integers
from estimators.cells.fields import FOLDS
from estimators.cells.histograms.grain import spreading
from estimators.cells.histograms.parts import Parts, Points
from estimators.cells.histograms.record import (
    ABOVE,
    AFTER,
    AT,
    ATOMS,
    COUNT,
    EDGE,
    EDGES,
    OPEN,
    PIVOT,
    RECORD_SIZE,
    ROOM,
    SLOPES,
    UNUSED,
    bent,
    find_bends,
    quantile_in,
    rank_scale,
)
from estimators.cells.histograms.slopes import Targets, along, find_slopes, lift_of
from estimators.cells.strips import GROWTH
from estimators.numerics.compiling import borrowing, compiled, inlined, inner
from estimators.numerics.search import rank
from estimators.numerics.vectors import sum_of
from estimators.uncertainty import FOLD_ROWS

STEP = 2 / EDGES
"""The width of a gap on the `rank_scale`, were all even. One of twice this width is halved."""
NEWCOMER = 0.7
"""What an edge counts for that is not one of the heaviest part's. Less keeps worse spacings."""
MISPLACED = 3.0
"""What counts, beside the width of the gap that dropping an edge leaves, for the share of the rows
that it moves. More keeps the rim of a cluster sharper, and follows chance more."""
VOID = 32.0
"""A drop counts this many times more if its rows would be spread over a void."""
FADED = 1e-7
"""The outermost edges are dropped once they hold this share of the weight."""

PLACE, HERE, BEYOND, WORTH = range(4)
"""Of a candidate: its residual, the weight at it and after it, and what it counts for."""


@compiled
def rebuilt(targets: Targets, parts: Parts, points: Points, atoms: Floats, grain: float) -> Floats:
    """The new cells' records, through the flattened table."""
    atom, plain = np.empty(len(points.y), np.int64), np.empty(len(points.y), np.bool_)
    for point in range(len(atom)):
        atom[point] = rank(atoms, points.y[point], False)
        plain[point] = atom[point] == len(atoms) or atoms[atom[point]] != points.y[point]
    slopes = find_slopes(targets, parts, points, plain)
    records, residuals = np.zeros((len(slopes), RECORD_SIZE)), np.empty(len(atom))
    for cell in range(len(records)):
        record, slope, low = records[cell], slopes[cell], targets.low[cell]
        own_parts = range(targets.parts[cell], targets.parts[cell + 1])
        own_points = range(targets.points[cell], targets.points[cell + 1])
        for axis in range(len(slope)):
            record[SLOPES + axis] = slope[axis]
        for point in own_points:
            residuals[point] = points.y[point] - along(slope, points.x[point], low)
            residuals[point] += spreading(max(points.number[point], 0.0), grain)
        offsets = np.empty(len(own_parts))
        for part in own_parts:
            lift = lift_of(parts, part)
            offsets[part - own_parts.start] = lift - along(slope, parts.centre[part], low)

        candidates = _candidates(parts, own_parts.start, offsets, residuals, plain, own_points)
        for point in own_points:
            if plain[point]:
                place = rank(candidates[PLACE], residuals[point], False)
                candidates[HERE, place] += points.weight[point]
            else:
                record[ATOMS + atom[point]] += points.weight[point]
        _keep(candidates, record)

        median, weight = quantile_in(record, 0.5)
        if weight <= sum_of(record[ATOMS:EDGE]):  # The median of the rest would divide too few.
            median = targets.mean[cell] - along(slope, targets.centre[cell], low)
        record[PIVOT] = median
        for part in own_parts:
            for fold in range(FOLDS):
                record[ABOVE + fold] += parts.share[part] * parts.record[part, ABOVE + fold]
        for point in own_points:
            if points.number[point] >= 0 and residuals[point] > median:
                fold = int(points.number[point]) // FOLD_ROWS % FOLDS
                record[ABOVE + fold] += points.weight[point]
    return records


@inner
def _candidates(
    parts: Parts, first: int, offsets: Floats, residuals: Floats, plain: np.ndarray, points: range
) -> Floats:
    """One cell's, in order, with the weight of its parts but not yet of its points."""
    places, count = np.empty(2 * EDGES * len(offsets) + len(points)), 0
    heaviest, most = -1, 0.0
    for k in range(len(offsets)):
        record, below = parts.record[first + k], 0.0
        weight = sum_of(record[AT:])
        if weight * parts.share[first + k] > most:
            heaviest, most = k, weight * parts.share[first + k]
        for edge in range(int(record[COUNT])):
            places[count], count = record[EDGE + edge] + offsets[k], count + 1
            start = below + record[AT + edge]
            below = start + record[AFTER + edge]
            is_open = int(record[OPEN]) >> edge & 1
            if is_open and rank_scale(below / weight) - rank_scale(start / weight) > 2 * STEP:
                middle = (record[EDGE + edge] + record[EDGE + edge + 1]) / 2
                places[count], count = middle + offsets[k], count + 1
    for point in points:
        if plain[point]:
            places[count], count = residuals[point], count + 1
    places, distinct = places[:count], 0
    places.sort()
    for k in range(count):
        if not k or places[k] != places[distinct - 1]:
            places[distinct], distinct = places[k], distinct + 1

    candidates, bends = np.zeros((4, distinct)), np.empty(EDGES)
    for k in range(distinct):
        candidates[PLACE, k], candidates[WORTH, k] = places[k], NEWCOMER
    for k in range(len(offsets)):
        record, share = parts.record[first + k], parts.share[first + k]
        _spread(record, share, offsets[k], k == heaviest, bends, candidates)
    return candidates


@borrowing
def _spread(
    record: Floats, share: float, offset: float, preferred: bool, bends: Floats, candidates: Floats
) -> None:
    """Add a share of a record to the candidates, among which are all its edges."""
    count, places, k = int(record[COUNT]), candidates[PLACE], 0
    find_bends(record[EDGE : EDGE + count], record[AFTER:], bends)
    for edge in range(count):
        start = record[EDGE + edge] + offset
        end = record[EDGE + edge + 1] + offset if edge + 1 < count else start
        while places[k] < start:
            k += 1
        after, done = share * record[AFTER + edge], 0.0
        candidates[HERE, k] += share * record[AT + edge] + (after if end == start else 0.0)
        if preferred:
            candidates[WORTH, k] = 1.0
        while places[k] < end:
            reached = bent((places[k + 1] - start) / (end - start), bends[edge])
            candidates[BEYOND, k] += after * max(reached - done, 0.0)
            done, k = reached, k + 1


@inner
def _keep(candidates: Floats, record: Floats) -> None:
    """Write the candidates that matter most into a record."""
    places, here, beyond, worth = candidates[0], candidates[1], candidates[2], candidates[3]
    total, count = sum_of(here) + sum_of(beyond), len(places)
    kept, ranks, below = np.empty(count, np.int64), np.empty((4, count)), 0.0
    size = 0
    for k in range(count):
        ranks[0, k], ranks[1, k] = below / total, (below + here[k]) / total
        ranks[2, k], ranks[3, k] = rank_scale(ranks[0, k]), rank_scale(ranks[1, k])
        below += here[k] + beyond[k]
        if below > FADED * total and (not k or ranks[1, k - 1] < 1 - FADED):
            kept[size], size = k, size + 1

    quartiles = np.zeros(3)
    for k in range(3 if count else 0):
        quartiles[k] = places[min(rank(ranks[1], (k + 1) / 4, False), count - 1)]
    limit = STEP / 2 + 1 / max(count, 1)
    # Sweeps that all ran upwards would leave a bias that adds up, so half run downwards.
    if count % 2:
        _reverse(kept[:size])
    while size > EDGES:
        excess, written = size - EDGES, 1
        for k in range(1, size - 1):
            own, before, after = kept[k], kept[written - 1], kept[k + 1]
            before, after = min(before, after), max(before, after)
            cost = worth[own] * (ranks[2, after] - ranks[3, before])
            if excess and cost < limit:
                position = (places[own] - places[before]) / (places[after] - places[before])
                left = ranks[1, before] + position * (ranks[0, after] - ranks[1, before])
                left = rank_scale(left)
                cost += worth[own] * MISPLACED * max(left - ranks[2, own], ranks[3, own] - left)
                cost *= VOID if _is_void(places[before], places[after], quartiles) else 1.0
            if excess and cost < limit:
                excess -= 1
            else:
                kept[written], written = own, written + 1
        kept[written], size, limit = kept[size - 1], written + 1, limit * 1.25

    if count % 2:
        _reverse(kept[:size])

    heaviest, opened = total / 8, 0
    for edge in range(EDGES):
        record[EDGE + edge] = places[kept[edge]] if edge < size else UNUSED
    for edge in range(size):
        own, end = kept[edge], kept[min(edge + 1, size - 1)]
        record[AT + edge] = here[own]
        record[AFTER + edge] = sum_of(beyond[own:end]) + sum_of(here[own + 1 : end])
        heaviest = max(heaviest, record[AFTER + edge])
        # The outermost gaps are too wide to say where in them a row lay, and so is a void.
        if 0 < edge < size - 2 and not _is_void(places[own], places[end], quartiles):
            opened |= 1 << edge
    record[COUNT], record[OPEN], record[ROOM] = size, opened, GROWTH * heaviest


@borrowing
def _reverse(values: Integers) -> None:
    for k in range(len(values) // 2):
        values[k], values[-1 - k] = values[-1 - k], values[k]


@inlined
def _is_void(low: float, high: float, quartiles: Floats) -> bool:
    """Whether a gap is wide beside both the bulk of the rows and its distance from them."""
    distance = max(low - quartiles[1], quartiles[1] - high, 0.0)
    return high - low > quartiles[2] - quartiles[0] + distance
