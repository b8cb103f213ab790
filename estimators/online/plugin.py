"""`c="plugin"`: Lemma 2's constant, estimated from the stream as it goes.

c is a multiple of each input's spread. The multiple starts at the normal reference and, at counts
that grow geometrically, moves towards the one that balances the estimated bias and variance. It
settles as n grows, so by Lemma 4 the early values cost nothing in the limit.
"""

import math

import numpy as np

from estimators import theory
from estimators.arrays import Floats
from estimators.online.layout import SumsLayout, layout_of
from estimators.settings import EstimatorSettings

GROWTH = 0.25
"""c is chosen again after this much growth. Less adapts sooner, at the cost of more solves."""
STEP = 1.3
"""The most that the multiple moves at a time. More is quicker to adapt, and noisier."""
RANGE = (0.01, 2.0)
"""The multiple stays within these factors of the normal reference, so h always tends to 0."""
WIDEST = 0.25
"""It rises above its start only while h is under this share of the spread. Wider kernels flatten
the pilot along with the estimate, and so hide the bias that should narrow them."""
TIED = 3
"""So many equal values in the sample are a tie. Four ties are rounding, and a value that is over
this many times as common as the fourth commonest is an atom."""
BRIDGE = 0.7
"""Kernels this many steps wide add up to a level line across evenly spaced values."""
REGRESSION_START = 0.6
"""A regression starts narrower than that reference: early bias lasts longer than early variance."""


def reference(settings: EstimatorSettings) -> float:
    """The best c for a standard normal density."""
    p = settings.inputs
    curvature = p * (p + 2) / 16 * theory.roughness("gaussian", p)
    return theory.optimal_c(curvature, theory.roughness(settings.kernel, p), p)


def spread(layout: SumsLayout, x: Floats, weights: Floats) -> Floats:
    """A robust standard deviation of each input. Where a sample has none, that of the points."""
    spreads = np.array([_decile_range(column, weights) for column in np.clip(x.T, -1e150, 1e150)])
    spreads = np.where(spreads > 0, spreads / 2.563, np.ptp(layout.points, axis=0) / 5)
    return np.clip(np.where(spreads > 0, spreads, 1.0), 1e-140, 1e140)


def _decile_range(column: Floats, weights: Floats) -> float:
    """From the first decile to the ninth. No value counts for over a tenth of the weight."""
    values, which = np.unique(column, return_inverse=True)
    heaviest = weights.max()
    shares = np.bincount(which, np.maximum(weights, 0) / heaviest if heaviest > 0 else None)
    below = np.minimum(shares, shares.sum() / 10).cumsum()
    low, high = values[below.searchsorted([0.1 * below[-1], 0.9 * below[-1]])]
    return float(high - low)


def ties(settings: EstimatorSettings, x: Floats, spreads: Floats) -> tuple[Floats, bool]:
    """The least bandwidth that a sample's ties allow for each input, and if a density has an atom.

    Every kernel is biased at a tie, so the errors alone would narrow it without end. But a rounded
    value stands for its step, and an atom must reach the points beside it or lose its mass.
    """
    density, least, atom = settings.is_density, np.zeros(settings.inputs), False
    for k, column in enumerate(np.clip(x.T, -1e150, 1e150)):
        values, counts = np.unique(column, return_counts=True)
        fourth = np.sort(counts)[-4] if len(counts) >= 4 else 1
        if fourth >= TIED:
            # A regression needs only enough of the next value to find a slope.
            least[k] = np.diff(values[counts >= TIED]).min() * (BRIDGE if density else BRIDGE / 2)
        if density and counts.max() > TIED * fourth:
            steps = np.diff(np.unique(layout_of(settings).tables.coordinates[k]))
            between = min(np.median(steps), spreads[k]) if len(steps) else 0.0
            least[k], atom = max(least[k], BRIDGE * between), True
    return least, atom


def first_multiple(settings: EstimatorSettings) -> float:
    return reference(settings) * (1.0 if settings.is_density else REGRESSION_START)


def revised(settings: EstimatorSettings, multiple: float, wanted: float, shrinkage: float) -> float:
    """The next multiple, given the one that the errors call for (or NaN), and the latest h / c."""
    if math.isnan(wanted):
        return multiple
    low, high = (factor * reference(settings) for factor in RANGE)
    high = min(high, max(first_multiple(settings), WIDEST / shrinkage))
    return min(max(min(max(wanted, multiple / STEP), multiple * STEP), low), high)


def best_width(settings: EstimatorSettings, errors: tuple, width: float, volume: float) -> float:
    """The bandwidth that minimises the MSE now, by Lemma 2 for a bias of any order.

    `errors` are the squared bias and the variance of the estimate so far. They came from kernels
    whose mean h^2 is `width`^2 and whose mean 1 / h^p is 1 / `volume`.
    """
    p, order, (squared_bias, variance) = settings.inputs, layout_of(settings).bias_order, errors
    if squared_bias == 0:
        return math.inf
    balance = p * variance * volume / (2 * order * squared_bias)
    offline = balance ** (1 / (2 * order + p)) * width ** (2 * order / (2 * order + p))
    return offline if settings.half_life else offline * theory.bandwidth_ratio(p)
