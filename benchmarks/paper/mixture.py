"""The paper's density, 0.7 N(1.5, pI) + 0.3 N(-1.5, pI), and its exact errors over all of R^p.

Everything is Gaussian, so each integral is a sum of normal densities (Marron and Wand, 1992).
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from estimators import theory
from estimators.arrays import Floats

SHARES, MEANS = np.array([0.7, 0.3]), np.array([1.5, -1.5])


@dataclass(frozen=True)
class PaperMixture:
    p: int

    def draw(self, rng: np.random.Generator, n: int, variance: float | None = None) -> Floats:
        means = np.where(rng.random(n) < SHARES[0], *MEANS)
        return rng.normal(size=(n, self.p)) * np.sqrt(variance or self.p) + means[:, None]

    def density(self, points: Floats, variance: float | None = None) -> Floats:
        squares = np.square(points.reshape(-1, self.p, 1) - MEANS).sum(axis=1)
        return self._normal(squares, variance or self.p) @ SHARES

    def _normal(self, square: Floats | float, variance: Floats | float) -> Floats:
        return np.exp(-square / (2 * variance)) / (2 * np.pi * variance) ** (self.p / 2)

    def overlap(self, extra: Floats | float) -> Floats:
        """The integral of f times f smoothed by a normal of variance `extra`."""
        variance, same = 2 * self.p + extra, SHARES @ SHARES
        apart = self.p * (MEANS[0] - MEANS[1]) ** 2
        return same * self._normal(0.0, variance) + (1 - same) * self._normal(apart, variance)

    def mise(self, n: int, c: float, alpha: float) -> float:
        """The exact MISE of (2.5) with h_i = c i^(-alpha); nearby indexes share one bandwidth."""
        edges = np.unique(np.geomspace(1, n + 1, 400 if alpha else 2).round())
        shares = np.diff(edges) / n
        squares = (c * ((edges[:-1] + edges[1:] - 1) / 2) ** -alpha) ** 2
        mean_square = shares @ self.overlap(squares[:, None] + squares) @ shares
        squared_bias = mean_square - 2 * shares @ self.overlap(squares) + self.overlap(0.0)
        variance = shares @ (self._normal(0.0, 2 * squares) - self.overlap(2 * squares)) / n
        return float(squared_bias + variance)

    def cmise(self, n: int, c: float, alpha: float) -> float:
        """The exact CMSE (2.9): the mean of `mise` over 1 to n."""
        counts = np.unique(np.geomspace(1, n, 300).round()).astype(int)
        errors = np.array([self.mise(count, c, alpha) for count in counts])
        return float(np.trapezoid(errors, counts) + (errors[0] + errors[-1]) / 2) / n

    def bandwidths(self, n: int) -> tuple[float, float]:
        """OFFLINE's MISE-optimal h, and ONLINE's c at the ratio (2.7)."""
        best = minimize_scalar(
            lambda log_h: np.log(self.mise(n, np.exp(log_h), 0)), bounds=(-6, 3), method="bounded"
        )
        h = float(np.exp(best.x))
        return h, h * n ** theory.optimal_alpha(self.p) * theory.bandwidth_ratio(self.p)

    def curvature(self) -> float:
        """The integral of tr(H_f)^2 / 4, which is the second derivative of `overlap` at 0."""
        step = 1e-3
        return float(self.overlap(step) - 2 * self.overlap(0.0) + self.overlap(-step)) / step**2

    def quadrature(self, rng: np.random.Generator, h: float) -> tuple[Floats, Floats]:
        """Points and weights that integrate a squared error over R^p.

        One input takes a grid. More take an importance sample: half is as narrow as the squared
        bias, and half as wide as the variance.
        """
        if self.p == 1:
            return np.linspace(-6, 6, 121)[:, None], np.full(121, 0.1)
        variances = (self.p / 2, self.p + h * h / 2)
        points = np.concatenate([self.draw(rng, 32, variance) for variance in variances])
        return points, 1 / (32 * sum(self.density(points, variance) for variance in variances))
