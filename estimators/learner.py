"""What an estimator knows once its number of inputs is fixed: a screen, a method and a monitor.

Every row meets the screen first, so neither the method nor the drift monitor sees an absurd one.
"""

from typing import NamedTuple, Self, cast

import numpy as np

from estimators import intake
from estimators.arrays import Floats
from estimators.dispatch import method_class
from estimators.drift import Monitor
from estimators.method import ConditionalDistribution, CurveEstimate, Method, Observations
from estimators.screen import Passed, Screen
from estimators.settings import EstimatorSettings
from estimators.snapshot import Drift
from estimators.state import Reader, require, seal


class LearnerParts(NamedTuple):
    method: Method
    monitor: Monitor | None


class Reading(NamedTuple):
    """The parts with every row that counts so far, the held ones included. Never add to them."""

    settings: EstimatorSettings
    method: Method
    monitor: Monitor | None
    screen: Screen

    def predict(self, points: Floats, derivative: int = 0) -> Floats:
        values = self.method.predict(intake.wrapped(self.settings, points), derivative)
        self._blank_outside(points, values)
        return values

    def quantile(self, points: Floats, levels: Floats) -> Floats:
        method = cast(ConditionalDistribution, self.method)
        values = method.quantile(intake.wrapped(self.settings, points), levels)
        self._blank_outside(points, values)
        return values

    def cdf(self, points: Floats, y: Floats) -> Floats:
        method = cast(ConditionalDistribution, self.method)
        values = method.cdf(intake.wrapped(self.settings, points), y)
        self._blank_outside(points, values)
        return values

    def curve(self, points: Floats | None, levels: tuple[float, ...] = ()) -> CurveEstimate:
        """With the quantile curves at these `levels`, if the method has them."""
        places = None if points is None else intake.wrapped(self.settings, points)
        if self.settings.has_quantile_curves:
            curve = cast(ConditionalDistribution, self.method).curve(places, np.array(levels))
        else:
            curve = self.method.curve(places)
        if points is None or not self.settings.confined:
            return curve
        fan = () if curve.fan is None else (curve.fan.T,)
        self._blank_outside(points, curve.estimate, curve.lower, curve.upper, *fan)
        return curve._replace(points=points)

    def drift(self, points: Floats) -> Drift | None:
        if not self.monitor:
            return None
        drift = self.monitor.drift(intake.wrapped(self.settings, points))
        self._blank_outside(points, drift.recent)
        return drift

    def _blank_outside(self, points: Floats, *results: Floats) -> None:
        """Beyond the bounds a density is 0, and any other curve unknown."""
        settings = self.settings
        if settings.confined:
            x = intake.wrapped(settings, points)
            outside = ~np.all((x >= settings.lower) & (x <= settings.upper), axis=1)
            for values in results:
                values[outside] = 0.0 if settings.is_density else np.nan


class Learner:
    """Screens rows, and hands those that pass to the method and the monitor."""

    def __init__(self, settings: EstimatorSettings, parts: LearnerParts | None = None) -> None:
        self.settings = settings
        self._parts = parts or _empty_parts(settings)
        self._screen = Screen(settings, self._parts.method.largest)
        self._reading: Reading | None = None

    def add(self, rows: Observations, decay: Floats | None) -> None:
        """Count rows, whose weights `half_life` multiplies by `decay`."""
        self._reading = None
        weights = rows.weights if decay is None else rows.weights * decay
        stop = self._screen.pass_plain(rows)
        if stop:
            plain = rows if stop == len(weights) else rows.part(slice(stop))
            faded = plain if decay is None else plain._replace(weights=weights[:stop])
            self._learn(self._parts, faded, plain.weights)
        if stop < len(weights):
            for passed in self._screen.sift(rows, weights, stop):
                self._parts = self._with(self._parts, passed)

    def fade(self, factor: float) -> None:
        self._reading = None
        self._screen.fade(factor)
        self._parts.method.fade(factor)
        if self._parts.monitor:
            self._parts.monitor.fade(factor)

    def check_merge(self, other: Self) -> None:
        self._parts.method.check_merge(other._parts.method)

    def merge(self, other: Self) -> None:
        self._reading = None
        theirs_count, passed = self._screen.merge(other._screen)
        method, monitor = self._parts = _empty_parts(self.settings) if passed.void else self._parts
        if theirs_count:
            method.merge(other._parts.method)
            if monitor and other._parts.monitor:
                monitor.merge(other._parts.monitor)
        self._learn(self._parts, passed.rows, passed.given)

    def reading(self) -> Reading:
        """What to read from. Held rows that would count if the stream ended go into a copy."""
        if self._reading is None:
            parts, (screen, passed) = self._parts, self._screen.closed()
            if passed:
                parts = self._with(self._copied_parts(), passed)
            self._reading = Reading(self.settings, *parts, screen)
        return self._reading

    def dump(self) -> list[bytes | np.ndarray]:
        return [*_dump_parts(self._parts), *self._screen.dump()]

    @classmethod
    def load(cls, settings: EstimatorSettings, reader: Reader, n: int, outside: int) -> Self:
        """Undo `dump`, for `n` rows. Format 1 counted those `outside` the bounds apart."""
        self = cls(settings, _load_parts(settings, reader))
        if reader.version > 1:
            self._screen.load(reader)
            require(self._screen.n == n, "counts")
            return self
        # Format 1 had no screen before the method, and its monitor kept absurd rows too.
        method, monitor = self._parts
        assert method.unscreened is not None
        passed = self._screen.inherit(method.unscreened, n, outside)
        method.unscreened = None
        self._learn(LearnerParts(method, None), passed.rows, passed.given)
        if monitor and self._screen.passed:
            monitor.keep_only(self._screen.believes)
        elif monitor:  # Every row is held, and will reach the monitor when it passes.
            self._parts = LearnerParts(method, Monitor(settings))
        return self

    def _copied_parts(self) -> LearnerParts:
        if not self._screen.passed:
            return _empty_parts(self.settings)
        return _load_parts(self.settings, Reader(seal(_dump_parts(self._parts))))

    def _with(self, parts: LearnerParts, passed: Passed) -> LearnerParts:
        parts = _empty_parts(self.settings) if passed.void else parts
        self._learn(parts, passed.rows, passed.given)
        return parts

    def _learn(self, parts: LearnerParts, rows: Observations, given: Floats) -> None:
        if not len(given):
            return
        if self.settings.confined and self.settings.period.any():
            rows = rows._replace(x=intake.wrapped(self.settings, rows.x))
        parts.method.add(rows)
        if parts.monitor:
            parts.monitor.add(rows._replace(weights=given))


def _empty_parts(settings: EstimatorSettings) -> LearnerParts:
    method = method_class(settings)(settings)
    return LearnerParts(method, Monitor(settings) if settings.drift else None)


def _dump_parts(parts: LearnerParts) -> list[bytes | np.ndarray]:
    return [*parts.method.dump(), *(parts.monitor.dump() if parts.monitor else ())]


def _load_parts(settings: EstimatorSettings, reader: Reader) -> LearnerParts:
    method, monitor = method_class(settings).load(settings, reader), None
    if settings.drift:
        monitor = Monitor(settings)
        monitor.load(reader)
    return LearnerParts(method, monitor)
