"""Distributions of y given x that are known, for the checks of quantile curves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import expit

from benchmarks.accuracy.regression_shapes import UNIFORM, WIND, power
from estimators.arrays import Floats

LEVELS = np.array([0.1, 0.5, 0.9, 0.99])
BELOW_ZERO = stats.norm(-1, 1e-6)
"""With `low=0`, an atom at zero."""


@dataclass(frozen=True)
class QuantileShape:
    """y is `main(x)`, or with a `chance` the `other(x)`, and is then held from `low` to `high`."""

    name: str
    main: Callable[[Floats], Any]
    design: Any = UNIFORM
    chance: Callable[[Floats], Any] = lambda x: 0.0
    other: Callable[[Floats], Any] = lambda x: BELOW_ZERO
    low: float = -np.inf
    high: float = np.inf

    def sample(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        x = self.design.rvs(n, random_state=rng)
        return x, self.observed(x, rng)

    def observed(self, x: Floats, rng: np.random.Generator) -> Floats:
        main, other = (each(x).rvs(len(x), random_state=rng) for each in (self.main, self.other))
        return np.where(rng.random(len(x)) < self.chance(x), other, main).clip(self.low, self.high)

    def points(self, count: int = 200) -> Floats:
        """With equal shares of the data."""
        return self.design.ppf((np.arange(count) + 0.5) / count)

    def cdf(self, x: Floats, y: Floats) -> Floats:
        chance = self.chance(x)
        share = (1 - chance) * self.main(x).cdf(y) + chance * self.other(x).cdf(y)
        return np.where(y < self.low, 0.0, np.where(y >= self.high, 1.0, share))

    def truth(self, x: Floats, levels: Floats = LEVELS) -> Floats:
        """(points, levels), by bisection."""
        low = np.full((len(levels), len(x)), -1e7)
        high = -low
        for _ in range(70):
            middle = (low + high) / 2
            short = self.cdf(x, middle) < levels[:, None]
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return np.where(low < self.low, self.low, np.minimum(high, self.high)).T

    def loss(self, x: Floats, found: Floats, truth: Floats, levels: Floats = LEVELS) -> Floats:
        """At each level, the expected pinball loss over the true curve's, averaged over x.

        That is the integral of the CDF less the level, from the true quantile to the one found.
        """
        along, miss = (np.arange(32)[:, None, None] + 0.5) / 32, (found - truth).T
        excess = self.cdf(x, truth.T + along * miss).mean(axis=0) - levels[:, None]
        return (excess * miss).mean(axis=1)


def _turbine(wind: Floats) -> Any:
    return stats.norm(1000 * power(wind), 10 + 160 * power(wind) * (1 - power(wind)))


def _daily(hour: Floats) -> Floats:
    return 50 + 20 * np.exp(-((hour - 8) ** 2) / 4) + 30 * np.exp(-((hour - 18) ** 2) / 8)


DOWNTIME = QuantileShape("downtime", _turbine, WIND, chance=lambda x: 0.11, low=0)
LINE = QuantileShape("plain line", lambda x: stats.norm(1 + 2 * x, 0.5))
WAVE = QuantileShape("wave, growing noise", lambda x: stats.norm(np.sin(9 * x), 0.1 + 0.5 * x))
LATENCY = QuantileShape("latency", lambda x: stats.lognorm(0.6, scale=20 / (1.1 - x)))
CHANGING = QuantileShape("skew that fades", lambda x: stats.gamma(0.8 + 8 * x, np.sin(5 * x), 0.3))
TUNED = [
    LINE,
    WAVE,
    LATENCY,
    CHANGING,
    QuantileShape("cut off at zero", lambda x: stats.norm(3 * x - 1, 0.6), low=0),
    DOWNTIME,
    QuantileShape(
        "noisy downtime", _turbine, WIND, chance=lambda x: 0.15, other=lambda x: stats.norm(0, 5)
    ),
    QuantileShape("flat floor", lambda x: stats.expon(1, 1.2 + np.sin(12 * x))),
    QuantileShape("skew that flips", lambda x: stats.skewnorm(16 * x - 8, 4 * (x - 0.5) ** 2, 0.5)),
    QuantileShape(
        "cache misses",
        lambda x: stats.lognorm(0.3, scale=5 + x),
        stats.gamma(3),
        chance=lambda x: 0.3 * x / (x + 3),
        other=lambda x: stats.lognorm(0.5, scale=40 + 5 * x),
    ),
]
UNTUNED = [
    QuantileShape("line, heavy tails", lambda x: stats.t(3, 0.5 * x, 1), stats.norm()),
    QuantileShape("daily demand", lambda x: stats.gumbel_r(_daily(x), 4), stats.uniform(0, 24)),
    QuantileShape(
        "rain",
        lambda x: stats.gamma(1.5, scale=1 + 4 * x),
        stats.beta(2, 2),
        chance=lambda x: expit(2 - 5 * x),
        low=0,
    ),
    QuantileShape(
        "curtailment",
        lambda x: stats.norm(2000 * expit((x - 9) / 1.2), 60),
        WIND,
        chance=lambda x: 0.2,
        other=lambda x: stats.norm(np.minimum(2000 * expit((x - 9) / 1.2), 800), 20),
    ),
    QuantileShape(
        "wages", lambda x: stats.lognorm(0.3 + 0.4 * x, scale=np.exp(2 * x - 1.5 * x**2))
    ),
    QuantileShape(
        "narrow peak", lambda x: stats.laplace(x + 2 * np.exp(-300 * (x - 0.6) ** 2), 0.3)
    ),
    QuantileShape(
        "wind speed by season", lambda x: stats.weibull_min(1.5 + x, 0, 7 + np.cos(6 * x))
    ),
    QuantileShape("share", lambda x: stats.beta(1 + 6 * x, 5 - 3 * x)),
    QuantileShape("saturating sensor", lambda x: stats.logistic(8 * np.sqrt(x), 0.5), high=7),
    QuantileShape("decay", lambda x: stats.gumbel_l(5 * np.exp(-x), 0.2 + 0.1 * x), stats.expon()),
]
SHAPES = TUNED + UNTUNED
