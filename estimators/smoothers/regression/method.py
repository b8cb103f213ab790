"""The automatic `Regression` and `VaryingCoefficient`: cells, smoothed when they are read."""

import math
from typing import Protocol

import numpy as np

from estimators.arrays import Floats
from estimators.cells import Cells
from estimators.method import CurveEstimate, ErrorTerm
from estimators.numerics.compiling import compiled
from estimators.smoothers.base import Smoother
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
from estimators.uncertainty import student_95


class RegressionFit(Protocol):
    """A curve through some cells."""

    design: Design
    bandwidth: Floats
    errors: tuple[float, float] | None
    """The variance and squared bias over the data, if known better than a grid would give them."""
    rates: tuple[float, ...]
    """The powers of n by which those two fall."""

    def at(self, points: Floats, slope: bool = False) -> Floats:
        """A reading at (n, inputs) points, with or without data near. Slopes only if asked for."""


class AutoRegression(Smoother[RegressionFit]):
    """A curve that is fitted afresh from the cells."""

    def predict(self, points: Floats, derivative: int = 0) -> Floats:
        reading = self._read(points, bool(derivative))
        values = reading[SLOPE:].T if derivative else reading[ESTIMATE].T
        return (values if self.settings.covariates else values[:, 0]).copy()

    def curve(self, points: Floats | None) -> CurveEstimate:
        settings, fit, mass = self.settings, self._fit(), None
        if points is None and fit:
            points, mass = grid(fit.design, settings.lower, settings.upper)
        elif points is None:
            points = np.empty((0, settings.inputs))
        reading = self._read(points)
        bands, residual_sd = _bands(reading)
        estimate, lower, upper = bands if settings.covariates else bands[..., 0]
        bandwidth = fit.bandwidth if fit else np.full(settings.inputs, np.nan)
        errors = self._errors(fit, points, mass, reading) if fit else []
        return CurveEstimate(points, estimate, lower, upper, bandwidth, errors, mass, residual_sd)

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
        self, fit: RegressionFit, points: Floats, mass: Floats | None, reading: Floats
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

    def _fit_to(self, cells: Cells) -> RegressionFit | None:
        design = design_of(cells, self.settings.period)
        return None if dependent(design) else SplineFit(design, self.settings.degree)


@compiled
def _bands(reading: Floats) -> tuple[Floats, Floats]:
    """The estimate and the ends of its 95% band, (3, points, curves), and the residual sd."""
    _, curves, count = reading.shape
    bands, residual_sd = np.empty((3, count, curves)), np.empty(count)
    for point in range(count):
        freedom = reading[FREEDOM, 0, point]
        residual_sd[point] = math.sqrt(reading[NOISE, 0, point]) if freedom > 0 else math.nan
        for j in range(curves):
            error = math.sqrt(reading[VARIANCE, j, point] + reading[SQUARED_BIAS, j, point])
            half = student_95(freedom) * error
            bands[0, point, j] = estimate = reading[ESTIMATE, j, point]
            bands[1, point, j], bands[2, point, j] = estimate - half, estimate + half
    return bands, residual_sd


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
