"""The automatic `Regression` and `VaryingCoefficient`: cells, smoothed when they are read."""

import numpy as np

from estimators.arrays import Floats
from estimators.auto_regression.compiled import compiled
from estimators.auto_regression.evaluate import (
    DEVIATION,
    ESTIMATE,
    RESIDUAL_SD,
    SLOPE,
    SQUARED_BIAS,
)
from estimators.auto_regression.grid import grid
from estimators.auto_regression.smoother import Smoother, smoother_for
from estimators.auto_regression.window import TRIWEIGHT
from estimators.cells import Cells, CellStore
from estimators.kernels import GAUSSIAN, KERNELS
from estimators.method import Curve, ErrorTerm
from estimators.settings import Settings

UNSEEN_ERROR = 1.3
"""A fit's mean squared error over its variance: the bias that a well-chosen bandwidth leaves, and
the noise in the choice. Higher widens the bands."""
ORDER = 2.4
"""The MSE is taken to have fallen as n^(-2 ORDER / (2 ORDER + inputs)). A line's order is 2 and a
cubic's 4, but kinks and early counts hold both back."""
MOST_CUBIC_COVARIATES = {1: 15, 2: 5}
"""With more covariates than this, by inputs, only lines are tried: time grows as their cube."""


class AutoRegression(CellStore):
    """Local polynomials whose bandwidth and degree are chosen afresh from the cells."""

    name = "auto"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._smoothed: tuple[Cells, Smoother] | None = None

    def predict(self, points: Floats, derivative: int = 0) -> Floats:
        results = self._results(points, derivative)
        values = np.moveaxis(results[SLOPE:], 0, -1) if derivative else results[ESTIMATE]
        return np.ascontiguousarray(values if self.settings.covariates else values[:, 0])

    def curve(self, points: Floats | None) -> Curve:
        settings, cells = self.settings, self.cells()
        if not len(cells.weight):
            points = np.empty((0, settings.inputs)) if points is None else points
            blanks = (np.full((len(points), *settings.value_shape), np.nan) for _ in range(3))
            bandwidth, spread = np.full(settings.inputs, np.nan), np.full(len(points), np.nan)
            return Curve(points, *blanks, bandwidth, residual_sd=spread, set_aside=cells.set_aside)

        smoother = self._smoother()
        noise = smoother.inflation, smoother.freedom
        own, mass = self._grid() if settings.at is None or points is None else (settings.at, None)
        judged = own if settings.at is None else settings.at
        results = self._results(judged)
        bands, mse = _bands(results, *noise, mass if settings.at is None else np.ones(len(judged)))
        points, mass = (own, mass) if points is None else (points, None)
        if points is not judged and not np.array_equal(points, judged):
            results = self._results(points)
            bands, _ = _bands(results, *noise, np.ones(len(points)))
        estimate, lower, upper = bands if settings.covariates else bands[..., 0]
        return Curve(
            points,
            estimate,
            lower,
            upper,
            smoother.bandwidth,
            [ErrorTerm(mse, 2 * ORDER / (2 * ORDER + settings.inputs))] if mse >= 0 else [],
            mass,
            results[RESIDUAL_SD, :, 0].copy(),
            set_aside=cells.set_aside,
        )

    def _results(self, points: Floats, derivative: int = 0) -> Floats:
        """As `evaluate`. A local constant has no slope, so a line stands in for it there."""
        if not len(self.cells().weight):
            shape = SLOPE + self.settings.inputs, len(points), 1 + self.settings.covariates
            return np.full(shape, np.nan)
        smoother = self._smoother()
        if derivative:
            smoother = smoother._replace(degrees=np.maximum(smoother.degrees, 1))
        return smoother.at(points)

    def _grid(self) -> tuple[Floats, Floats]:
        smoother = self._smoother()
        return grid(smoother.design, smoother.frame, self.settings.lower, self.settings.upper)

    def _smoother(self) -> Smoother:
        cells = self.cells()
        if self._smoothed is None or self._smoothed[0] is not cells:
            self._smoothed = cells, self._smooth(cells)
        return self._smoothed[1]

    def _smooth(self, cells: Cells) -> Smoother:
        settings = self.settings
        kernel = KERNELS[settings.kernel].code
        if settings.degree is not None:
            degrees = [settings.degree]
        else:
            degrees = (
                [1, 3] if settings.covariates <= MOST_CUBIC_COVARIATES[settings.inputs] else [1]
            )
        kernel = TRIWEIGHT if kernel == GAUSSIAN else kernel
        return smoother_for(cells, settings.period, kernel, np.array(degrees))


@compiled
def _bands(results: Floats, inflation: float, freedom: float, mass: Floats) -> tuple[Floats, float]:
    """The estimate with its 95% band, (3, points, 1 + q), and the mean squared error over `mass`."""
    # Student's quantile, to 4% from one degree of freedom on.
    quantile = (
        1.96 + 2.4 / freedom + 2.8 / freedom**2 + 5.5 / freedom**4 if freedom > 0.5 else np.nan
    )
    _, count, width = results.shape
    bands, errors, total = np.empty((3, count, width)), 0.0, 0.0
    for place in range(count):
        for j in range(width):
            estimate, variance = results[ESTIMATE, place, j], results[DEVIATION, place, j] ** 2
            error = UNSEEN_ERROR * inflation * variance + results[SQUARED_BIAS, place, j]
            bands[0, place, j] = estimate
            bands[1, place, j] = estimate - quantile * np.sqrt(error)
            bands[2, place, j] = estimate + quantile * np.sqrt(error)
            if quantile * error >= 0:
                errors += mass[place] * error
                total += mass[place] / width
    return bands, errors / total
