"""The automatic `Regression` and `VaryingCoefficient`: cells, smoothed when they are read."""

import math
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from estimators.arrays import Floats
from estimators.auto_regression.evaluate import ESTIMATE, RESIDUAL_SD, SLOPE, SQUARED_BIAS, VARIANCE
from estimators.auto_regression.smoother import smoother_for
from estimators.auto_regression.window import TRIWEIGHT
from estimators.cells import Cells, CellStore
from estimators.compiling import compiled
from estimators.kernels import GAUSSIAN, KERNELS
from estimators.method import Curve, ErrorTerm
from estimators.settings import Settings

MOST_CUBIC_COVARIATES = {1: 15, 2: 5}
"""With more covariates than this, by inputs, only lines are tried: time grows as their cube."""


class Fit(Protocol):
    """A curve through some cells."""

    def at(self, points: Floats, slope: bool = False) -> Floats:
        """Laid out as by `evaluate`, with every allowance made in the variance and the bias."""

    def grid(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """Points that follow the data, and the weight of the data at each."""

    @property
    def bandwidth(self) -> Floats: ...

    @property
    def freedom(self) -> float:
        """The residual degrees of freedom."""

    @property
    def rates(self) -> tuple[float, float]:
        """The powers of n by which the variance and the squared bias fall."""


class AutoRegression(CellStore):
    """Local polynomials whose bandwidth and degree are chosen afresh from the cells."""

    name = "auto"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._fitted: tuple[Cells, Fit] | None = None

    def predict(self, points: Floats, derivative: int = 0) -> Floats:
        settings, fit = self.settings, self._fit()
        if fit is None:
            slopes = (settings.inputs,) * derivative
            return np.full((len(points), *settings.value_shape, *slopes), np.nan)
        results = _in_any_order(fit, points, bool(derivative))
        values = np.moveaxis(results[SLOPE:], 0, -1) if derivative else results[ESTIMATE]
        return (values if settings.covariates else values[:, 0]).copy()

    def curve(self, points: Floats | None) -> Curve:
        settings, fit, set_aside = self.settings, self._fit(), self.cells().set_aside
        if fit is None:
            points = np.empty((0, settings.inputs)) if points is None else points
            blank, spread = self.predict(points), np.full(len(points), np.nan)
            bandwidth = np.full(settings.inputs, np.nan)
            bounds = blank.copy(), blank.copy()
            return Curve(points, blank, *bounds, bandwidth, (), None, spread, None, set_aside)

        mass = None
        if points is None:
            points, mass = fit.grid(settings.lower, settings.upper)
            results = fit.at(points)
        else:
            results = _in_any_order(fit, points)
        bands = _bands(results, fit.freedom)
        bands = bands if settings.covariates else bands[..., 0]
        errors = self._errors(fit, points, mass, results)
        spread = results[RESIDUAL_SD, :, 0] if fit.freedom > 0.5 else np.full(len(points), np.nan)
        return Curve(
            points,
            bands[0],
            bands[1],
            bands[2],
            fit.bandwidth,
            errors,
            mass,
            spread,
            None,
            set_aside,
        )

    def _errors(
        self, fit: Fit, points: Floats, mass: Floats | None, results: Floats
    ) -> list[ErrorTerm]:
        """The MSE over `at`, or else over the data, reusing `results` if they are for that."""
        settings = self.settings
        if settings.at is not None:
            mass = np.ones(len(settings.at))
            if not np.array_equal(points, settings.at):
                results = _in_any_order(fit, settings.at)
        elif mass is None:
            points, mass = fit.grid(settings.lower, settings.upper)
            results = fit.at(points)
        variance, squared_bias = _mean_errors(results, mass)
        if not (fit.freedom > 0.5 and variance + squared_bias >= 0):
            return []
        variance_rate, bias_rate = fit.rates
        if variance_rate == bias_rate:
            return [ErrorTerm(variance + squared_bias, variance_rate)]
        return [ErrorTerm(variance, variance_rate), ErrorTerm(squared_bias, bias_rate)]

    def _fit(self) -> Fit | None:
        cells = self.cells()
        if not len(cells.weight):
            return None
        if self._fitted is None or self._fitted[0] is not cells:
            self._fitted = cells, self._fit_to(cells)
        return self._fitted[1]

    def _fit_to(self, cells: Cells) -> Fit:
        settings = self.settings
        return smoother_for(cells, settings.period, quick_kernel(settings), degrees_for(settings))


def _in_any_order(fit: Fit, points: Floats, slope: bool = False) -> Floats:
    """`fit.at`, for points that may be scattered. Neighbours in the order share their work."""
    order = points[:, 0].argsort(kind="stable")
    ordered = fit.at(points.take(order, axis=0), slope)
    results = np.empty_like(ordered)
    results[:, order] = ordered
    return results


def quick_kernel(settings: Settings) -> int:
    """The code of the kernel to use where the bandwidth is chosen from the data."""
    code = KERNELS[settings.kernel].code
    return int(TRIWEIGHT) if code == GAUSSIAN else code


def degrees_for(settings: Settings) -> NDArray[np.int64]:
    """The degrees to choose between."""
    return free_degrees(settings) if settings.degree is None else np.array([settings.degree])


def free_degrees(settings: Settings) -> NDArray[np.int64]:
    """The degrees to choose between if none were given."""
    cubic = settings.covariates <= MOST_CUBIC_COVARIATES[settings.inputs]
    return np.array([1, 3] if cubic else [1])


@compiled
def _bands(results: Floats, freedom: float) -> Floats:
    """The estimate and the ends of its 95% band: (3, points, 1 + q)."""
    # Student's quantile, to 2% from one degree of freedom on.
    quantile = 1.96 + 2.4 / freedom + 3 / freedom**2 + 5.3 / freedom**4 if freedom > 0.5 else np.nan
    _, count, width = results.shape
    bands = np.empty((3, count, width))
    for place in range(count):
        for j in range(width):
            error = math.sqrt(results[VARIANCE, place, j] + results[SQUARED_BIAS, place, j])
            bands[0, place, j] = estimate = results[ESTIMATE, place, j]
            bands[1, place, j] = estimate - quantile * error
            bands[2, place, j] = estimate + quantile * error
    return bands


@compiled
def _mean_errors(results: Floats, mass: Floats) -> tuple[float, float]:
    """The variance and squared bias, summed over coefficients and averaged where they are known."""
    variance = squared_bias = total = 0.0
    for place in range(len(mass)):
        if results[VARIANCE, place, 0] + results[SQUARED_BIAS, place, 0] >= 0:
            total += mass[place]
            for j in range(results.shape[2]):
                variance += mass[place] * results[VARIANCE, place, j]
                squared_bias += mass[place] * results[SQUARED_BIAS, place, j]
    return variance / total, squared_bias / total
