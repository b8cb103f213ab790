"""The method behind `Density()`: the cell store, and a fit that is made when it is asked for."""

import math

import numpy as np

from estimators.arrays import Floats
from estimators.cells import Cells
from estimators.method import CurveEstimate, ErrorTerm
from estimators.smoothers.base import Smoother
from estimators.smoothers.density import quantiles
from estimators.smoothers.density.errors import band
from estimators.smoothers.density.fit import DensityFit, fit_density

MOST_BINS = 16_384
CHUNK = 16_384
"""Points predicted at a time, which bounds the working memory."""


class AutoDensity(Smoother[DensityFit]):
    """A density of one or two inputs, whose range, scale, width and order come from the data."""

    def predict(self, points: Floats, derivative: int = 0) -> Floats:
        fit, estimate = self._fit(), np.full(len(points), np.nan)
        if fit:
            with np.errstate(all="ignore"):
                for start in range(0, len(points), CHUNK):
                    estimate[start : start + CHUNK] = fit.at(points[start : start + CHUNK])[0]
        return estimate

    def curve(self, points: Floats | None) -> CurveEstimate:
        settings, fit = self.settings, self._fit()
        if fit is None:
            points = np.empty((0, settings.inputs)) if points is None else points
            estimate, lower, upper = np.full((3, len(points)), np.nan)
            return CurveEstimate(points, estimate, lower, upper, np.full(settings.inputs, np.nan))

        with np.errstate(all="ignore"):
            volumes = None
            if points is None:
                points, volumes = fit.grid()
            estimate, error = fit.at(points)
            lower, upper = band(estimate, error, fit.rows)
            if settings.at is None:
                mse = fit.integrated_error()
            else:
                mse = float(np.mean(np.multiply(*fit.at(settings.at))))
        return CurveEstimate(
            points,
            estimate,
            lower,
            upper,
            fit.bandwidth.copy(),
            error=[ErrorTerm(mse, fit.rate)] if math.isfinite(mse) else [],
            mass=volumes,
        )

    def cdf(self, points: Floats) -> Floats:
        if not len(self.cells().weight):
            return np.full(len(points), np.nan)
        return quantiles.cdf(self.cells(), points)

    def quantile(self, probabilities: Floats) -> Floats:
        if not len(self.cells().weight):
            return np.full(len(probabilities), np.nan)
        lower, period = self.settings.lower[0], self.settings.period[0]
        return quantiles.quantile(self.cells(), probabilities, lower, period)

    def _strips_to_read(self) -> int:
        """One input keeps every waiting row apart, which makes a young key's quantiles exact."""
        return 2**31 if self.settings.inputs == 1 else self.layout.most_strips

    def _fit_to(self, cells: Cells) -> DensityFit:
        # Bins are finer than strips, so that they lose nothing more.
        bins = min(2 ** self.layout.most_strips.bit_length(), MOST_BINS)
        with np.errstate(all="ignore"):
            return fit_density(cells, self.settings, bins)
