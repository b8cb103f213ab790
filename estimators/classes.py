"""The estimators, and `from_bytes`."""

from dataclasses import replace
from functools import lru_cache
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from estimators import intake, keywords
from estimators.arrays import Floats
from estimators.cmse import Truth
from estimators.dispatch import method_class
from estimators.estimator import BUFFERED_VALUES, Estimator, read_settings
from estimators.intake import LARGEST_FLOAT, NUMBER
from estimators.method import Distribution
from estimators.online import SumsAtPoints
from estimators.settings import EstimatorSettings
from estimators.state import Reader, StateError


class Density(Estimator):
    """The probability density of a stream; with `c`, Kong and Xia's (2.5).

    >>> density = Density(c=1.0, alpha=0, at=[0.0])
    >>> density.update([-1.0, 1.0])
    >>> density.predict([0.0]).round(3)
    array([0.242])
    """

    kind = "density"

    def update(
        self, x: ArrayLike, *, weights: ArrayLike | None = None, time: ArrayLike | None = None
    ) -> None:
        """Count one observation or a batch, shaped (n,) or (n, inputs)."""
        if (
            isinstance(x, NUMBER)
            and self._takes_scalars
            and weights is None
            and abs(x) <= LARGEST_FLOAT
        ):
            self._pending.append(x)
            if len(self._pending) >= BUFFERED_VALUES:
                self._flush()
        else:
            self._update(x, None, None, weights, time)

    def cdf(self, points: ArrayLike) -> Floats:
        """The probability of a value up to each point, or NaN at NaN. For one input."""
        cdf = self._distribution("cdf").cdf
        places = intake.table("points", points, 1, missing=True)
        return intake.where_known(lambda known: cdf(known.reshape(-1)), places)

    def quantile(self, probabilities: ArrayLike) -> Floats:
        """The value below which each share of the distribution lies. For one input."""
        return self._distribution("quantile").quantile(_shares("probabilities", probabilities))

    def _distribution(self, name: str) -> Distribution:
        settings, method, *_ = self._reading()
        if settings.inputs != 1:
            raise ValueError(f"{name} needs a density of one input, not of {settings.inputs}")
        return cast(Distribution, method)


class _Response(Estimator):
    """An estimator of y given x."""

    def update(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        time: ArrayLike | None = None,
    ) -> None:
        """Count one observation or a batch: `x` is (n,) or (n, inputs), and `y` is (n,)."""
        if (
            isinstance(x, NUMBER)
            and isinstance(y, NUMBER)
            and self._takes_scalars
            and weights is None
            and abs(x) <= LARGEST_FLOAT >= abs(y)
        ):
            self._pending += x, y
            if len(self._pending) >= BUFFERED_VALUES:
                self._flush()
        else:
            self._update(x, None, y, weights, time)


class Regression(_Response):
    """The mean of y given x, by a penalised spline; with `c`, Kong and Xia's (3.2) and (3.5).

    >>> curve = Regression(c=1.0, at=[1.5])
    >>> curve.update([0, 1, 2, 3], [1, 3, 5, 7])
    >>> curve.predict([1.5]).round(3), curve.predict([1.5], derivative=1).round(3)
    (array([4.]), array([2.]))
    """

    kind = "regression"


class QuantileRegression(_Response):
    """The whole distribution of y given x. `predict` gives its median.

    >>> x = np.linspace(0, 10, 2001)
    >>> curve = QuantileRegression()
    >>> curve.update(x, np.where(np.arange(2001) % 5, 2 * x, 0))  # every fifth row is 0
    >>> curve.quantile([5.0], [0.1, 0.5]).round(1), curve.cdf([5.0], [1.0]).round(2)
    (array([[ 0., 10.]]), array([0.2]))
    """

    kind = "quantile-regression"

    def quantile(self, points: ArrayLike, levels: ArrayLike) -> Floats:
        """(m, levels): the y that each share of the rows is at or below, at each point."""
        reading, places = self._reading_at("points", points, missing=True)
        shares = _shares("levels", levels)
        return intake.where_known(lambda known: reading.quantile(known, shares), places)

    def cdf(self, points: ArrayLike, y: ArrayLike) -> Floats:
        """(m,): the chance of a value up to y at each point. One y may serve for all points."""
        reading, places = self._reading_at("points", points, missing=True)
        rows = np.column_stack([places, intake.column("y", y, len(places), missing=True)])
        return intake.where_known(lambda known: reading.cdf(known[:, :-1], known[:, -1]), rows)


class NearestNeighbor(_Response):
    """The mean of y given x, smoothed over the ranks of x, after Doksum, Jiang, Sun and Wang."""

    kind = "nearest-neighbor"


class VaryingCoefficient(Estimator):
    """The model y = g0(u) + g1(u) x1 + ... + gq(u) xq; with `c`, Kong and Xia's (4.1) and (4.7).

    >>> model = VaryingCoefficient(c=1.0, degree=0, at=[0.5])
    >>> model.update([0.4, 0.5, 0.6], [0, 1, 2], [1, 4, 7])
    >>> model.predict([0.5]).round(3)
    array([[1., 3.]])
    """

    kind = "varying-coefficient"

    def update(
        self,
        u: ArrayLike,
        x: ArrayLike,
        y: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        time: ArrayLike | None = None,
    ) -> None:
        """Count one observation or a batch: `u` is (n,) or (n, inputs), and `x` (n,) or (n, q)."""
        self._update(u, x, y, weights, time)


CLASSES: dict[str, type[Estimator]] = {
    cls.kind: cls
    for cls in (Density, Regression, QuantileRegression, VaryingCoefficient, NearestNeighbor)
}


def _shares(name: str, values: ArrayLike) -> Floats:
    shares = intake.table(name, values, 1).reshape(-1)
    for share in shares[(shares < 0) | (shares > 1)][:1]:
        raise ValueError(f"{name} holds {share}; give numbers from 0 to 1")
    return shares


def from_bytes(data: bytes, *, truth: Truth | None = None, read_as: Estimator | None = None) -> Any:
    """The estimator whose `to_bytes` gave `data`. Raises `StateError` for anything else.

    A function cannot be stored, so an estimator with a callable `truth` and no `at` needs it
    passed again. Without it, MSE and CMSE go on as estimated.

    `read_as` is an estimator of the same kind, whose `quantiles` and `at` take the place of the
    stored ones. `at` cannot change where the state holds sums or true values at its points.
    """
    reader = Reader(data)
    settings = read_settings(reader)
    if read_as is not None:
        settings = _read_as(settings, read_as._settings)
    try:
        return CLASSES[settings.kind]._load(settings, reader, truth)
    except StateError:
        raise
    except ValueError as error:
        raise StateError(f"the stored state is damaged ({error})") from error


@lru_cache(maxsize=256)
def _read_as(stored: EstimatorSettings, wanted: EstimatorSettings) -> EstimatorSettings:
    if wanted.kind != stored.kind:
        raise ValueError(f"read_as is a {wanted.kind}, but the state is that of a {stored.kind}")
    settings = replace(stored, at=wanted.at, quantiles=wanted.quantiles)
    if keywords.difference(stored, settings):
        inputs = stored.inputs or settings.implied_inputs or 1
        sized = settings.sized(inputs, stored.covariates or int(stored.is_varying))
        if stored.truth is not None or method_class(sized) is SumsAtPoints:
            raise ValueError("at cannot change: the state holds sums or true values at its points")
    return keywords.shared(settings)
