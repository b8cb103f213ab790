"""Choosing the strips of one input afresh, from the old strips and the rows that waited.

Everything here is a weighted range [LOW, END), with its weight where strips keep their ROOM.
Overlapping ranges are cut into disjoint pieces, and neighbouring pieces are grouped into strips of
about equal cost. Cost is weight times width, so the number of strips in a region follows the square
root of the density: between equal widths, which starve a peak, and equal counts, which starve tails.
"""

import math

import numpy as np
from numba import njit

from estimators.arrays import Floats
from estimators.cells.deposit import locate
from estimators.cells.layout import END, LOW, ROOM

MASS = ROOM

CROWDED = 3.0
"""A strip is cut once it costs this many times the typical one. Cutting blurs the rows already in
it, so lower blurs more often, and higher leaves a coarse start in place for longer."""
ATOM_STRIPS = 4.0
"""A single value keeps a strip to itself if it outweighs this many average strips..."""
ATOM_WAITING = 1 / 16
"""...or makes up this share of the waiting rows, which is how a new atom shows."""
LEAST_WEIGHT = 1 / 64
"""Added to each strip's weight, in average strips. It keeps light strips from bridging a gap or
reaching a far outlier; more spends more strips on the tails."""
GROWTH = 2.0
"""A strip has room for this many times its weight, plus one average strip."""
FULL_ENOUGH = 0.92
"""The search for a cost limit stops once this share of the strips allowed is used."""


def choose_strips(ranges: Floats, most: int) -> Floats:
    """At most `most` strips that cover the weighted ranges, with their weights."""
    return _group(_cut(ranges, np.sort(ranges[:MASS], axis=None)), most)


@njit(cache=True, error_model="numpy", inline="always")
def next_float(value: float, direction: int) -> float:
    """The float just above (direction 1) or below (-1) a finite value."""
    if value == 0.0:
        return direction * 5e-324
    bits = np.float64(value).view(np.int64) + (direction if value > 0 else -direction)
    return np.int64(bits).view(np.float64) + 0.0


@njit(cache=True, error_model="numpy")
def give_room(strips: Floats) -> None:
    """Replace each strip's weight by its room. A single value can never be too crowded."""
    average = 0.0
    for k in range(strips.shape[1]):
        average += strips[MASS, k] / strips.shape[1]
    for k in range(strips.shape[1]):
        single = strips[END, k] == next_float(strips[LOW, k], 1)
        strips[ROOM, k] = math.inf if single else GROWTH * strips[MASS, k] + average


@njit(cache=True, error_model="numpy")
def with_rows(strips: Floats, values: Floats, weights: Floats, most: int) -> Floats:
    """The weighted strips and the rows as one list of ranges.

    A row inside a strip only adds to its weight, unless the strip is crowded. Then the row stays a
    range of its own, and so marks a place where the strip may be cut.
    """
    count = strips.shape[1]
    ranges = np.empty((3, count + len(values)))
    for k in range(count):
        for field in range(3):
            ranges[field, k] = strips[field, k]
    found = np.zeros(len(values), np.uint64)
    crowded = np.zeros(count, np.bool_)
    if count:
        locate(strips[LOW], values, found)
        warped = _warp(strips, most)
        typical, wide = 0.0, max(most, count)
        for k in range(count):
            typical += math.sqrt(strips[MASS, k] * (warped[END, k] - warped[LOW, k]))
            wide -= strips[END, k] == next_float(strips[LOW, k], 1)
        limit = CROWDED * (typical / max(wide, 1)) ** 2
        for k in range(count):
            crowded[k] = strips[MASS, k] * (warped[END, k] - warped[LOW, k]) > limit

    size = count
    for row in range(len(values)):
        k, value = np.int64(found[row]), values[row]
        if count and strips[LOW, k] <= value < strips[END, k] and not crowded[k]:
            ranges[MASS, k] += weights[row]
        else:
            ranges[LOW, size], ranges[END, size] = value, next_float(value, 1)
            ranges[MASS, size] = weights[row]
            size += 1
    return _first(ranges, size)


@njit(cache=True, error_model="numpy")
def _first(ranges: Floats, size: int) -> Floats:
    first = np.empty((3, size))
    for field in range(3):
        for k in range(size):
            first[field, k] = ranges[field, k]
    return first


@njit(cache=True, error_model="numpy")
def _cut(ranges: Floats, cuts: Floats) -> Floats:
    """Disjoint pieces between the sorted cuts. A fourth row counts the ranges over each piece."""
    found = np.empty(ranges.shape[1], np.uint64)
    locate(cuts, ranges[LOW], found)
    mass, ties = np.zeros(len(cuts)), np.zeros(len(cuts))
    for source in range(ranges.shape[1]):
        k, width = np.int64(found[source]), ranges[END, source] - ranges[LOW, source]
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
            pieces[MASS, size], pieces[3, size] = mass[k], ties[k]
            size += 1
    return pieces


@njit(cache=True, error_model="numpy")
def _warp(pieces: Floats, most: int) -> Floats:
    """The pieces' ends on a scale that is linear over the bulk and logarithmic beyond it."""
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

    one = np.float64(1.0).view(np.int64)
    warped = np.empty((2, count))
    for field in range(2):
        for k in range(count):
            distance = (pieces[field, k] - centre) * scale
            # A positive float's bits, read as an integer, are its log2 made piecewise linear.
            log2 = (np.float64(1 + abs(distance)).view(np.int64) - one) * 2.0**-52
            warped[field, k] = math.copysign(log2, distance)
    return warped


@njit(cache=True, error_model="numpy")
def _group(pieces: Floats, most: int) -> Floats:
    """Join neighbouring pieces, up to the lowest cost limit found that leaves `most` or fewer."""
    count = pieces.shape[1]
    if count <= most:
        return _first(pieces, count)
    warped = _warp(pieces, most)
    total = 0.0
    for k in range(count):
        total += pieces[MASS, k]
    least = LEAST_WEIGHT * total / most
    atoms = 0
    for k in range(count):
        heavy = pieces[MASS, k] > ATOM_STRIPS * total / most or pieces[3, k] > ATOM_WAITING
        if heavy and pieces[END, k] == next_float(pieces[LOW, k], 1) and 2 * atoms + 3 <= most:
            warped[LOW, k], warped[END, k] = -math.inf, math.inf  # Too wide to join anything.
            atoms += 1

    starts = np.empty(count + 1, np.int64)
    limit, too_low, enough = 4 * total / most**2, 0.0, math.inf
    for attempt in range(200):
        size, mass, low = 1, least + pieces[MASS, 0], warped[LOW, 0]
        starts[0] = 0
        for k in range(1, count):
            mass += pieces[MASS, k]
            if mass * (warped[END, k] - low) > limit:
                starts[size], mass, low = k, least + pieces[MASS, k], warped[LOW, k]
                size += 1
        if size <= most and (size >= FULL_ENOUGH * most or limit < 1.1 * too_low or attempt > 30):
            break
        if size <= most:
            enough = limit
        else:
            too_low = limit
        # The count goes as 1 / sqrt(limit). Bisect where that guess leaves the bracket.
        limit *= (size / (0.96 * most)) ** (2 + attempt)
        if not too_low < limit < enough or attempt >= 30:
            limit = max(4 * too_low, 1e-300) if enough == math.inf else enough
            if 1.1 * too_low < enough < math.inf and attempt < 30:
                limit = math.sqrt(too_low) * math.sqrt(enough) if too_low else enough / 4

    starts[size] = count
    strips = np.zeros((3, size))
    for strip in range(size):
        strips[LOW, strip] = pieces[LOW, starts[strip]]
        strips[END, strip] = pieces[END, starts[strip + 1] - 1]
        for k in range(starts[strip], starts[strip + 1]):
            strips[MASS, strip] += pieces[MASS, k]
    return strips
