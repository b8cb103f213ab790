"""The Yang-Stute and MEDPI estimators: one local polynomial in F_n(X_i) - F_n(x).

With one input the ranks are spread evenly over [0, 1], so the Gram matrix is the uniform design's,
cut off at the ends. With two it is accumulated from the coordinate-wise mid-ranks.
"""

import math

import numpy as np

from estimators.arrays import Floats
from estimators.auto_regression.choice import fixed_plan
from estimators.auto_regression.design import Design, design_of
from estimators.auto_regression.evaluate import ESTIMATE, RESIDUAL_SD, SLOPE, SQUARED_BIAS, VARIANCE
from estimators.auto_regression.grid import grid
from estimators.auto_regression.method import (
    AutoRegression,
    degrees_for,
    free_degrees,
    quick_kernel,
)
from estimators.auto_regression.smoother import LONGEST, Smoother, smoother_for
from estimators.auto_regression.support import unsupported
from estimators.auto_regression.window import PEAK, new_window, weigh, weighted_sum
from estimators.cells import Cells
from estimators.compiling import compiled
from estimators.kernels import KERNELS
from estimators.lanes import LANES, every, load, store
from estimators.neighbors.ranks import ranked, spread
from estimators.settings import Settings

PIECES_PER_BANDWIDTH = 8
"""The steps in which the kernel is integrated over the ranks. More is closer, and slower."""
TIED = 0.05
"""A cell with this share of the rows has the fit checked for blurred ties. Less is slower."""
NARROWINGS = 8
DENSITY_C = 0.3
"""The density behind a slope has a bandwidth of at most this times n^(-1/5). Less is noisier; more
flattens the density."""


class Neighbors(AutoRegression):
    """Cells along x, which become ranks when they are read."""

    def __init__(self, settings: Settings) -> None:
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
    """A fit with one bandwidth on the rank scale. An adaptive pilot gives its noise and bias."""

    def __init__(self, cells: Cells, settings: Settings) -> None:
        self._data = design_of(cells, settings.period)
        cells, self._scales = ranked(cells)
        period, inputs = np.sign(settings.period), settings.inputs
        kernel, free = quick_kernel(settings), free_degrees(settings)

        if settings.c is None:
            self._pilot = chooser = smoother_for(cells, period, kernel, free)
            if settings.degree is not None:
                chooser = smoother_for(cells, period, kernel, degrees_for(settings))
            degree, bandwidth = chooser.best[0], chooser.best[1] * chooser.frame.span
            self.rates = self._pilot.rates
        else:
            alpha = 1 / (inputs + 4) if settings.alpha is None else settings.alpha
            bandwidth = settings.c * self._scales[0].n ** -alpha
            self._pilot = smoother_for(cells, period, kernel, free, bandwidth)
            kernel = KERNELS[settings.kernel].code
            degree = 1 if settings.degree is None else settings.degree
            self.rates = 1 - inputs * alpha, 4 * alpha

        self.freedom = self._pilot.freedom
        self.bandwidth = self._pilot.confined(bandwidth * np.ones(inputs))
        self._fit = self._fixed(cells, period, kernel, degree)
        if settings.c is None and inputs == 1 and cells.weight.max() > TIED * cells.weight.sum():
            # The width was chosen on mid-ranks, but ties are spread: the fit must not blur them.
            for _ in range(NARROWINGS):
                if self._agrees_with_pilot(cells):
                    break
                self.bandwidth = 0.6 * self.bandwidth
                self._fit = self._fixed(cells, period, kernel, degree)
        self._yang_stute = degree == 0 and inputs == 1

    def at(self, points: Floats, slope: bool = False) -> Floats:
        ranks = np.empty_like(points)
        for axis, scale in enumerate(self._scales):
            ranks[:, axis] = scale.of(points[:, axis])
        results, pilot = self._fit.at(ranks, slope), self._pilot.at(ranks)
        # What the fit gives on average is what it makes of the pilot's curve.
        expected = self._refitted(self._pilot.at(self._centroids)[ESTIMATE, :, 0]).at(ranks)[
            ESTIMATE
        ]
        if self._yang_stute:
            inside = self._kernel_mass(ranks)[:, None]
            results[ESTIMATE] *= inside
            results[VARIANCE] *= inside**2
            expected *= inside
        results[SQUARED_BIAS] = (expected - pilot[ESTIMATE]) ** 2 + pilot[SQUARED_BIAS]
        results[RESIDUAL_SD] = pilot[RESIDUAL_SD]
        for axis in range(ranks.shape[1] if slope else 0):
            results[SLOPE + axis, :, 0] *= self._density(ranks, axis)
        results[:, unsupported(*self._data, points)] = np.nan
        return results

    def grid(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        return grid(*self._data, lower, upper)

    def _fixed(self, cells: Cells, period: Floats, kernel: int, degree: int) -> Smoother:
        fit = self._pilot if len(period) == 2 else self._on_uniform_design(cells, period)
        plan = fixed_plan(self.bandwidth / fit.frame.span)
        return fit._replace(kernel=kernel, degrees=np.array([degree]), plan=plan, unseen=0.0)

    def _agrees_with_pilot(self, cells: Cells) -> bool:
        """Whether the two fits differ at the data by no more than their noise."""
        ranks = np.ascontiguousarray(cells.mean[:, :1])
        ours, pilot = self._fit.at(ranks)[:, :, 0], self._pilot.at(ranks)[:, :, 0]
        excess = (ours[ESTIMATE] - pilot[ESTIMATE]) ** 2 - pilot[VARIANCE]
        return bool(np.nansum(cells.weight * excess) <= 0)

    def _on_uniform_design(self, cells: Cells, period: Floats) -> Smoother:
        pieces, cell = spread(cells, self.bandwidth[0] / PIECES_PER_BANDWIDTH)
        design, frame = design_of(pieces, period)
        # The pieces of a cell share its mean, which is steadier than a narrower kernel's would be.
        lengths = np.maximum((cells.high - cells.low)[:, 0], 1e-300)
        steadier = np.minimum(2 * math.sqrt(math.pi) * self.bandwidth[0], lengths) / lengths
        variance = (self._pilot.variance * steadier)[cell]
        return self._pilot._replace(design=design, frame=frame, variance=variance)

    @property
    def _centroids(self) -> Floats:
        design, frame = self._fit.design, self._fit.frame
        return np.ascontiguousarray(frame.median + frame.span * design.x.T)

    def _refitted(self, values: Floats) -> Smoother:
        """The same fit, to other values than y at the centroids."""
        design, frame = self._fit.design, self._fit.frame
        products, middle = design.products.copy(), np.zeros(1)
        products[-1, 0] = np.where(np.isfinite(values), design.weight * values, 0.0)
        design, frame = design._replace(products=products), frame._replace(middle=middle)
        return self._fit._replace(design=design, frame=frame)

    def _density(self, ranks: Floats, axis: int) -> Floats:
        """An input's density, as 1 over the slope of x on its rank.

        The fit is that of y, so that the noise of the ranks cancels in the chain rule, but no wider
        than suits a density.
        """
        scale, frame = self._scales[axis], self._data[1]
        x = scale.quantile(self._centroids[:, axis]) - frame.median[axis]
        farthest = LONGEST * frame.span[axis]
        fit = self._refitted(np.clip(x, -farthest, farthest))
        narrowing = min(DENSITY_C * scale.n**-0.2 / self.bandwidth[axis], 1.0)
        fit = fit._replace(plan=fixed_plan(narrowing * fit.plan.bandwidth))
        slope = fit.at(ranks, slope=True)[SLOPE + axis, :, 0]
        known = slope > 1e-9 * frame.span[axis]
        return np.divide(1, slope, out=np.full(len(slope), np.nan), where=known)

    def _kernel_mass(self, ranks: Floats) -> Floats:
        """The mean of K_h(F_n(X_i) - F_n(x)): 1 inside, and 1/2 at either end."""
        fit = self._fit
        places = (ranks[:, 0] - fit.frame.median) / fit.frame.span
        sums = _kernel_sums(fit.design, fit.kernel, fit.plan.bandwidth[0], places)
        return sums * PEAK[fit.kernel] / (self.bandwidth[0] * fit.design.weight.sum())


@compiled
def _kernel_sums(design: Design, kernel: int, bandwidth: float, places: Floats) -> Floats:
    window, sums = new_window(design, 0), np.empty(len(places))
    window.bandwidth[0] = every(bandwidth)
    for place in range(0, len(places), LANES):
        window.point[0] = load(places, place)
        store(sums, place, weighted_sum(window, design.weight, weigh(design, kernel, window)))
    return sums
