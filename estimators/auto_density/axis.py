"""One input of a density: the bins that are smoothed, and the spikes that are not.

A spike is an atom (one value with a weight of its own) or a stray (a few rows far from the rest).
It is drawn as a narrow triangle. Masses are held for the bins first and the spikes after them.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimators.arrays import Floats
from estimators.auto_density.bins import Ranges, bin_edges, rebin, widen
from estimators.auto_density.filters import likelihood
from estimators.auto_density.margins import Strips
from estimators.auto_density.warp import Scale, candidate_scales
from estimators.cells.search import locate
from estimators.compiling import compiled

ATOM_ROWS = 8
ATOM_RATIO = 5.0
"""An atom is one value of ATOM_ROWS rows or more, this many times as heavy as all but one of its
six neighbours. Lower would take the peak of a rounded density for an atom."""
DISCRETE_VALUES = 15
DISCRETE_TIES = 4
"""So few values, each seen so often on average, are all atoms. More are read as rounding."""
STRAY_SHARE = 0.01
STRAY_GAP = 0.5
"""Strays are at most STRAY_SHARE of the weight, beyond a gap of STRAY_GAP times the bulk."""
SPIKE_WIDTH = 0.01
"""A spike's half-width, as a share of the range that is smoothed."""
STRAY_WIDTH = 0.5
"""A stray says little of where the next will be: its half-width is this share of its distance."""
TRIAL_BINS = 128
"""Scales are compared on a quarter of the bins, to save time, but on no fewer than this."""
SIGNED_ROWS = 20
"""From this many rows, a density with no negative value is not padded to below 0."""


class Axis(NamedTuple):
    """Bins and spikes. Positions are measured from `origin`, so that an offset costs no digits."""

    origin: float
    period: float
    lower: float
    """Where the user's range starts."""
    seam: float
    """Where the bins of a circular input start: between its last strip and its first."""
    edges: Floats
    """(bins + 1,), or empty if there are only spikes."""
    spikes: Floats
    """(3, spikes): each triangle's left foot, tip and right foot. They do not overlap."""
    spiked: NDArray[np.bool_]
    """Which strips are spikes."""
    ranges: Ranges
    """The other strips, which go into the bins."""

    @property
    def bins(self) -> int:
        return max(len(self.edges) - 1, 0)

    def widths(self) -> Floats:
        """For each bin and spike, 1 over the integral of its squared density at mass 1."""
        edges, spikes = self.edges, self.spikes
        return np.concatenate([edges[1:] - edges[:-1], 0.75 * (spikes[2] - spikes[0])])

    def basis(self, x: Floats) -> tuple[NDArray[np.int64], Floats]:
        """For each x, the three masses that reach it, and the density that each gives per unit."""
        x = x - self.origin
        if self.period:
            x = self.seam + (x - self.seam) % self.period
        return _basis(x, self.edges, self.spikes, self.period > 0)


def build_axis(
    strips: Strips, rows: float, lower: float, upper: float, period: float, bins: int
) -> Axis:
    """Lay out an input of so many effective `rows`, within `lower` to `upper` or circular."""
    origin = float(strips.low[len(strips.low) // 2])
    low, high = strips.low - origin, strips.high - origin
    floor, ceiling = lower - origin, upper - origin
    if period:
        floor = (low[0] + high[-1] - period) / 2
        ceiling = floor + period
    atoms = _find_atoms(low, high, strips.weight, rows)
    smooth = (~atoms).nonzero()[0]
    starts, stops = widen(low[smooth], high[smooth], floor, ceiling)
    ranges = Ranges(starts, stops, strips.weight[smooth])

    if not len(smooth):
        edges = np.empty(0)
    elif period:
        edges = np.linspace(floor, ceiling, bins + 1)
    else:
        signed = rows >= SIGNED_ROWS and strips.low[smooth[0]] >= 0
        limits = max(floor, -origin) if signed else floor, ceiling
        scales = candidate_scales(*ranges, rows)
        start, stop = _without_strays(low[smooth], high[smooth], ranges.weight, *scales[-1])
        smooth = smooth[start:stop]
        starts, stops = widen(low[smooth], high[smooth], *limits)
        ranges = Ranges(starts, stops, strips.weight[smooth])
        edges = _best_edges(ranges, scales, rows, limits, bins)

    spiked = np.ones(len(low), np.bool_)
    spiked[smooth] = False
    spikes = _triangles(low[spiked], high[spiked], atoms[spiked], edges, origin, floor, ceiling)
    return Axis(origin, period, lower - origin, floor, edges, spikes, spiked, ranges)


def _best_edges(
    ranges: Ranges, scales: list[Scale], rows: float, limits: tuple[float, float], bins: int
) -> Floats:
    """The edges of the bins, on the scale that fits best."""
    ends = _padded(*ranges, 1 / rows, *limits)

    def fit_on(scale: Scale) -> float:
        edges = bin_edges(ranges.starts, ranges.stops, *ends, *scale, max(bins // 4, TRIAL_BINS))
        raw = rebin(ranges.weight.reshape(1, -1, 1), *ranges, edges).reshape(-1)
        return likelihood(raw, edges[1:] - edges[:-1], rows)

    scale = max(scales, key=fit_on) if len(scales) > 1 else scales[0]
    return bin_edges(ranges.starts, ranges.stops, *ends, *scale, bins)


@compiled
def _find_atoms(low: Floats, high: Floats, weight: Floats, rows: float) -> NDArray[np.bool_]:
    count, total, singles = len(low), 0.0, 0
    for k in range(count):
        total += weight[k]
        singles += low[k] == high[k]
    tied = count <= DISCRETE_VALUES and rows >= DISCRETE_TIES * count
    atoms = np.zeros(count, np.bool_)
    for k in range(count):
        if low[k] == high[k] and weight[k] * rows >= ATOM_ROWS * total:
            rivals = 0
            for other in range(max(k - 3, 0), min(k + 4, count)):
                rivals += other != k and ATOM_RATIO * weight[other] > weight[k]
            atoms[k] = rivals <= 1
    rest = 0
    for k in range(count):
        rest += not atoms[k]
    for k in range(count):
        atoms[k] |= (tied and singles == count) or (rest == 1 and low[k] == high[k])
    return atoms


@compiled
def _without_strays(
    low: Floats, high: Floats, weight: Floats, centre: float, knee: float, bulk: float
) -> tuple[int, int]:
    """The first strip that is no stray, and the first after it that is one."""
    count, total = len(low), 0.0
    for k in range(count):
        total += weight[k]
    start, stop, below = 0, count, 0.0
    for k in range(1, count):
        below += weight[k - 1]
        if min(below, total - below) <= STRAY_SHARE * total:
            gap = math.asinh((low[k] - centre) / knee) - math.asinh((high[k - 1] - centre) / knee)
            if gap > STRAY_GAP * bulk and below < total / 2:
                start = k
            elif gap > STRAY_GAP * bulk:
                stop = k
                break
    return (start, stop) if high[stop - 1] > low[start] else (0, count)


@compiled
def _padded(
    starts: Floats, stops: Floats, weight: Floats, row: float, floor: float, ceiling: float
) -> tuple[float, float]:
    """The ends of the range: past the outermost rows by about the spacing of the rows there."""
    k, held = 0, weight[0]
    while held < 3 * row and k < len(weight) - 1:
        k += 1
        held += weight[k]
    first = starts[0] - (stops[k] - starts[0]) * min(row / held, 1.0)
    k, held = len(weight) - 1, weight[-1]
    while held < 3 * row and k > 0:
        k -= 1
        held += weight[k]
    last = stops[-1] + (stops[-1] - starts[k]) * min(row / held, 1.0)
    return max(first, floor), min(last, ceiling)


@compiled
def _triangles(
    low: Floats,
    high: Floats,
    atoms: NDArray[np.bool_],
    edges: Floats,
    origin: float,
    floor: float,
    ceiling: float,
) -> Floats:
    count, bins = len(low), len(edges) - 1
    spikes = np.empty((3, count))
    for k in range(count):
        spikes[1, k] = (low[k] + high[k]) / 2
    near = np.empty(count, np.int64)
    locate(edges[:bins], spikes[1], near)
    for k in range(count):
        tip, place = spikes[1, k], near[k]
        if bins > 0:
            half = SPIKE_WIDTH * min(bins * (edges[place + 1] - edges[place]), edges[-1] - edges[0])
        elif count > 1:
            half = SPIKE_WIDTH * (high[-1] - low[0])
        else:
            half = min(SPIKE_WIDTH * abs(origin), 0.5) if origin else SPIKE_WIDTH
        if not atoms[k]:
            half = max(half, STRAY_WIDTH * max(edges[0] - tip, tip - edges[-1]))
        half = max(half, high[k] - tip, 1e-14 * max(abs(tip), abs(origin)), 1e-150)
        if k:
            half = min(half, (tip - spikes[1, k - 1]) / 2)
        if k < count - 1:
            half = min(half, (spikes[1, k + 1] - tip) / 2)
        spikes[0, k], spikes[2, k] = max(tip - half, floor), min(tip + half, ceiling)
    return spikes


@compiled
def _basis(
    x: Floats, edges: Floats, spikes: Floats, circular: bool
) -> tuple[NDArray[np.int64], Floats]:
    bins = max(len(edges) - 1, 0)
    index, density = np.zeros((len(x), 3), np.int64), np.zeros((len(x), 3))
    found = np.empty(len(x), np.int64)
    locate(edges[:bins], x, found)
    for point in range(len(x) if bins else 0):
        k = found[point]
        width = edges[k + 1] - edges[k]
        if not (edges[0] <= x[point] <= edges[-1] and width > 1e-300):
            continue
        # Masses are interpolated in u, which is 0 to 1 across a bin. It bends with the bins' widths
        # so that the density has no steps, and the total stays exactly 1.
        t = (x[point] - edges[k]) / width
        before, after = max(k - 1, 0), min(k + 1, bins - 1)
        growth = (edges[after + 1] - edges[after]) - (edges[before + 1] - edges[before])
        bend = min(max(growth / width / (2 * (after - before)), -0.5), 0.5)
        u, stretch = t + bend * t * (1 - t), (1 + bend * (1 - 2 * t)) / width
        other = after if u > 0.5 else before
        if circular:
            other = (k + (1 if u > 0.5 else -1)) % bins
        index[point, 0], density[point, 0] = k, (1 - abs(u - 0.5)) * stretch
        index[point, 1], density[point, 1] = other, abs(u - 0.5) * stretch

    locate(spikes[0], x, found)
    for point in range(len(x) if spikes.shape[1] else 0):
        k = found[point]
        left, tip, right = spikes[0, k], spikes[1, k], spikes[2, k]
        if left <= x[point] <= right and right - left > 1e-300:
            foot = left if x[point] < tip else right
            height = 1.0 if x[point] == tip else (x[point] - foot) / (tip - foot)
            index[point, 2], density[point, 2] = bins + k, 2 * height / (right - left)
    return index, density
