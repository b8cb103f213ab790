"""The expected squared error of smoothed masses: a variance, and an allowance for bias."""

import math

import numpy as np

from estimators.arrays import Floats
from estimators.cells import FOLDS
from estimators.numerics.compiling import borrowing, compiled, inner
from estimators.uncertainty import Z_95, disagreement

BIAS = 3.0
"""The squared bias is this many times the squared change that a second pass of the filter would
make, once as many times that change's variance is taken off. More widens the bands at kinks."""
CAUTION = (1.35, 2.0)
"""Up to the first ratio of the folds' variance to the expected one is put down to chance. Beyond it
the variance grows by the second times the excess, which is measured only roughly."""
FEW_ROWS = 80
"""A small sample is smoothed over features that it cannot show, so their bias cannot be estimated.
The band is twice as wide at first, and half as wide again at this many rows."""


@compiled
def band(estimate: Floats, error: Floats, rows: float) -> tuple[Floats, Floats]:
    """A 95% band, from the estimate at some points and its squared error over itself.

    The square root of a density has the same variance everywhere, and no negative band.
    """
    lower, upper = np.empty(len(estimate)), np.empty(len(estimate))
    for k in range(len(estimate)):
        root = math.sqrt(estimate[k])
        margin = Z_95 / 2 * (1 + FEW_ROWS / (FEW_ROWS + rows)) * math.sqrt(error[k])
        lower[k] = min(max(root - margin, 0.0) ** 2, estimate[k])
        upper[k] = max((root + margin) ** 2, estimate[k])
    return lower, upper


@compiled
def serial_inflation(folds: Floats, gain: Floats, shares: Floats, noise: float) -> float:
    """How many times more the estimate varies than on independent rows, to judge by the folds.

    `folds` is (folds, coefficients), and `noise` a coefficient's variance on independent rows.
    """
    between = expected = unshared = 0.0
    for k in range(len(gain)):
        squares, unshared = disagreement(folds[:, k], shares, FOLDS)
        between += gain[k] * gain[k] * squares
        expected += gain[k] * gain[k] * noise
    if unshared < 0.4:  # Nearly all rows are in one fold.
        return 1.0
    return 1 + CAUTION[1] * max(between / (expected * unshared) - CAUTION[0], 0.0)


@compiled
def relative_errors(
    mass: Floats, change: Floats, gain: Floats, kernel: tuple, rows: float, inflation: float
) -> Floats:
    """Each mass's expected squared error over that mass, given a second pass's `change` to it.

    Both are (bins of the first input, bins of the second or 1). The variance is
    mass * (leverage - mass) / rows, as a multinomial count's is. The change swings about 0, so
    its square is averaged over a bandwidth. `kernel` has each input's, then whether each reflects.
    """
    (size0, size1), (bandwidth, reflects) = mass.shape, kernel
    freedom = change_noise = 0.0
    for each in gain:
        freedom += each * each
        change_noise += (each * (1 - each)) ** 2
    along0 = _edges(size0, bandwidth[0], reflects[0])
    along1 = _edges(size1, bandwidth[1], reflects[1])
    errors, swing = np.empty(mass.shape), np.empty(mass.shape)
    for i in range(size0):
        for j in range(size1):
            leverage = freedom * along0[i] * along1[j]
            errors[i, j] = max(leverage - mass[i, j], 0.0) * (inflation / rows)
            swing[i, j] = change[i, j] ** 2 / (mass[i, j] + leverage / rows)
    _average(swing, bandwidth[0])
    _average(swing.T, bandwidth[1])
    chance = BIAS * change_noise / freedom
    for i in range(size0):
        for j in range(size1):
            errors[i, j] += BIAS * max(swing[i, j] - chance * errors[i, j], 0.0)
    return errors


@inner
def _edges(size: int, bandwidth: float, reflects: bool) -> Floats:
    """Each bin's share of the leverage along one input. It doubles towards an end that reflects."""
    shares, total = np.ones(size), float(size)
    for k in range(min(int(5 * bandwidth), size) if reflects else 0):
        near = math.exp(-(((k + 0.5) / bandwidth) ** 2))
        shares[k] += near
        shares[size - 1 - k] += near
        total += 2 * near
    for k in range(size):
        shares[k] /= total
    return shares


@borrowing
def _average(values: Floats, bandwidth: float) -> None:
    """Smooth along the first axis, exponentially in both directions, reflecting at the ends."""
    kept = math.exp(-math.sqrt(2) / bandwidth) if bandwidth else 0.0
    size = len(values) if bandwidth else 0
    for j in range(values.shape[1] if size else 0):
        level = 0.0
        for i in range(min(int(4 * bandwidth), size - 1), -1, -1):
            level = values[i, j] + kept * (level - values[i, j])
        values[0, j] += kept * (level - values[0, j])
    for i in range(1, size):
        for j in range(values.shape[1]):
            values[i, j] += kept * (values[i - 1, j] - values[i, j])
    for i in range(size - 2, -1, -1):
        for j in range(values.shape[1]):
            values[i, j] += kept * (values[i + 1, j] - values[i, j])
