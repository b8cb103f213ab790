"""`QuantileRegression`: cells with histograms, smoothed when they are read."""

from collections.abc import Callable

import numpy as np

from estimators.arrays import Floats, Integers
from estimators.cells import Cells
from estimators.cells.histograms.store import HistogramStore
from estimators.method import CurveEstimate, ErrorTerm
from estimators.smoothers.base import Smoother
from estimators.smoothers.quantiles.fit import QuantileFit
from estimators.smoothers.regression.grid import grid
from estimators.smoothers.regression.spline_fit import spline_rates
from estimators.smoothers.regression.support import unsupported
from estimators.uncertainty import Z_95

MEDIAN = np.array([0.5])
CHUNK = 2048
"""Points that are read together. It bounds the memory that a large query takes."""
NUDGE = 1e-4
"""A slope is the difference over this many spans to each side."""


class QuantileCurves(HistogramStore, Smoother[QuantileFit]):
    """The distribution of y at each x, fitted afresh from the cells."""

    def predict(self, points: Floats, derivative: int = 0) -> Floats:
        if not derivative:
            return self.quantile(points, MEDIAN)[:, 0]

        def slopes(fit: QuantileFit, own: Integers) -> Floats:
            steps = np.diag(NUDGE * fit.design.spans)
            ends = [[points[own] + side * step for step in steps] for side in (-1, 1)]
            before, after = ([fit.quantiles(at, MEDIAN)[0, 0] for at in end] for end in ends)
            return np.subtract(after, before) / (2 * steps.diagonal()[:, None])

        return self._read(points, slopes, self.settings.inputs).T

    def quantile(self, points: Floats, levels: Floats) -> Floats:
        return self._quantiles(points, levels, bands=False)[0].T.copy()

    def cdf(self, points: Floats, y: Floats) -> Floats:
        return self._read(points, lambda fit, own: fit.cdf(points[own], y[own]))

    def curve(self, points: Floats | None, levels: Floats = MEDIAN[:0]) -> CurveEstimate:
        settings, fit, mass = self.settings, self._fit(), None
        if points is None and fit:
            points, mass = grid(fit.design, settings.lower, settings.upper)
        elif points is None:
            points = np.empty((0, settings.inputs))
        fan = self._quantiles(points, np.concatenate([MEDIAN, levels]))
        estimate, lower, upper = fan[:, 0]
        bandwidth = fit.bandwidth.copy() if fit else np.full(settings.inputs, np.nan)
        error = self._error(fit, points, mass, upper - lower) if fit else []
        return CurveEstimate(points, estimate, lower, upper, bandwidth, error, mass, fan=fan[:, 1:])

    def _quantiles(self, points: Floats, levels: Floats, bands: bool = True) -> Floats:
        """(3, levels, points): the quantiles, and the ends of their bands."""

        def find(fit: QuantileFit, own: Integers) -> Floats:
            return fit.rounded(fit.quantiles(points[own], levels, bands))

        return self._read(points, find, 3, len(levels))

    def _error(
        self, fit: QuantileFit, points: Floats, mass: Floats | None, widths: Floats
    ) -> list[ErrorTerm]:
        """The median's MSE over `at`, or else over the data, as the widths of its band have it."""
        settings, wanted = self.settings, points
        if settings.at is not None:
            wanted, mass = settings.at, np.ones(len(settings.at))
        elif mass is None:
            wanted, mass = grid(fit.design, settings.lower, settings.upper)
        if wanted is not points and not np.array_equal(points, wanted):
            _, lower, upper = self._quantiles(wanted, MEDIAN)[:, 0]
            widths = upper - lower
        known = np.isfinite(widths)
        if not (total := mass[known].sum()):
            return []
        mse = np.square(widths[known] / (2 * Z_95)) @ mass[known] / total
        return [ErrorTerm(float(mse), spline_rates(settings.inputs)[0])]

    def _read(
        self, points: Floats, find: Callable[[QuantileFit, Integers], Floats], *shape: int
    ) -> Floats:
        """(*shape, points): what is found for those that have data near, and NaN for the rest."""
        fit, found = self._fit(), np.full((*shape, len(points)), np.nan)
        if fit:
            # Every search along the first input starts where the last point's ended.
            order = points[:, 0].argsort(kind="stable")
            order = order[~unsupported(fit.design, points[order])]
            for start in range(0, len(order), CHUNK):
                found[..., order[start : start + CHUNK]] = find(fit, order[start : start + CHUNK])
        return found

    def _fit_to(self, cells: Cells) -> QuantileFit:
        assert self._read_histograms
        return QuantileFit(cells, self._read_histograms, self.settings.period)
