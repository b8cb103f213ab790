"""`QuantileRegression`: cells with histograms, smoothed when they are read."""

from collections.abc import Callable

import numpy as np

from estimators.arrays import Floats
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

        def slopes(fit: QuantileFit, known: Floats) -> Floats:
            steps = np.diag(NUDGE * fit.design.spans)
            rises = [
                fit.quantiles(known + s, MEDIAN) - fit.quantiles(known - s, MEDIAN) for s in steps
            ]
            return np.hstack(rises) / (2 * steps.diagonal())

        return self._read(points, slopes, self.settings.inputs)

    def quantile(self, points: Floats, levels: Floats) -> Floats:
        return self._read(
            points, lambda fit, at: fit.rounded(fit.quantiles(at, levels)), len(levels)
        )

    def cdf(self, points: Floats, y: Floats) -> Floats:
        rows = np.column_stack([points, y])
        return self._read(
            rows, lambda fit, known: fit.cdf(known[:, :-1].copy(), known[:, -1].copy())
        )

    def curve(self, points: Floats | None, levels: Floats = MEDIAN[:0]) -> CurveEstimate:
        settings, fit, mass = self.settings, self._fit(), None
        if points is None and fit:
            points, mass = grid(fit.design, settings.lower, settings.upper)
        elif points is None:
            points = np.empty((0, settings.inputs))
        fan = self._fan(points, np.append(MEDIAN, levels))
        estimate, lower, upper = fan[:, 0].copy()
        bandwidth = fit.bandwidth if fit else np.full(settings.inputs, np.nan)
        error = self._error(fit, points, mass, fan[:, 0]) if fit else []
        return CurveEstimate(points, estimate, lower, upper, bandwidth, error, mass, fan=fan[:, 1:])

    def _fan(self, points: Floats, levels: Floats) -> Floats:
        """(3, levels, points)."""
        fan = self._read(points, lambda fit, at: fit.fan(at, levels).swapaxes(0, 1), 3, len(levels))
        return np.ascontiguousarray(np.moveaxis(fan, 0, 2))

    def _error(
        self, fit: QuantileFit, points: Floats, mass: Floats | None, median: Floats
    ) -> list[ErrorTerm]:
        """The median's MSE over `at`, or else over the data, as its band has it."""
        settings, wanted = self.settings, points
        if settings.at is not None:
            wanted, mass = settings.at, np.ones(len(settings.at))
        elif mass is None:
            wanted, mass = grid(fit.design, settings.lower, settings.upper)
        _, lower, upper = (
            median if np.array_equal(points, wanted) else self._fan(wanted, MEDIAN)[:, 0]
        )
        known = np.isfinite(upper - lower) & (mass > 0)
        if not known.any():
            return []
        mse = np.average(((upper - lower)[known] / (2 * Z_95)) ** 2, weights=mass[known])
        return [ErrorTerm(float(mse), spline_rates(settings.inputs)[0])]

    def _read(
        self, rows: Floats, find: Callable[[QuantileFit, Floats], Floats], *shape: int
    ) -> Floats:
        """What is found for rows that begin with a point; NaN where there is no data near."""
        fit, found = self._fit(), np.full((len(rows), *shape), np.nan)
        if fit:
            # Every search along the first input starts where the last point's ended.
            order = rows[:, 0].argsort(kind="stable")
            order = order[~unsupported(fit.design, rows[order, : self.settings.inputs].copy())]
            for start in range(0, len(order), CHUNK):
                found[order[start : start + CHUNK]] = find(fit, rows[order[start : start + CHUNK]])
        return found

    def _fit_to(self, cells: Cells) -> QuantileFit:
        assert self._read_histograms
        return QuantileFit(cells, self._read_histograms, self.settings.period)
