"""The Yang-Stute and MEDPI estimators: one local polynomial in F_n(X_i) - F_n(x).

With one input the ranks are spread evenly over [0, 1], so the Gram matrix is the uniform design's,
cut off at the ends. With two it is accumulated from the coordinate-wise mid-ranks.
"""

import math

import numpy as np

from estimators.arrays import Floats
from estimators.cells import Cells
from estimators.numerics.kernels import KERNELS
from estimators.settings import EstimatorSettings
from estimators.smoothers.neighbors.local_fit import RESPONSE, local_fits
from estimators.smoothers.neighbors.ranks import in_pieces, pooled, ranked
from estimators.smoothers.regression.design import design_of
from estimators.smoothers.regression.method import AutoRegression
from estimators.smoothers.regression.reading import ESTIMATE, NOISE, SLOPE, SQUARED_BIAS, VARIANCE
from estimators.smoothers.regression.smoother import smooth
from estimators.smoothers.regression.spline_fit import PENALISED, SplineFit, spline_rates
from estimators.theory import optimal_alpha

PIECES_PER_BANDWIDTH = (8, 3)
"""The steps in which the kernel is integrated over the ranks, for one input and for two. More is
closer, and slower."""
LONGEST_REACH = 6.0
"""The Gaussian kernel is cut at this many bandwidths, where it is 2e-8 of its peak."""
TIED = 0.05
"""A cell with this share of the rows has the fit checked for blurred ties. Less is slower."""
NARROWINGS = 8
DENSITY_C = 0.3
"""The density behind a slope has a bandwidth of at most this times n^(-1/5). Less is noisier; more
flattens the density."""
FARTHEST = 30.0
"""For that density, x is held within this many spans of its median."""


class Neighbors(AutoRegression):
    """Cells along x, which become ranks when they are read."""

    def __init__(self, settings: EstimatorSettings) -> None:
        if settings.inputs > 2:
            raise ValueError(
                f"nearest neighbors take one or two inputs, not {settings.inputs}; "
                'use a regression with c="plugin" and at'
            )
        if settings.alpha is not None and settings.c is None:
            raise ValueError("alpha is the exponent in h = c n^-alpha; give c as well, or neither")
        super().__init__(settings)

    def _fit_to(self, cells: Cells) -> "RankFit":
        return RankFit(cells, self.settings)


class RankFit:
    """A fit with one bandwidth on the rank scale. A spline, the pilot, gives its noise and bias."""

    errors: tuple[float, float] | None = None

    def __init__(self, cells: Cells, settings: EstimatorSettings) -> None:
        self.design, inputs = design_of(cells, settings.period), settings.inputs
        self._cells, self._scales = ranked(cells)
        self._period, self._kernel = np.sign(settings.period), KERNELS[settings.kernel]
        self._pilot, self._level = SplineFit(self.design, None), self.design.middle[-1]
        self._follows_pilot = settings.c is None and settings.degree != 0

        if settings.c is None:
            if settings.kernel == "gaussian":
                self._kernel = KERNELS["biweight"]
            # Spend as many degrees of freedom as an evenly stiff spline on the ranks does. A kernel
            # of degree 2 or 3 has about 3/2 of the peak of one of degree 0 or 1.
            on_ranks = design_of(self._cells, self._period)
            spline = smooth(on_ranks, PENALISED)
            cubic = int(spline.shares.argmax())
            self._degree = 1 + 2 * cubic if settings.degree is None else settings.degree
            peak = self._kernel.peak * (1.5 if self._degree > 1 else 1.0) * math.sqrt(2 * math.pi)
            bandwidth = peak * spline.bandwidths[self._degree // 2] * on_ranks.spans
            self.rates = spline_rates(inputs)
        else:
            alpha = optimal_alpha(inputs) if settings.alpha is None else settings.alpha
            bandwidth = settings.c * self._scales[0].n ** -alpha
            self._degree = 1 if settings.degree is None else settings.degree
            self.rates = 1 - inputs * alpha, 4 * alpha

        # Round a circle, a neighbourhood must not meet itself.
        widest = np.where(self._period, 0.5 / min(self._kernel.reach, 3.0), np.inf)
        self._use(np.minimum(bandwidth, widest))
        if settings.c is None and inputs == 1 and cells.weight.max() > TIED * cells.weight.sum():
            # The width was chosen on mid-ranks, but ties are spread: the fit must not blur them.
            for _ in range(NARROWINGS):
                if self._agrees_with_pilot():
                    break
                self._use(0.6 * self.bandwidth)

    def at(self, points: Floats, slope: bool = False) -> Floats:
        ranks = np.column_stack([s.of(x) for s, x in zip(self._scales, points.T, strict=True)])
        reading = self._pilot.at(points)
        fits, variance, mass = self._fit(self._data, ranks, self.bandwidth)
        # What the fit gives on average is what it makes of the pilot's curve.
        estimate, expected = fits[0] + self._level
        if self._degree == 0 and len(self._scales) == 1:
            # Yang and Stute do not divide by the kernel's mass, which is 1/2 at either end.
            inside = mass * self._kernel.peak / (self.bandwidth[0] * self._scales[0].n)
            estimate, expected = inside * estimate, inside * expected
            variance *= inside**2
        pilot, doubt = reading[ESTIMATE, 0], reading[VARIANCE, 0] + reading[SQUARED_BIAS, 0]
        if self._follows_pilot:
            # On the rank scale a whole tail is one short step, which no one bandwidth can follow.
            leash = 2 * np.sqrt(doubt + variance)
            estimate, expected = np.clip([estimate, expected], pilot - leash, pilot + leash)
        reading[SQUARED_BIAS] = (expected - pilot) ** 2 + np.maximum(doubt - 2 * variance, 0.0)
        reading[ESTIMATE], reading[VARIANCE] = estimate, variance
        if slope:
            fits = self._fit(self._data, ranks, self.bandwidth, slope=True)[0]
            for axis in range(len(self._scales)):
                reading[SLOPE + axis] = fits[1 + axis, 0] * self._density(ranks, axis)
        return reading

    def _use(self, bandwidth: Floats) -> None:
        """Lay out the data as finely as this bandwidth needs."""
        self.bandwidth, cells, inputs = bandwidth, self._cells, len(bandwidth)
        step = bandwidth / PIECES_PER_BANDWIDTH[inputs - 1]
        if inputs == 1:
            weight, mean, cell = in_pieces(cells, step[0])
            # The pieces of a cell share its mean, which may be steadier than the kernel's.
            lengths = np.maximum((cells.high - cells.low)[cell, 0], 1e-300)
            steadier = np.minimum(bandwidth[0] / self._kernel.roughness, lengths) / lengths
        else:
            (weight, mean), steadier = pooled(cells, step), np.ones(1)
        self._x = np.ascontiguousarray(mean[:, :inputs])
        pilot, weight = self._pilot_at(self._x), weight * (self._scales[0].n / weight.sum())
        noise = self._pilot.smooth.pilot.dependence * steadier * pilot[NOISE] / weight
        means = mean[:, inputs] - self._level, pilot[ESTIMATE] - self._level
        self._data = np.array([weight, noise, *means])

    def _pilot_at(self, ranks: Floats) -> Floats:
        columns = [scale.quantile(own) for scale, own in zip(self._scales, ranks.T, strict=True)]
        return self._pilot.at(np.column_stack(columns))[:, 0]

    def _fit(self, data: Floats, ranks: Floats, bandwidth: Floats, slope: bool = False) -> tuple:
        """A local constant has no slope, so a line stands in where one is wanted."""
        kernel = self._kernel.code, min(self._kernel.reach, LONGEST_REACH), self._period
        degree, parts = max(self._degree, int(slope)), 1 + slope * len(bandwidth)
        return local_fits(self._x, data, ranks, bandwidth, kernel, degree, parts)

    def _agrees_with_pilot(self) -> bool:
        """Whether the two fits differ at the data by no more than the pilot's error."""
        ranks = np.ascontiguousarray(self._cells.mean[:, :1])
        ours = self._fit(self._data, ranks, self.bandwidth)[0][0, 0] + self._level
        pilot = self._pilot_at(ranks)
        excess = (ours - pilot[ESTIMATE]) ** 2 - pilot[VARIANCE]
        return bool(np.nansum(self._cells.weight * excess) <= 0)

    def _density(self, ranks: Floats, axis: int) -> Floats:
        """An input's density, as 1 over the slope of x on its rank.

        The fit is that of y, so that the noise of the ranks cancels in the chain rule, but no wider
        than suits a density.
        """
        scale, strips = self._scales[axis], self.design.strips[axis]
        x = (scale.quantile(self._x[:, axis]) - strips.median) / strips.span
        data = np.vstack([self._data[:RESPONSE], np.clip(x, -FARTHEST, FARTHEST)])
        narrowing = min(DENSITY_C * scale.n**-0.2 / self.bandwidth[axis], 1.0)
        fits = self._fit(data, ranks, narrowing * self.bandwidth, slope=True)[0]
        slope = fits[1 + axis, 0]
        return np.divide(
            1 / strips.span, slope, out=np.full(len(slope), np.nan), where=slope > 1e-9
        )
