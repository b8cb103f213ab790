"""Curves with a known truth, for the regression checks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import stats

from benchmarks.accuracy.density_shapes import autoregressive
from estimators import Regression, VaryingCoefficient
from estimators.arrays import Floats

Function = Callable[[Floats], Floats]
Sample = tuple[Floats, ...]
"""The arguments of `update`."""

UNIFORM = stats.uniform()
WIND = stats.weibull_min(2, scale=8)


@dataclass(frozen=True)
class RegressionShape:
    """y = truth(x) + noise(x) e, with e standard normal and x drawn from the design."""

    name: str
    truth: Function
    noise: Function | float
    design: Any = UNIFORM
    inputs: int = 1
    varying: bool = False
    """Whether `truth` gives (intercept, slope) in a standard normal covariate."""

    def sample(self, n: int, rng: np.random.Generator, correlated: bool = False) -> Sample:
        """Independent rows, or rows whose x and noise are both AR(1)."""
        if correlated:
            series = np.column_stack([autoregressive(n, rng) for _ in range(self.inputs)])
            x = self.design.ppf(stats.norm.cdf(series))
        else:
            x = self.design.rvs((n, self.inputs), random_state=rng)
        return self.observed(x[:, 0] if self.inputs == 1 else x, rng, correlated)

    def observed(self, x: Floats, rng: np.random.Generator, correlated: bool = False) -> Sample:
        """Rows at the given inputs."""
        noise = autoregressive(len(x), rng) if correlated else rng.normal(size=len(x))
        noise *= self.noise(x) if callable(self.noise) else self.noise
        if not self.varying:
            return x, self.truth(x) + noise
        covariate, (intercept, slope) = rng.normal(size=len(x)), self.truth(x).T
        return x, covariate, intercept + slope * covariate + noise

    def points(self, tail: float = 0.0, count: int = 200) -> Floats:
        """Points with equal shares of the data, leaving out a share at each end."""
        count = count if self.inputs == 1 else 20
        line = self.design.ppf(tail + (1 - 2 * tail) * (np.arange(count) + 0.5) / count)
        return line if self.inputs == 1 else np.stack(np.meshgrid(line, line), -1).reshape(-1, 2)

    def fitted(self, sample: Sample, **settings: Any) -> Any:
        estimator = (VaryingCoefficient if self.varying else Regression)(**settings)
        estimator.update(*sample)
        return estimator

    def error(self, estimator: Any, points: Floats | None = None) -> float:
        """The mean squared error, summed over coefficients. NaN if any point has no estimate."""
        points = self.points() if points is None else points
        return float(np.sum((estimator.predict(points) - self.truth(points)) ** 2) / len(points))


def power(wind: Floats) -> Floats:
    """Cubic from 3 to 12 m/s, and flat outside."""
    return (np.clip(wind, 3, 12) ** 3 - 27) / (12**3 - 27)


def paper_coefficients(u: Floats) -> Floats:
    return np.column_stack([np.sin(2 * np.pi * u), 4 * (u - 0.5) ** 2])


SINE = RegressionShape("sine", lambda x: np.sin(2 * np.pi * x), 1.0)
POWER = RegressionShape("power curve", power, 0.05, WIND)
VARYING = RegressionShape("varying coefficients", paper_coefficients, 1.0, varying=True)
UNEQUAL = replace(SINE, name="sine, unequal variance", noise=lambda x: 0.2 + 1.5 * x)
WAVE = RegressionShape(
    "two-input wave", lambda x: np.sin(2 * np.pi * x).prod(axis=1), 1.0, inputs=2
)

SHAPES = [
    SINE,
    POWER,
    VARYING,
    UNEQUAL,
    replace(
        POWER,
        name="power, unequal variance",
        noise=lambda v: 0.01 + 0.4 * power(v) * (1 - power(v)),
    ),
    RegressionShape("line", lambda x: 2 * x, 1.0),
    RegressionShape("bump", lambda x: x + 2 * np.exp(-((x - 0.5) ** 2) / 0.002), 0.5),
    RegressionShape("eight cycles", lambda x: np.sin(16 * np.pi * x), 0.5),
    RegressionShape("log of lognormal", np.log, 0.5, stats.lognorm(1)),
    RegressionShape("logistic", lambda x: 1 / (1 + np.exp(-4 * x)), 0.3, stats.norm()),
    WAVE,
    RegressionShape(
        "two-input ridge", lambda x: np.tanh(3 * x[:, 0]) + x[:, 1] / 4, 0.5, stats.norm(), 2
    ),
    RegressionShape(
        "two-index coefficients",
        lambda u: np.column_stack([np.cos(3 * u[:, 0] + u[:, 1]), np.exp(u[:, 0] * u[:, 1])]),
        0.5,
        inputs=2,
        varying=True,
    ),
    RegressionShape(
        "Doppler", lambda x: np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.15)), 0.2
    ),
    RegressionShape(
        "queueing delay", lambda x: 1 / (1.05 - x), lambda x: 0.3 / (1.05 - x), stats.beta(2, 3)
    ),
    RegressionShape("damped wave", lambda x: np.exp(-x) * np.cos(5 * x), 0.3, stats.expon()),
    RegressionShape("step", lambda x: x + (x > 0.4), 0.5),
    RegressionShape(
        "two-input hill",
        lambda x: np.exp(-8 * np.sum((x - [0.3, 0.6]) ** 2, axis=1)),
        0.3,
        stats.beta(2, 2),
        2,
    ),
]
"""The constants were chosen with all of these in view."""
