"""The automatic `Regression` and `VaryingCoefficient`: cells, smoothed when they are read."""

import math
from typing import Protocol

import numpy as np

from estimators.arrays import Floats
from estimators.cells import Cells, CellStore
from estimators.method import Curve, ErrorTerm
from estimators.numerics.compiling import compiled
from estimators.settings import Settings
from estimators.smoothers.regression.design import Design, dependent, design_of
from estimators.smoothers.regression.grid import grid
from estimators.smoothers.regression.reading import (
    ESTIMATE,
    FREEDOM,
    NOISE,
    SLOPE,
    SQUARED_BIAS,
    VARIANCE,
)
from estimators.smoothers.regression.spline_fit import SplineFit
from estimators.smoothers.regression.support import unsupported


class Fitted(Protocol):
    """A curve through some cells."""

    design: Design
    bandwidth: Floats
    errors: tuple[float, float] | None
    """The variance and squared bias over the data, if known better than a grid would give them."""
    rates: tuple[float, ...]
    """The powers of n by which those two fall."""

    def at(self, points: Floats, slope: bool = False) -> Floats:
        """A reading at (n, inputs) points, with or without data near. Slopes only if asked for."""


class AutoRegression(CellStore):
    """A curve that is fitted afresh from the cells."""

    name = "auto"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._fitted: tuple[Cells, Fitted | None] | None = None

    def predict(self, points: Floats, derivative: int = 0) -> Floats:
        reading = self._read(points, bool(derivative))
        values = reading[SLOPE:].T if derivative else reading[ESTIMATE].T
        return (values if self.settings.covariates else values[:, 0]).copy()

    def curve(self, points: Floats | None) -> Curve:
        settings, fit, mass = self.settings, self._fit(), None
        if points is None and fit:
            points, mass = grid(fit.design, settings.lower, settings.upper)
        elif points is None:
            points = np.empty((0, settings.inputs))
        reading = self._read(points)
        bands, spread = _bands(reading)
        estimate, lower, upper = bands if settings.covariates else bands[..., 0]
        bandwidth = fit.bandwidth if fit else np.full(settings.inputs, np.nan)
        errors = self._errors(fit, points, mass, reading) if fit else []
        return Curve(points, estimate, lower, upper, bandwidth, errors, mass, spread)

    def _read(self, points: Floats, slope: bool = False) -> Floats:
        """A reading that is NaN wherever there is no data to speak from."""
        settings, fit = self.settings, self._fit()
        if fit is None:
            return np.full((SLOPE + settings.inputs, 1 + settings.covariates, len(points)), np.nan)
        # Every search along the first input starts where the last point's ended.
        order = points[:, 0].argsort(kind="stable")
        points = points.take(order, axis=0)
        ordered = fit.at(points, slope)
        ordered[:, :, unsupported(fit.design, points)] = np.nan
        reading = np.empty_like(ordered)
        reading[:, :, order] = ordered
        return reading

    def _errors(
        self, fit: Fitted, points: Floats, mass: Floats | None, reading: Floats
    ) -> list[ErrorTerm]:
        """The MSE over `at`, or else over the data, reusing `reading` if it is for that."""
        settings = self.settings
        if settings.at is not None:
            reading = reading if np.array_equal(points, settings.at) else self._read(settings.at)
            errors = _mean_errors(reading, np.ones(len(settings.at)))
        elif fit.errors:
            errors = fit.errors
        elif mass is not None:
            errors = _mean_errors(reading, mass)
        else:
            points, mass = grid(fit.design, settings.lower, settings.upper)
            errors = _mean_errors(self._read(points), mass)
        return list(map(ErrorTerm, errors, fit.rates)) if sum(errors) >= 0 else []

    def _fit(self) -> Fitted | None:
        cells = self.cells()
        if self._fitted is None or self._fitted[0] is not cells:
            self._fitted = cells, self._fit_to(cells) if len(cells.weight) else None
        return self._fitted[1]

    def _fit_to(self, cells: Cells) -> Fitted | None:
        design = design_of(cells, self.settings.period)
        return None if dependent(design) else SplineFit(design, self.settings.degree)


@compiled
def _bands(reading: Floats) -> tuple[Floats, Floats]:
    """The estimate and the ends of its 95% band, (3, points, curves), and the spread of y."""
    _, curves, count = reading.shape
    bands, spread = np.empty((3, count, curves)), np.empty(count)
    for point in range(count):
        # Student's quantile, to 2% from one degree of freedom on.
        inverse = 1 / reading[FREEDOM, 0, point]
        quantile = 1.96 + 2.4 * inverse + 3 * inverse**2 + 5.3 * inverse**4
        spread[point] = math.sqrt(reading[NOISE, 0, point]) if inverse > 0 else math.nan
        for j in range(curves):
            half = quantile * math.sqrt(
                reading[VARIANCE, j, point] + reading[SQUARED_BIAS, j, point]
            )
            bands[0, point, j] = estimate = reading[ESTIMATE, j, point]
            bands[1, point, j], bands[2, point, j] = estimate - half, estimate + half
    return bands, spread


@compiled
def _mean_errors(reading: Floats, mass: Floats) -> tuple[float, float]:
    """The variance and squared bias, summed over curves and averaged where they are known."""
    variance = squared_bias = total = 0.0
    for point in range(len(mass)):
        if reading[FREEDOM, 0, point] > 0:
            total += mass[point]
            for j in range(reading.shape[1]):
                variance += mass[point] * reading[VARIANCE, j, point]
                squared_bias += mass[point] * reading[SQUARED_BIAS, j, point]
    return variance / total, squared_bias / total
