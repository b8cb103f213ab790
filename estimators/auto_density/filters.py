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
from estimators.compiling import compiled

Ends = Literal["reflected", "circular", "spikes"]
"""How an input's bins are smoothed. Spikes are left as they are."""

ORDERS = (4, 8)
"""The r of the filters. A high order suits a smooth density and a low one a kink or a jump."""
CUTOFF_RATIO = 1.18
"""Between one k0 and the next. Closer costs time and gains almost nothing."""
PENALTY = 2.4
"""What a degree of freedom costs. 2 is unbiased; more makes spurious wiggles rarer."""
TEMPERATURE = 2.0
"""Filters are weighted by exp(-risk / this). 0 would pick one, and jump between snapshots."""
LEASH = (0.3, 2.0)
"""The estimate stays within these multiples of a Gaussian kernel's. That keeps it positive near
every row, and stops a high order's ripples from showing where there are none."""
BIAS = 2.3
"""Scales a second pass's squared change up to the squared bias. More widens the bands at kinks."""
CHANCE = 1.35
"""Up to this ratio of the folds' variance to that of independent rows is put down to chance."""
CAUTION = 2.0
"""Beyond that the variance grows by this many times the excess, which is measured only roughly."""


class Smoothed(NamedTuple):
    """Arrays shaped like the bins."""

    mass: Floats
    error: Floats
    """The expected squared error of each mass, over that mass."""
    bandwidth: list[float]
    """For each input, in bins: that of the Gaussian kernel with the same variance."""


class _Family(NamedTuple):
    frequency: Floats
    filters: Floats
    """(filters, bins); `squares` is their square and `freedom` their sums."""
    squares: Floats
    freedom: Floats
    unblur: Floats
    """Undoes binning and linear interpolation, which add a quarter of a bin squared of variance."""


def smooth(folds: Floats, ends: Sequence[Ends], shares: Floats, rows: float) -> Smoothed:
    """Smooth masses shaped (folds, bins of each input...), from a sample of `rows` and mass 1.

    `shares` is each fold's share of that whole sample, of which these bins may hold a part.
    Overwrites `folds`.
    """
    families = [_family(size, end) for size, end in zip(folds.shape[1:], ends, strict=True)]
    total = folds.sum()
    folds = _transform(folds, ends, inverse=False)
    spectrum = folds.sum(axis=0)
    noise = total / rows / spectrum.size  # The variance of a coefficient.
    gain = _average_filter(families, spectrum * spectrum / noise)
    gain2 = gain * gain

    lines = [gain2] if len(ends) == 1 else [gain2[:, 0], gain2[0]]
    bandwidth = [
        0.0 if end == "spikes" else len(line) / (2 * math.sqrt(math.pi) * line.sum())
        for line, end in zip(lines, ends, strict=True)
    ]
    gaussian = _outer([_gaussian(*pair) for pair in zip(families, bandwidth, strict=True)])
    # What a second pass of the filter would take away, T (1 - T), shows where the first is biased.
    unblur = _outer([family.unblur for family in families])
    filtered = np.array([gain * unblur, gaussian, gain - gain2])
    filtered *= spectrum
    sharp, gentle, bias = _transform(filtered, ends, inverse=True)
    gentle = np.maximum(gentle, 0.0)
    mass = np.minimum(np.maximum(sharp, LEASH[0] * gentle), LEASH[1] * gentle)
    mass *= total / mass.sum()

    # A mass has variance mass * (leverage - mass) / rows, as a multinomial count has.
    leverage = _leverage(gain2, ends)
    variance = np.maximum(leverage - mass, 0.0) * (_inflation(folds, gain2, shares, noise) / rows)
    return Smoothed(mass, variance + BIAS * bias * bias / (mass + leverage / rows), bandwidth)


def likelihood(raw: Floats, widths: Floats, rows: float) -> float:
    """How well one reflected input is fitted on these bins: Akaike's criterion, for each row."""
    size, total = len(raw), raw.sum()
    spectrum = _transform(raw.copy(), ["reflected"], inverse=False)
    gain = _average_filter(
        [_family(size, "reflected")], spectrum * spectrum * (rows * size / total)
    )
    freedom = gain.sum()
    mass = _transform(gain * spectrum, ["reflected"], inverse=True)
    mass = np.maximum(mass, LEASH[0] * freedom / size / rows)  # A share of one row's own bump.
    return raw @ np.log(mass / widths) / total - PENALTY / 2 * freedom / (rows * total)


def _average_filter(families: Sequence[_Family], power: Floats) -> Floats:
    """The filters, weighted by their risk. `power` is each coefficient's square over its noise."""
    risk = _apply([family.squares for family in families], power)
    risk -= 2 * _apply([family.filters for family in families], power)
    risk += PENALTY * _outer([family.freedom for family in families])
    votes = np.exp(np.maximum(risk.min() - risk, -100) / TEMPERATURE)
    return _apply([family.filters.T for family in families], votes / votes.sum())


@lru_cache(maxsize=32)
def _family(size: int, ends: Ends) -> _Family:
    """Every filter for `size` bins. Frequencies are in half-cycles over the range."""
    frequency = np.arange(size, dtype=np.float64)
    if ends == "spikes":
        filters = np.ones((1, size))
    else:
        if ends == "circular":
            frequency = 2 * np.minimum(frequency, size - frequency)
        cutoffs = 0.7 * CUTOFF_RATIO ** np.arange(math.log(size) / math.log(CUTOFF_RATIO))
        filters = np.vstack([1 / (1 + (frequency / cutoffs[:, None]) ** r) for r in ORDERS])
    unblur = 1 + (math.pi * frequency / size) ** 2 / 8 * (ends != "spikes")
    return _Family(frequency, filters, filters * filters, filters.sum(axis=1), unblur)


def _apply(matrices: Sequence[Floats], array: Floats) -> Floats:
    """Multiply each axis of the array by its matrix."""
    product = matrices[0] @ array
    return product if len(matrices) == 1 else product @ matrices[1].T


def _outer(vectors: Sequence[Floats]) -> Floats:
    return vectors[0] if len(vectors) == 1 else np.outer(*vectors)


def _gaussian(family: _Family, bandwidth: float) -> Floats:
    """The filter of a Gaussian kernel whose standard deviation is so many bins."""
    scaled = family.frequency * (math.pi * bandwidth / len(family.frequency))
    return np.exp(np.maximum(-0.5 * scaled * scaled, -50))


def _inflation(folds: Floats, gain2: Floats, shares: Floats, noise: float) -> float:
    """How many times more the estimate varies than on independent rows, to judge by the folds."""
    if shares.max() > 0.75:
        return 1.0
    between = _between(folds.reshape(len(shares), -1), gain2.reshape(-1), shares)
    independent = noise * gain2.sum() * (1 - shares @ shares)
    return 1 + CAUTION * max(between / independent - CHANCE, 0.0)


@compiled
def _between(folds: Floats, gain2: Floats, shares: Floats) -> float:
    """The filtered sum of squares of each fold's departure from its share of the whole."""
    total = 0.0
    for k in range(len(gain2)):
        whole = squares = 0.0
        for fold in range(FOLDS):
            whole += folds[fold, k]
        for fold in range(FOLDS):
            squares += (folds[fold, k] - shares[fold] * whole) ** 2
        total += gain2[k] * squares
    return total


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


def _leverage(gain2: Floats, ends: Sequence[Ends]) -> Floats:
    """In each bin, the sum over k of T(k)^2 times basis function k squared.

    It is even, except that it doubles towards a reflecting end: 2 cos^2(k t) = 1 + cos(2 k t).
    """
    for axis, end in enumerate(ends):
        if end != "spikes":
            lines, size = gain2.swapaxes(axis, -1), gain2.shape[axis]
            doubled = np.zeros(lines.shape)
            doubled[..., 0] = lines.sum(axis=-1) / math.sqrt(size)
            if end == "reflected":
                doubled[..., 2::2] = lines[..., 1 : size // 2] / math.sqrt(2 * size)
            gain2 = _transform(doubled, ["reflected"], inverse=True).swapaxes(axis, -1)
    return gain2
