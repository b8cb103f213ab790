"""One input of a density: the bins that are smoothed, and the spikes that are not.

A spike is an atom (one value with a weight of its own) or a stray (a few rows far from the rest).
It is drawn as a narrow triangle. Masses are held for the bins first and the spikes after them.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Booleans, Floats, Integers
from estimators.numerics.compiling import compiled, unnamed
from estimators.numerics.search import locate
from estimators.numerics.vectors import sum_of
from estimators.smoothers.density.bins import FAR, bin_edges, heap_sizes, rebin
from estimators.smoothers.density.filters import Heaping, likelihood
from estimators.smoothers.density.margins import Margin
from estimators.smoothers.density.noise import dispersion
from estimators.smoothers.density.rounding import Intervals, atom_shares, intervals, row_weight
from estimators.smoothers.density.warp import Scale, candidate_scales

SLIGHT = 0.01
"""Up to this share of the weight is too little to set the range: beyond a far gap it is strays, and
as a spike it is left out of the default grid. More keeps edges sharper and makes tails ragged."""
SPIKE_WIDTH = 0.01
"""An atom's half-width, as a share of the range that is smoothed."""
OUTER_ROWS = 6
"""The rows at each end whose spacing says how far past them the data may go."""
TRIAL_BINS = 128
"""Scales are compared on so few bins, to save time."""


class BinnedAxis(NamedTuple):
    """Bins and spikes. Positions are measured from `origin`, so that an offset costs no digits."""

    origin: float
    period: float
    lower: float
    """Where the user's range starts."""
    seam: float
    """Where the bins of a circular input start: between its last strip and its first."""
    edges: Floats
    """(bins + 1,), or empty if there are only spikes."""
    bent: bool
    """Whether the scale on which they are even was fitted to the data."""
    spikes: Floats
    """(3, spikes): each triangle's left foot, tip and right foot. They do not overlap."""
    spiked: Floats
    """The share of each strip that is a spike."""
    intervals: Intervals
    """The rest, which goes into the bins."""
    share: float
    """Of the whole weight, which that rest has."""
    rows: float
    """The size of an independent sample that would be as noisy as that rest."""

    @property
    def bins(self) -> int:
        return max(len(self.edges) - 1, 0)

    def widths(self) -> Floats:
        """For each bin and spike, 1 over the integral of its squared density at mass 1."""
        edges, spikes = self.edges, self.spikes
        return np.concatenate([edges[1:] - edges[:-1], 0.75 * (spikes[2] - spikes[0])])

    def heaping(self) -> Heaping:
        return Heaping(*heap_sizes(self.intervals.heaps, self.intervals.weight, self.edges))

    def basis(self, x: Floats) -> tuple[Integers, Floats]:
        """For each x, the three masses that reach it, and (2, m, 3) factors: the density that each
        gives per unit, and the error. Past the last bin there is error but no density."""
        x = x - self.origin
        if self.period:
            x = self.seam + (x - self.seam) % self.period
        return _basis(x, self.edges, self.spikes, self.period > 0)


def build_axis(strips: Margin, lower: float, upper: float, period: float, bins: int) -> BinnedAxis:
    """Lay out an input that lies within `lower` to `upper`, or is circular."""
    origin = float(strips.low[len(strips.low) // 2])
    strips = Margin(strips.low - origin, strips.high - origin, strips.weight, strips.weight2)
    floor, ceiling = lower - origin, upper - origin
    if period:
        floor = (strips.low[0] + strips.high[-1] - period) / 2
        ceiling = floor + period
    row = row_weight(strips.weight, strips.weight2)
    spiked = atom_shares(strips, row)
    atoms = spiked > 0
    rest = strips.part(1 - spiked) if np.count_nonzero(atoms) else strips
    # Values that are never negative get no density below 0.
    signed = not period and strips.low[0] >= -origin
    limits = max(floor, -origin) if signed else floor, ceiling
    spans = intervals(rest, row, *limits)
    edges, bent, share, rows = np.empty(0), False, float(rest.weight.sum()), 1.0

    if share:
        levelled = _levelled(rest, spans)
        counted = max(share * share / max(float(rest.weight2.sum()), 1e-300), 1.0)
        rows = max(counted / dispersion(levelled), 1.0)
    if share and period:
        edges = np.linspace(floor, ceiling, bins + 1)
    elif share:
        scales = candidate_scales(spans.starts, spans.stops, levelled.weight, max(rows, counted))
        start, stop = _without_strays(unnamed(rest), unnamed(scales[-1]))
        if stop - start < len(rest.low):
            spiked[(strips.low < rest.low[start]) | (strips.low > rest.low[stop - 1])] = 1.0
            spans = intervals(strips.part(1 - spiked), row, *limits)
        ends = _padded(unnamed(spans), share / max(rows, counted), *limits)
        scale = _best_scale(spans, scales, rows / share, ends)
        edges = bin_edges(unnamed(spans), ends, unnamed(scale), bins)
        bent = scale != scales[0]

    drawn = spiked.nonzero()[0]
    low, high = strips.low[drawn], strips.high[drawn]
    spikes = _triangles(low, high, atoms[drawn], edges, origin, (floor, ceiling))
    return BinnedAxis(
        origin, period, lower - origin, floor, edges, bent, spikes, spiked, spans, share, rows
    )


def _levelled(strips: Margin, spans: Intervals) -> Margin:
    """The strips once their heaps have been spread."""
    if not spans.heaps.size:
        return strips
    edges = np.concatenate([spans.starts, spans.stops[-1:]])
    weight = np.maximum(
        rebin(strips.weight.reshape(1, -1, 1), unnamed(spans), edges).reshape(-1), 1e-300
    )
    return Margin(strips.low, strips.high, weight, strips.weight2 * (weight / strips.weight))


def _best_scale(
    spans: Intervals, scales: list[Scale], rows: float, ends: tuple[float, float]
) -> Scale:
    plain = unnamed(spans)

    def fit_on(scale: Scale) -> float:
        edges = bin_edges(plain, ends, unnamed(scale), TRIAL_BINS)
        raw = rebin(spans.weight.reshape(1, -1, 1), plain, edges).reshape(-1)
        heaping = Heaping(*heap_sizes(spans.heaps, spans.weight, edges))
        return likelihood(raw, edges[1:] - edges[:-1], rows, heaping)

    return max(scales, key=fit_on) if len(scales) > 1 else scales[0]


@compiled
def _without_strays(strips: Margin, scale: Scale) -> tuple[int, int]:
    """The first strip that is no stray, and the first after it that is one."""
    (low, high, weight, _), (centre, knee, bulk) = strips, scale
    count, total = len(low), sum_of(weight)
    start, stop, below = 0, count, 0.0
    for k in range(1, count):
        below += weight[k - 1]
        if min(below, total - below) <= SLIGHT * total:
            gap = math.asinh((low[k] - centre) / knee) - math.asinh((high[k - 1] - centre) / knee)
            if gap > FAR * bulk and below < total / 2:
                start = k
            elif gap > FAR * bulk:
                stop = k
                break
    return (start, stop) if high[stop - 1] > low[start] else (0, count)


@compiled
def _padded(spans: Intervals, row: float, floor: float, ceiling: float) -> tuple[float, float]:
    """The ends of the range: past the outermost rows by about the spacing of the rows there.

    Where that is wider than in the middle, the data thins out in a tail, and they go further.
    """
    starts, stops, weight, _ = spans
    count, total = len(weight), sum_of(weight)
    below, middle = 0.0, 0.0
    for k in range(count):
        inside = min(below + weight[k], 0.75 * total) - max(below, 0.25 * total)
        middle += (stops[k] - starts[k]) * max(inside, 0.0) / weight[k]
        below += weight[k]
    usual, margins = middle * 2 * row / total, np.empty(2)
    for side in range(2):
        k, held = (count - 1) * side, 0.0
        while True:
            held += weight[k]
            if held >= OUTER_ROWS * row or k == (count - 1) * (1 - side):
                break
            k += 1 - 2 * side
        spacing = (stops[-1] - starts[k] if side else stops[k] - starts[0]) * min(row / held, 1.0)
        thinning = min(max(1.0, spacing / usual), OUTER_ROWS / 2) if usual > 0 else 1.0
        margins[side] = spacing * thinning
    return max(starts[0] - margins[0], floor), min(stops[-1] + margins[1], ceiling)


@compiled
def _triangles(
    low: Floats, high: Floats, atoms: Booleans, edges: Floats, origin: float, limits: tuple
) -> Floats:
    count, bins, (floor, ceiling) = len(low), len(edges) - 1, limits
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
            # A stray says little of where the next will be: it reaches halfway back to the rest.
            half = max(half, max(edges[0] - tip, tip - edges[-1]) / 2)
        half = max(half, high[k] - tip, 1e-14 * max(abs(tip), abs(origin)), 1e-150)
        if k:
            half = min(half, (tip - spikes[1, k - 1]) / 2)
        if k < count - 1:
            half = min(half, (spikes[1, k + 1] - tip) / 2)
        spikes[0, k], spikes[2, k] = max(tip - half, floor), min(tip + half, ceiling)
    return spikes


@compiled
def _basis(x: Floats, edges: Floats, spikes: Floats, circular: bool) -> tuple[Integers, Floats]:
    bins = max(len(edges) - 1, 0)
    index, factors = np.zeros((len(x), 3), np.int64), np.zeros((2, len(x), 3))
    density, error = factors[0], factors[1]
    found = np.empty(len(x), np.int64)
    locate(edges[:bins], x, found)
    for point in range(len(x) if bins else 0):
        k = found[point]
        width = edges[k + 1] - edges[k]
        if not width > 1e-300:
            continue
        beyond = max(edges[0] - x[point], x[point] - edges[-1])
        if beyond > 0:
            index[point, 0], error[point, 0] = k, math.exp(-beyond / (bins * width)) / width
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
        error[point, 0], error[point, 1] = density[point, 0], density[point, 1]

    locate(spikes[0], x, found)
    for point in range(len(x) if spikes.shape[1] else 0):
        k = found[point]
        left, tip, right = spikes[0, k], spikes[1, k], spikes[2, k]
        if left <= x[point] <= right and right - left > 1e-300:
            foot = left if x[point] < tip else right
            height = 1.0 if x[point] == tip else (x[point] - foot) / (tip - foot)
            index[point, 2], density[point, 2] = bins + k, 2 * height / (right - left)
            error[point, 2] = density[point, 2]
    return index, factors
