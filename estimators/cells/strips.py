"""Choosing the strips of one input afresh, from the old strips and the rows that waited.

Everything here is a weighted range [LOW, END), with its weight where strips keep their ROOM.
Overlapping ranges are cut into disjoint pieces, and neighbouring pieces are grouped into strips of
about equal cost. Cost is weight times width, so the number of strips in a region follows the square
root of the density: between equal widths, which starve peaks, and equal counts, which starve tails.
"""

import math

import numpy as np

from estimators.arrays import Floats, Integers
from estimators.cells.fields import WEIGHT
from estimators.cells.layout import END, LOW, ROOM
from estimators.numerics.compiling import borrowing, fused, inner
from estimators.numerics.search import locate
from estimators.numerics.vectors import sum_of

MASS = ROOM
TIES = 3

CROWDED = 2.0
"""A strip is cut once it costs this many times the typical one. Cutting blurs the rows already in
it, so lower blurs more often, and higher leaves a coarse start in place for longer."""
ATOM_STRIPS = 4.0
"""A single value keeps a strip to itself if it outweighs this many average strips..."""
ATOM_WAITING = 1 / 16
"""...or makes up this share of the waiting rows, which is how a new atom shows."""
LEAST_WEIGHT = 1 / 64
"""Added to each strip's weight, in average strips. It keeps light strips from bridging a gap or
reaching a far outlier; more spends more strips on the tails."""
RANK_SHARE = 0.03
"""How much the log odds of its rank add to a strip's width. This narrows the strips at a hard edge,
such as a latency's near 0, and takes them from the middle."""
GROWTH = 4.0
"""A strip has room until it costs this many times the typical one. Lower notices a change in the
data sooner, and rebuilds more often."""
LEAST_GROWTH = 0.25
"""It has room for this share of its weight in any case, so that rebuilds always grow rarer."""
FULL_ENOUGH = 0.92
"""The search for a cost limit stops once this share of the strips allowed is used."""


def choose_strips(ranges: Floats, most: int) -> Floats:
    """At most `most` strips that cover the weighted ranges, with their weights."""
    cuts, in_order = _ends(ranges)
    if not in_order:
        cuts.sort()
    return _group(_cut(ranges, cuts), most)


@fused
def _ends(ranges: Floats) -> tuple[Floats, bool]:
    """The ranges' ends, and whether they are sorted already, as they are if the input rises."""
    ends, size, in_order = np.empty(2 * ranges.shape[1]), 0, True
    for k in range(ranges.shape[1]):
        low, end = ranges[LOW, k], ranges[END, k]
        if size == 0 or low != ends[size - 2] or end != ends[size - 1]:
            in_order &= size == 0 or low >= ends[size - 1]
            ends[size], ends[size + 1] = low, end
            size += 2
    return ends[:size], in_order


@borrowing
def next_float(value: float, direction: int) -> float:
    """The float just above (direction 1) or below (-1) a finite value."""
    if value == 0.0:
        return direction * 5e-324
    bits = np.float64(value).view(np.int64) + (direction if value > 0 else -direction)
    return np.int64(bits).view(np.float64) + 0.0


@fused
def give_room(strips: Floats, most: int) -> None:
    """Replace each strip's weight by its room, which is infinite for a single value."""
    crowding = _crowding(strips, most)
    for k in range(len(crowding)):
        growth = max(GROWTH / crowding[k] - 1, LEAST_GROWTH) if crowding[k] else math.inf
        strips[ROOM, k] = strips[MASS, k] * growth if strips[MASS, k] else 0.0


@inner
def _crowding(strips: Floats, most: int) -> Floats:
    """Each strip's cost over the one that all would have, were `most` shared out evenly."""
    count = strips.shape[1]
    warped, costs = _warp(strips, most), np.zeros(count)
    roots, wide = 0.0, max(most, count)
    for k in range(count):
        if strips[END, k] == next_float(strips[LOW, k], 1):
            wide -= 1
        else:
            costs[k] = strips[MASS, k] * max(warped[END, k] - warped[LOW, k], 0.0)
            roots += math.sqrt(costs[k])
    for k in range(count if roots else 0):
        costs[k] *= (wide / roots) ** 2
    return costs


@fused
def weighted(strips: Floats, table: Floats, axis: int) -> Floats:
    """An input's strips, with their weights in place of their room."""
    result = _resized(strips, strips.shape[1])
    for k in range(strips.shape[1] if table.size else 0):
        total = 0.0
        for other in range(table.shape[1 - axis]):
            total += table[other, k, WEIGHT] if axis else table[k, other, WEIGHT]
        result[MASS, k] = total
    return result


@fused
def with_rows(strips: Floats, x: Floats, axis: int, weights: Floats, most: int) -> Floats:
    """The weighted strips and the rows as one list of ranges.

    A row inside a strip only adds to its weight, unless the strip is crowded. Then the row stays a
    range of its own, and so marks a place where the strip may be cut.
    """
    count, values = strips.shape[1], np.empty(len(x))
    for row in range(len(x)):
        values[row] = x[row, axis]
    ranges = _resized(strips, count + len(values))
    found = np.empty(len(values), np.int64)
    locate(strips[LOW], values, found)
    crowding = _crowding(strips, most) if count else np.empty(0)

    size = count
    for row in range(len(values)):
        k, value = found[row], values[row]
        if count and strips[LOW, k] <= value < strips[END, k] and crowding[k] <= CROWDED:
            ranges[MASS, k] += weights[row]
        else:
            ranges[LOW, size], ranges[END, size] = value, next_float(value, 1)
            ranges[MASS, size] = weights[row]
            size += 1
    return _resized(ranges, size)


@inner
def _resized(ranges: Floats, size: int) -> Floats:
    """A copy of the first `size` ranges, or of all and room for more."""
    copy = np.empty((3, size))
    for field in range(3):
        for k in range(min(size, ranges.shape[1])):
            copy[field, k] = ranges[field, k]
    return copy


@fused
def _cut(ranges: Floats, cuts: Floats) -> Floats:
    """Disjoint pieces between the sorted cuts. TIES is the share of ranges that start at each."""
    found = np.empty(ranges.shape[1], np.int64)
    locate(cuts, ranges[LOW], found)
    mass, ties = np.zeros(len(cuts)), np.zeros(len(cuts))
    for source in range(ranges.shape[1]):
        k, width = found[source], ranges[END, source] - ranges[LOW, source]
        ties[k] += 1 / ranges.shape[1]
        while cuts[k] < ranges[END, source]:
            mass[k] += ranges[MASS, source] * ((cuts[k + 1] - cuts[k]) / width)
            k += 1
    size = 0
    for k in range(len(cuts)):
        size += mass[k] > 0
    pieces = np.empty((4, size))
    size = 0
    for k in range(len(cuts)):
        if mass[k] > 0:
            pieces[LOW, size], pieces[END, size] = cuts[k], cuts[k + 1]
            pieces[MASS, size], pieces[TIES, size] = mass[k], ties[k]
            size += 1
    return pieces


@borrowing
def _log2(value: float) -> float:
    """A positive float's bits, read as an integer, are its log2 made piecewise linear."""
    return (np.float64(value).view(np.int64) - (1023 << 52)) * 2.0**-52


@inner
def _warp(pieces: Floats, most: int) -> Floats:
    """The pieces' ends on a scale that is about linear over the bulk and logarithmic beyond."""
    count = pieces.shape[1]
    cap = 0.0  # An atom counts as a few strips at most, or the bulk could have no width.
    for k in range(count):
        cap += pieces[MASS, k] * ATOM_STRIPS / min(most, count)
    total = 0.0
    for k in range(count):
        total += min(pieces[MASS, k], cap)
    low = high = pieces[LOW, 0]
    below = 0.0
    for k in range(count):
        if below <= 0.1 * total:
            low = pieces[LOW, k]
        if below <= 0.9 * total:
            high = pieces[END, k]
        below += min(pieces[MASS, k], cap)
    centre, scale = (low + high) / 2, 2 / max(high - low, 1e-200)

    warped = np.empty((2, count))
    below, margin = 0.0, total / most / most
    for k in range(count + 1):
        odds = RANK_SHARE * _log2((margin + below) / (margin + max(total - below, 0.0)))
        if k:
            warped[END, k - 1] = odds
        if k < count:
            warped[LOW, k] = odds
            below += min(pieces[MASS, k], cap)
    for field in range(2):
        for k in range(count):
            distance = (pieces[field, k] - centre) * scale
            warped[field, k] += math.copysign(_log2(1 + abs(distance)), distance)
    return warped


@fused
def _group(pieces: Floats, most: int) -> Floats:
    """Join neighbouring pieces, up to the lowest cost limit found that leaves `most` or fewer."""
    count = pieces.shape[1]
    if count <= most:
        return _resized(pieces, count)
    warped = _warp(pieces, most)
    total = sum_of(pieces[MASS])
    least = LEAST_WEIGHT * total / most
    atoms = 0
    for k in range(count):
        heavy = pieces[MASS, k] > ATOM_STRIPS * total / most or pieces[TIES, k] > ATOM_WAITING
        if heavy and pieces[END, k] == next_float(pieces[LOW, k], 1) and 2 * atoms + 3 <= most:
            warped[LOW, k], warped[END, k] = -math.inf, math.inf  # Too wide to join anything.
            atoms += 1

    starts = np.empty(count + 1, np.int64)
    limit, too_low, enough = 4 * total / most**2, 1e-24 * total, 1e4 * total
    for attempt in range(100):
        size = _find_starts(pieces[MASS], warped, least, limit, starts)
        if FULL_ENOUGH * most <= size <= most:
            break
        too_low, enough = (too_low, limit) if size <= most else (limit, enough)
        if enough < 1.1 * too_low:
            size = _find_starts(pieces[MASS], warped, least, enough, starts)
            break
        # The count goes as 1 / sqrt(limit). Where that guess keeps failing, bisect.
        limit *= (size / ((1 + FULL_ENOUGH) / 2 * most)) ** 2
        if attempt >= 4 or not too_low < limit < enough:
            limit = math.sqrt(too_low) * math.sqrt(enough)

    starts[size] = count
    strips = np.zeros((3, size))
    for strip in range(size):
        strips[LOW, strip] = pieces[LOW, starts[strip]]
        strips[END, strip] = pieces[END, starts[strip + 1] - 1]
        for k in range(starts[strip], starts[strip + 1]):
            strips[MASS, strip] += pieces[MASS, k]
    return strips


@borrowing
def _find_starts(mass: Floats, warped: Floats, least: float, limit: float, starts: Integers) -> int:
    """Start a strip wherever the last would cost more than `limit`. Return how many there are."""
    starts[0] = 0
    size, held, low = 1, least + mass[0], warped[LOW, 0]
    for k in range(1, len(mass)):
        held += mass[k]
        if held * (warped[END, k] - low) > limit:
            starts[size], held, low = k, least + mass[k], warped[LOW, k]
            size += 1
    return size
