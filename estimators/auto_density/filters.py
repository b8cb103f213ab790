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

Ends = Literal["reflected", "circular", "spikes"]
"""How an input's bins are smoothed. Spikes are left as they are."""

ORDERS = (4, 8)
"""The r of the filters. A high order suits a smooth density and a low one a kink or a jump."""
CUTOFF_RATIO = 1.18
"""Between one k0 and the next. Closer costs time and gains almost nothing."""
PENALTY = 2.4
"""What a degree of freedom costs. 2 is unbiased; more makes spurious wiggles rarer."""
TEMPERATURE = 2.0
"""Filters are weighted by exp(-risk / this). 0 would pick one, and jump from snapshot to snapshot."""
LEASH = (0.3, 2.0)
"""The estimate stays within these multiples of a Gaussian kernel's. That keeps it positive near
every row, and stops a high order's ripples from showing where there are none."""
CAUTION = 1.3
"""Serial correlation is measured roughly, so this many times its excess variance is allowed for."""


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


def smooth(folds: Floats, ends: Sequence[Ends], shares: Floats, rows: float) -> Smoothed:
    """Smooth masses shaped (bins of each input..., folds), from a sample of `rows` and mass 1.

    `shares` is each fold's share of that whole sample, of which these bins may hold a part.
    """
    families = [_family(size, end) for size, end in zip(folds.shape, ends, strict=False)]
    for axis, end in enumerate(ends):
        folds = _transform(folds, axis, end, inverse=False)
    spectrum = folds @ np.ones(len(shares))
    total = math.prod(len(f.frequency) ** 0.5 for f, e in zip(families, ends) if e != "spikes")
    total *= spectrum[tuple(slice(None) if end == "spikes" else 0 for end in ends)].sum()
    noise = total / rows / spectrum.size

    power = spectrum * spectrum / noise
    risk = _apply([family.squares for family in families], power)
    risk -= 2 * _apply([family.filters for family in families], power)
    risk += PENALTY * _outer([family.freedom for family in families])
    votes = np.exp(np.maximum(risk.min() - risk, -100) / TEMPERATURE)
    gain = _apply([family.filters.T for family in families], votes / votes.sum())

    gain2 = gain * gain
    bandwidth, gaussians = [], []
    for axis, family in enumerate(families):
        line = gain2 if gain2.ndim == 1 else gain2[0] if axis else gain2[:, 0]
        width = 0.0 if ends[axis] == "spikes" else len(line) / (2 * math.sqrt(math.pi) * line.sum())
        bandwidth.append(width)
        gaussians.append(
            np.exp(np.maximum(-0.5 * (family.frequency * (math.pi * width / len(line))) ** 2, -50))
        )

    estimates = np.array([gain * spectrum, _outer(gaussians) * spectrum])
    error = gain
    for axis, end in enumerate(ends):
        estimates = _transform(estimates, axis + 1, end, inverse=True)
        error = _pointwise(error, axis, end)
    gentle = np.maximum(estimates[1], 0.0)
    mass = np.minimum(np.maximum(estimates[0], LEASH[0] * gentle), LEASH[1] * gentle)
    mass *= total / mass.sum()

    independent = noise * gain2.sum() * (1 - shares @ shares)
    inflation = 1.0
    if shares.max() < 0.75:
        between = np.square(folds - spectrum[..., None] * shares).reshape(-1, len(shares))
        inflation += CAUTION * max((gain2.reshape(-1) @ between).sum() / independent - 1, 0.0)
    return Smoothed(mass, np.maximum(error, 0.0) * (inflation / rows), bandwidth)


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
    return _Family(frequency, filters, filters * filters, filters.sum(axis=1))


def _apply(matrices: Sequence[Floats], array: Floats) -> Floats:
    """Multiply each axis of the array by its matrix."""
    product = matrices[0] @ array
    return product if len(matrices) == 1 else product @ matrices[1].T


def _outer(vectors: Sequence[Floats]) -> Floats:
    return vectors[0] if len(vectors) == 1 else np.outer(*vectors)


def _transform(array: Floats, axis: int, ends: Ends, inverse: bool) -> Floats:
    """To or from orthonormal coefficients. Hartley's transform is its own inverse."""
    from scipy import fftpack

    if ends == "reflected":
        return fftpack.dct(array, 3 if inverse else 2, axis=axis, norm="ortho")
    if ends == "circular":
        waves = np.fft.fft(array, axis=axis, norm="ortho")
        return waves.real - waves.imag
    return array


def _pointwise(gain: Floats, axis: int, ends: Ends) -> Floats:
    """The sum over k of T(k) times the square of basis function k, in each bin.

    With T^2 this would be the variance. T adds the squared bias to be expected if T is the best
    filter, as in Wahba's intervals for splines. It doubles towards a reflecting end.
    """
    if ends == "spikes":
        return gain
    size = gain.shape[axis]
    lines = gain.swapaxes(0, axis)
    doubled = np.zeros(lines.shape)  # 2 cos^2(k t) = 1 + cos(2 k t)
    doubled[0] = lines.sum(axis=0) / math.sqrt(size)
    if ends == "reflected":
        doubled[2::2] = lines[1 : size // 2] / math.sqrt(2 * size)
    return _transform(doubled, 0, "reflected", inverse=True).swapaxes(0, axis)
