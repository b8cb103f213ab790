"""Densities whose truth is known, and the best that the paper's ONLINE estimator can do on them."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from scipy import optimize, signal, stats

from estimators.arrays import Floats


class DensityShape(Protocol):
    """The part of a frozen scipy distribution that the benchmark uses."""

    def rvs(self, size: int, random_state: np.random.Generator) -> Floats: ...

    def pdf(self, x: Floats) -> Floats: ...

    def ppf(self, probabilities: Floats) -> Floats: ...


class Mixture:
    """A mixture of normals, given as (weight, mean, sd). With two inputs each is spherical."""

    def __init__(self, components: Sequence[tuple[float, float, float]], inputs: int = 1) -> None:
        self.weights, self.means, self.sds = np.array(components, float).T
        self.inputs = inputs

    def rvs(self, size: int, random_state: np.random.Generator) -> Floats:
        which = random_state.choice(len(self.weights), size, p=self.weights)
        x = self.means[which] + self.sds[which] * random_state.normal(size=(self.inputs, size))
        return x[0] if self.inputs == 1 else x.T

    def pdf(self, x: Floats) -> Floats:
        each = stats.norm.pdf(x.reshape(len(x), -1, 1), self.means, self.sds)
        return each.prod(axis=1) @ self.weights

    def ppf(self, probabilities: Floats) -> Floats:
        x = np.concatenate(np.linspace(self.means - 7 * self.sds, self.means + 7 * self.sds, 2000))
        x.sort()
        below = stats.norm.cdf(x[:, None], self.means, self.sds) @ self.weights
        return np.interp(probabilities, below, x)

    def online_mise(self, c: float, n: int) -> float:
        """The MISE of the recursion with h_i = c i^(-1/(p+4)), in closed form on 100 runs of i."""
        steps = np.geomspace(0.5, n + 0.5, 101)
        index, share = np.sqrt(steps[1:] * steps[:-1]), np.diff(steps) / n
        h2 = (c * index ** (-1 / (self.inputs + 4))) ** 2

        def overlap(added: Floats) -> Floats:
            """The integral of f times f, once they are blurred by so much variance in all."""
            variance = added[..., None, None] + np.add.outer(self.sds**2, self.sds**2)
            apart = np.subtract.outer(self.means, self.means) ** 2
            each = (np.exp(-apart / (2 * variance)) / np.sqrt(2 * np.pi * variance)) ** self.inputs
            return each @ self.weights @ self.weights

        bias = share @ overlap(np.add.outer(h2, h2)) @ share - 2 * share @ overlap(h2)
        variance = share @ ((4 * np.pi * h2) ** (-self.inputs / 2) - overlap(2 * h2)) / n
        return float(bias + overlap(np.zeros(1))[0] + variance)

    def oracle_c(self, n: int) -> float:
        """The c with the least MISE."""
        coarse = min(np.geomspace(0.05, 3, 12), key=lambda c: self.online_mise(c, n))
        bounds = coarse / 1.5, coarse * 1.5
        return float(optimize.minimize_scalar(self.online_mise, bounds=bounds, args=(n,)).x)


def paper_mixture(inputs: int) -> Mixture:
    """Section 5 of Kong and Xia."""
    return Mixture([(0.7, 1.5, inputs**0.5), (0.3, -1.5, inputs**0.5)], inputs)


MARRON_WAND = {
    "Gaussian": Mixture([(1, 0, 1)]),
    "skewed": Mixture([(0.2, 0, 1), (0.2, 1 / 2, 2 / 3), (0.6, 13 / 12, 5 / 9)]),
    "strongly skewed": Mixture([(1 / 8, 3 * ((2 / 3) ** k - 1), (2 / 3) ** k) for k in range(8)]),
    "kurtotic": Mixture([(2 / 3, 0, 1), (1 / 3, 0, 0.1)]),
    "outlier": Mixture([(0.1, 0, 1), (0.9, 0, 0.1)]),
    "bimodal": Mixture([(0.5, -1, 2 / 3), (0.5, 1, 2 / 3)]),
    "separated bimodal": Mixture([(0.5, -1.5, 0.5), (0.5, 1.5, 0.5)]),
    "skewed bimodal": Mixture([(0.75, 0, 1), (0.25, 1.5, 1 / 3)]),
    "trimodal": Mixture([(0.45, -1.2, 0.6), (0.45, 1.2, 0.6), (0.1, 0, 0.25)]),
    "claw": Mixture([(0.5, 0, 1), *((0.1, k / 2 - 1, 0.1) for k in range(5))]),
}
"""The first ten densities of Marron and Wand (1992)."""

AWKWARD: dict[str, DensityShape] = {
    "lognormal, sigma 2": stats.lognorm(2),
    "Pareto 1.5": stats.pareto(1.5),
    "exponential": stats.expon(),
    "uniform": stats.uniform(),
    "Student t2": stats.t(2),
    "Weibull wind": stats.weibull_min(2, scale=8),
    "far clusters": Mixture([(0.5, 0, 1), (0.5, 1000, 1)]),
    "small far cluster": Mixture([(0.9, 0, 1), (0.1, 30, 1)]),
    "cache hit or miss": Mixture([(0.6, 2, 0.3), (0.3, 20, 4), (0.1, 60, 15)]),
}
"""Tails, edges and gaps."""

TEXTBOOK: dict[str, DensityShape] = {
    "Laplace": stats.laplace(),
    "triangular": stats.triang(0.2),
    "beta(5, 1.5)": stats.beta(5, 1.5),
    "Gumbel": stats.gumbel_l(),
    "log-logistic": stats.fisk(3),
    "trapezoid": stats.trapezoid(0.1, 0.7),
    "asymmetric claw": Mixture(
        [(0.5, 0, 1), *((2.0 ** (1 - k) / 31, k + 0.5, 2.0**-k / 10) for k in range(-2, 3))]
    ),
    "gamma 2": stats.gamma(2),
}
"""Kinks, mild skews and one more claw."""

EVERY_SHAPE: dict[str, DensityShape] = {
    "the paper's mixture": paper_mixture(1),
    **MARRON_WAND,
    **AWKWARD,
    **TEXTBOOK,
}


def autoregressive(size: int, rng: np.random.Generator, coefficient: float = 0.9) -> Floats:
    """A stationary AR(1) series with standard normal values."""
    shocks = rng.normal(size=size)
    shocks[1:] *= np.sqrt(1 - coefficient**2)
    return signal.lfilter([1], [1, -coefficient], shocks)


def correlated(shape: DensityShape, size: int, rng: np.random.Generator) -> Floats:
    """A series with the shape's density, driven by an AR(1) series."""
    return shape.ppf(stats.norm.cdf(autoregressive(size, rng)))
