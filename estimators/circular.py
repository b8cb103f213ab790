"""Where the quantiles of a circular input start."""

import numpy as np

from estimators.arrays import Floats

DIRECTIONS = 720
"""Places on the circle that are tried. The quantiles themselves are not confined to them."""


def opposite_median(values: Floats, weights: Floats, lower: float, period: float) -> float:
    """The point opposite the circular median of sorted values from `lower` to `lower + period`.

    That median has the least mean distance to the values, the short way round. The distance grows
    at the rate of the weight in the half-turn behind a point, less that in the half-turn ahead.
    """
    places = lower + period * (np.arange(DIRECTIONS) + 0.5) / DIRECTIONS
    below = np.append(0.0, weights.cumsum())
    behind = below[values.searchsorted(places)]
    behind -= np.roll(behind, DIRECTIONS // 2)
    behind[: DIRECTIONS // 2] += below[-1]
    median = (2 * behind - below[-1]).cumsum().argmin() + 1
    return lower + period * ((median / DIRECTIONS + 0.5) % 1)
