"""Smoothing binned weights, with the width and the order of the kernel chosen from the data.

The weights are expanded in cosines, which reflects them at both ends, or for a circular input in
sines and cosines. A kernel is then a filter T(k) = 1 / (1 + (k / k0)^r) on the coefficients, whose
squared error can be estimated without bias. The filters are averaged, with most weight on the best.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.cells import FOLDS
from estimators.numerics.compiling import compiled
from estimators.smoothers.density.errors import relative_errors, serial_inflation

Ends = Literal["reflected", "circular", "spikes"]
"""How an input's bins are smoothed. Spikes are left as they are."""

ORDERS = (4, 6)
"""The r of the filters. A high order suits a smooth density and a low one a kink or a jump."""
LEAST_CUTOFF = 2.0
"""The smoothest filter keeps half of one hill or valley. A smoother one would draw a few dozen rows
as a flat line, in a band that allows for nothing else."""
CUTOFF_RATIO = 1.2
"""Between one k0 and the next. Closer costs time and gains almost nothing."""
PENALTY = 2.4
"""What a degree of freedom costs. 2 is unbiased; more makes spurious wiggles rarer."""
LEASH = (0.3, 2.0)
"""The estimate stays within these multiples of a Gaussian kernel's. That keeps it positive near
every row, and stops a high order's ripples from showing where there are none."""


class Heaping(NamedTuple):
    """One input's heaps. They blur it, and where in a step their weight belongs is unknown."""

    share: float = 0.0
    squares: float = 0.0
    """The sum of their squared masses."""
    step: float = 0.0
    """In bins."""


class Smoothed(NamedTuple):
    """Arrays shaped like the bins."""

    mass: Floats
    error: Floats
    """The expected squared error of each mass, over that mass."""
    bandwidth: list[float]
    """For each input, in bins: that of the Gaussian kernel with the same variance."""
    freedom: float
    detail: float
    """The degrees of freedom, over those of the smoothest filter."""


class _Family(NamedTuple):
    """Every filter for some number of bins."""

    angles2: Floats
    """Each coefficient's frequency, in radians for each bin, squared."""
    filters: Floats
    """(filters, bins)."""
    losses: Floats
    """T^2 - 2 T: a filter's risk is the sum of this times the power, and its cost."""
    costs: Floats
    unblur: Floats
    """Undoes binning and linear interpolation, which add a quarter of a bin squared of variance."""


def smooth(
    folds: Floats, ends: Sequence[Ends], shares: Floats, rows: float, heaping: Sequence[Heaping]
) -> Smoothed:
    """Smooth masses shaped (folds, bins of each input...), from a sample of `rows` and mass 1.

    `shares` is each fold's share of that whole sample, of which these bins may hold a part.
    Overwrites `folds`.
    """
    families = [_family(size, end) for size, end in zip(folds.shape[1:], ends, strict=True)]
    total = float(folds.sum())
    folds = _transform(folds, ends, inverse=False)
    spectrum = folds.sum(axis=0)
    sampling = total / rows / spectrum.size  # The variance of a coefficient.
    noise, unblur = _with_heaps(families, heaping, sampling)
    gain = _average_filter(families, spectrum * spectrum / noise)

    lines = [gain] if len(ends) == 1 else [gain[:, 0], gain[0]]
    bandwidth = [
        0.0 if end == "spikes" else len(line) / (2 * math.sqrt(math.pi) * float(line @ line))
        for line, end in zip(lines, ends, strict=True)
    ]
    gaussian = _outer([_gaussian(*pair) for pair in zip(families, bandwidth, strict=True)])
    # What a second pass of the filter would take away, T (1 - T), shows where the first is biased.
    filtered = np.array([gain * unblur, gaussian, gain * (1 - gain)])
    filtered *= spectrum
    sharp, gentle, change = _transform(filtered, ends, inverse=True).reshape(3, len(gain), -1)
    mass = _leashed(sharp, gentle, total)

    inflation = serial_inflation(folds.reshape(FOLDS, -1), gain.reshape(-1), shares, sampling)
    if any(heaps.share for heaps in heaping):
        inflation += np.vdot(gain, gain * noise) / (sampling * np.vdot(gain, gain)) - 1
    two = len(ends) == 2
    widths = bandwidth[0], bandwidth[-1] if two else 0.0
    reflects = ends[0] == "reflected", two and ends[-1] == "reflected"
    error = relative_errors(mass, change, gain.reshape(-1), (widths, reflects), rows, inflation)
    freedom = float(gain.sum())
    detail = freedom / math.prod(family.costs[0] / PENALTY for family in families)
    return Smoothed(mass.reshape(gain.shape), error.reshape(gain.shape), bandwidth, freedom, detail)


@compiled
def _leashed(sharp: Floats, gentle: Floats, total: float) -> Floats:
    mass, found = np.empty(sharp.shape), 0.0
    for i in range(sharp.shape[0]):
        for j in range(sharp.shape[1]):
            level = max(gentle[i, j], 0.0)
            mass[i, j] = min(max(sharp[i, j], LEASH[0] * level), LEASH[1] * level)
            found += mass[i, j]
    for i in range(sharp.shape[0]):
        for j in range(sharp.shape[1]):
            mass[i, j] *= total / found
    return mass


def likelihood(raw: Floats, widths: Floats, rows: float, heaping: Heaping) -> float:
    """How well one reflected input is fitted on these bins: Akaike's criterion, for each row."""
    size, total = len(raw), raw.sum()
    families, cosines = [_family(size, "reflected")], _cosines(size)
    spectrum = raw @ cosines
    noise, _ = _with_heaps(families, [heaping], total / rows / size)
    gain = _average_filter(families, spectrum * spectrum / noise)
    freedom = gain.sum()
    least = LEASH[0] * freedom / size / rows  # A share of one row's own bump.
    mass = np.maximum(cosines @ (gain * spectrum), least)
    return raw @ np.log(mass / widths) / total - PENALTY / 2 * freedom / (rows * total)


def _with_heaps(
    families: Sequence[_Family], heaping: Sequence[Heaping], sampling: float
) -> tuple[Floats | float, Floats]:
    """The variance of each coefficient, and the filter that undoes the blur of bins and heaps.

    Spreading a heap changes its wave of frequency f by (f step)^2 / 12, and a short wave wholly.
    Rounding and the triangle together add a quarter of a step squared of variance.
    """
    noise: Floats | float = sampling
    unblur = [family.unblur for family in families]
    for number, (share, squares, step) in enumerate(heaping):
        if share:
            change = families[number].angles2 * (step * step / 12)
            known = 1 / (1 + change * change)
            added = (1 - known) * (squares / math.prod(map(len, unblur)))
            noise = noise + (added[:, None] if number < len(families) - 1 else added)
            unblur[number] = unblur[number] + change * known * (1.5 * share)
    return noise, _outer(unblur)


def _average_filter(families: Sequence[_Family], power: Floats) -> Floats:
    """The filters, averaged with Akaike's weights. `power` is coefficients squared over noise."""
    if len(families) == 1:
        risk = families[0].losses @ power + families[0].costs
    else:
        first, second = families
        risk = (first.filters**2) @ power @ (second.filters**2).T
        risk += first.filters @ (PENALTY - 2 * power) @ second.filters.T
    votes = np.exp(np.maximum(risk.min() - risk, -100) / 2)
    gain = families[0].filters.T @ (votes / votes.sum())
    return gain if len(families) == 1 else gain @ families[1].filters


@lru_cache(maxsize=32)
def _family(size: int, ends: Ends) -> _Family:
    frequency = np.arange(size, dtype=np.float64)  # In half-cycles over the range.
    if ends == "spikes":
        frequency, filters = np.zeros(size), np.ones((1, size))
    else:
        if ends == "circular":
            frequency = 2 * np.minimum(frequency, size - frequency)
        steps = np.arange(math.log(size / LEAST_CUTOFF, CUTOFF_RATIO))
        cutoffs = LEAST_CUTOFF * CUTOFF_RATIO**steps
        filters = np.vstack([1 / (1 + (frequency / cutoffs[:, None]) ** r) for r in ORDERS])
    angles2 = (math.pi * frequency / size) ** 2
    losses, costs = filters * (filters - 2), PENALTY * filters.sum(axis=1)
    return _Family(angles2, filters, losses, costs, 1 + angles2 / 8)


@lru_cache(maxsize=1)
def _cosines(size: int) -> Floats:
    """The transform as a matrix, which is quicker for a few bins."""
    return _transform(np.eye(size), ["reflected"], inverse=False)


def _outer(vectors: Sequence[Floats]) -> Floats:
    return vectors[0] if len(vectors) == 1 else np.outer(*vectors)


def _gaussian(family: _Family, bandwidth: float) -> Floats:
    """The filter of a Gaussian kernel whose standard deviation is so many bins."""
    return np.exp(np.maximum(family.angles2 * (-0.5 * bandwidth * bandwidth), -50))


def _transform(array: Floats, ends: Sequence[Ends], inverse: bool) -> Floats:
    """The last axes to or from orthonormal coefficients. Hartley's transform is its own inverse.

    May overwrite `array`.
    """
    import scipy.fftpack

    for axis, end in enumerate(ends, -len(ends)):
        if end == "reflected":
            array = scipy.fftpack.dct(
                array, 3 if inverse else 2, axis=axis, norm="ortho", overwrite_x=True
            )
        elif end == "circular":
            waves = np.fft.fft(array, axis=axis, norm="ortho")
            array = waves.real - waves.imag
    return array
