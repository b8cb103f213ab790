"""What the four public classes share: everything around a method.

- A batch is checked in full before anything changes.
- The state is a function of the sequence of rows. Reading never changes it.
"""

import copy
import math
import struct
from collections.abc import Callable
from typing import Any, ClassVar, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from estimators import cmse, intake, keywords
from estimators.arrays import Floats
from estimators.columns import ColumnOrder
from estimators.forgetting import Clock
from estimators.learner import Learner, Reading
from estimators.method import QUANTILES, Curve, Rows
from estimators.settings import Kind, Settings
from estimators.snapshot import SetAside, Snapshot
from estimators.state import Reader, require, seal
from estimators.timeline import Timeline

Truth = Callable[[Floats], ArrayLike]

BUFFERED_VALUES = 4096
"""Single observations wait until there are this many numbers, or until something is read."""

_SETTINGS_SIZE = struct.Struct("<I")
_COUNTS = struct.Struct("<qq?")
_FORMAT_1_COUNTS = struct.Struct("<qqq?")


def read_settings(reader: Reader) -> Settings:
    """The first part of a stored state."""
    return keywords.decode(bytes(reader.raw(*reader.unpack(_SETTINGS_SIZE))))


class Estimator:
    """A curve that is estimated from a stream, in bounded memory."""

    kind: ClassVar[Kind]
    _order: ColumnOrder

    def __init__(self, **settings: Unpack[keywords.Keywords]) -> None:
        truth = settings.get("truth")
        checked = keywords.shared(keywords.parse(self.kind, settings))
        self._begin(checked, truth if callable(truth) else None)
        inputs = self._reading().settings.inputs
        self._order = self._order.checked("inputs", "at", settings.get("at"), inputs)

    def _begin(self, settings: Settings, truth: Truth | None) -> None:
        self._settings = settings
        self._truth = truth if settings.at is None else None
        self._learner: Learner | None = None
        self._order = ColumnOrder()
        self._n = 0
        self._cmse_start = cmse.first_count(settings)
        self._measured = None
        if self._truth is not None or settings.truth is not None:
            self._measured = cmse.Measurements(due=self._cmse_start)
        self._clock = Clock(settings.half_life, settings.timed) if settings.half_life else None
        self._timeline: Timeline | None = None
        self._preview: Self | None = None
        self._pending: list[float] = []
        self._buffers = self._takes_scalars = False

    def _adopt(self, learner: Learner) -> None:
        """Fix the number of inputs."""
        self._learner = learner
        self._settings = settings = learner.settings
        if settings.timed and not self._timeline:
            self._timeline = Timeline(settings)
        self._buffers = not (settings.timed or self._truth)
        self._takes_scalars = self._buffers and settings.inputs == 1

    @property
    def n(self) -> int:
        """How many observations were given, those set aside included."""
        self._flush()
        return self._n + (self._timeline.waiting if self._timeline else 0)

    def set_aside(self) -> tuple[int, list[SetAside]]:
        """A snapshot's `set_aside` and `set_aside_values`, without the cost of a fit."""
        if preview := self._settled():
            return preview.set_aside()
        screen, misdated = self._reading().screen, self._timeline.waiting if self._timeline else 0
        return screen.dropped + misdated, screen.dropped_values()

    def predict(self, points: ArrayLike, derivative: int = 0) -> Floats:
        """The estimate at (m,) or (m, inputs) points; NaN where there is no data to speak from.

        A point that holds NaN, or a masked value, gives NaN. `derivative=1` gives the slope, with a
        last axis for the inputs if there are several.
        """
        if derivative not in (0, 1) or (derivative and self.kind == "density"):
            wanted = "0 for a density" if self.kind == "density" else "0, or 1 for the slope"
            raise ValueError(f"derivative is {derivative!r}, but must be {wanted}")
        (settings, method, *_), places = self._reading_at("points", points, missing=True)

        def estimate(known: Floats) -> Floats:
            values = method.predict(intake.wrapped(settings, known), int(derivative))
            self._blank_outside(settings, known, values)
            return values

        values = intake.where_known(estimate, places)
        return values[..., 0] if derivative and settings.inputs == 1 else values

    def snapshot(self, at: ArrayLike | None = None) -> Snapshot:
        """The estimate with its bands and errors, at the estimator's own points or at `at`."""
        if preview := self._settled():
            return preview.snapshot(at)
        if at is None:
            reading = self._reading()
            places = None if reading.settings.at is None else reading.settings.at.copy()
        else:
            reading, places = self._reading_at("at", at)
        (settings, method, monitor, _), (set_aside, set_aside_values) = reading, self.set_aside()
        if places is None:
            curve = method.curve(None)
            places = curve.points
        else:
            curve = method.curve(intake.wrapped(settings, places))
            self._blank_outside(settings, places, curve.estimate, curve.lower, curve.upper)
        mse, mean_mse, measured = self._errors(curve)
        quantiles, drift = curve.quantiles, None
        if monitor:
            drift = monitor.drift(intake.wrapped(settings, places))
            self._blank_outside(settings, places, drift.recent)
        return Snapshot(
            method=method.name,
            n=self.n,
            points=places[:, 0] if settings.inputs == 1 else places,
            estimate=curve.estimate,
            lower=curve.lower,
            upper=curve.upper,
            bandwidth=curve.bandwidth.copy(),
            mse=mse,
            cmse=mean_mse,
            cmse_basis="measured" if measured else "estimated",
            residual_sd=curve.residual_sd,
            quantiles=None
            if quantiles is None
            else dict(zip(QUANTILES, quantiles.tolist(), strict=True)),
            set_aside=set_aside,
            set_aside_values=set_aside_values,
            drift=drift,
        )

    def merge(self, other: Self) -> None:
        """Take in another estimator's observations, in place. The CMSE starts again."""
        if type(other) is not type(self):
            raise ValueError(f"cannot merge a {type(other).__name__} into a {type(self).__name__}")
        self._flush()
        theirs = copy.copy(other)
        sized = self._settings if self._learner else theirs._settings
        ours, others = (
            each.sized(sized.inputs, sized.covariates) if sized.inputs and not each.inputs else each
            for each in (self._settings, theirs._settings)
        )
        if difference := keywords.difference(ours, others):
            raise ValueError(f"cannot merge estimators that differ in {difference}")
        if self._learner and theirs._learner:
            self._learner.check_merge(theirs._learner)
        self._order = self._order.merged(theirs._order)
        if theirs._learner is None:
            return
        learner = self._learner or Learner(sized)
        self._adopt(learner)
        if self._clock and theirs._clock:
            for side, factor in zip((self, theirs), self._clock.merge(theirs._clock), strict=True):
                side._fade(factor)
        learner.merge(theirs._learner)
        self._n += theirs._n
        self._cmse_start = max(self._n, cmse.first_count(sized))
        if self._measured:
            self._measured = cmse.Measurements(self._cmse_start, last_n=max(self._n - 1, 0))
            self._measure(np.ones(1))
        if self._timeline and theirs._timeline:
            self._count(*self._timeline.merge(theirs._timeline))

    def to_bytes(self) -> bytes:
        """The whole state, settings included, for `from_bytes`."""
        self._flush()
        settings = keywords.encode(self._settings)
        parts: list[bytes | np.ndarray] = [
            _SETTINGS_SIZE.pack(len(settings)),
            settings,
            _COUNTS.pack(self._n, self._cmse_start, bool(self._measured)),
            self._order.dump(),
        ]
        if self._measured:
            parts.append(self._measured.dump())
        if self._clock:
            parts.append(self._clock.dump())
        if self._learner:
            parts += self._learner.dump()
        if self._timeline:
            parts.append(self._timeline.dump())
        return seal(parts)

    @classmethod
    def _load(cls, settings: Settings, reader: Reader, truth: Truth | None) -> Self:
        self = cls.__new__(cls)
        self._begin(settings, truth)
        outside = 0
        if reader.version == 1:
            self._n, outside, self._cmse_start, measured = reader.unpack(_FORMAT_1_COUNTS)
        else:
            self._n, self._cmse_start, measured = reader.unpack(_COUNTS)
        require(0 <= outside <= self._n < 2**62 and self._cmse_start > 0, "counts")
        self._order = ColumnOrder.load(reader)
        if measured:
            measurements = cmse.Measurements.load(reader, self._n)
            self._measured = measurements if self._measured else None
        elif self._measured:
            self._cmse_start = max(self._n + 1, self._cmse_start)
            self._measured = cmse.Measurements(self._cmse_start, last_n=self._n)
        if self._clock:
            self._clock.load(reader)
        if settings.inputs:
            self._adopt(Learner.load(settings, reader, self._n, outside))
        else:
            require(self._n == 0, "counts")
            self._reading()
        if self._timeline:
            self._timeline.load(reader, self._clock)
        reader.finish()
        return self

    @classmethod
    def _restore(cls, data: bytes, truth: Truth | None) -> Self:
        reader = Reader(data)
        return cls._load(read_settings(reader), reader, truth)

    def __reduce__(self) -> tuple:
        """Copies and pickles go through the stored form, so that they share nothing."""
        return self._restore, (self.to_bytes(), self._truth)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.n:,} observations>"

    def _update(self, x: Any, covariates: Any, y: Any, weights: Any, time: Any) -> None:
        """Check a batch and count it. `covariates` and `y` are ignored where they do not apply."""
        if self._buffers and weights is None and self._buffer(x, covariates, y):
            return
        self._flush()
        settings, varying = self._settings, self.kind == "varying-coefficient"
        inputs = settings.inputs or settings.implied_inputs
        if self.kind == "density":
            places = intake.table("x", x, inputs)
            y = np.zeros(len(places))
        else:
            y = intake.table("y", y, 1).reshape(-1)
            places = intake.table("u" if varying else "x", x, inputs, len(y))
        count, others = len(y), np.empty((len(y), 0))
        order = self._order.checked("inputs", "u" if varying else "x", x, places.shape[1])
        if varying:
            others = intake.table("x", covariates, settings.covariates, count)
            order = order.checked("covariates", "x", covariates, others.shape[1])
        rows = Rows(places, others, y, intake.weights(weights, count))
        if not count:
            return
        if settings.timed and time is None:
            raise ValueError("half_life is a duration, so update needs time=, in epoch seconds")
        times = intake.column("time", time, count) if settings.timed else None
        if self._learner is None:
            settings = keywords.sized(settings, places.shape[1], others.shape[1])
            if self._truth:
                self._true_values(settings, places[:1])
            self._adopt(Learner(settings))
        self._order = order
        if self._timeline and times is not None:
            rows, times = self._timeline.admit(rows, times)
        self._count(rows, times)

    def _buffer(self, x: Any, covariates: Any, y: Any) -> bool:
        """Let one observation of plain numbers wait, since batching cannot matter."""
        row = intake.plain_row(x, self._settings.inputs)
        if row and self._settings.covariates:
            others = intake.plain_row(covariates, self._settings.covariates)
            row = others and row + others
        if row and self.kind != "density":
            response = intake.plain_row(y, 1)
            row = response and row + response
        self._pending += row
        if len(self._pending) >= BUFFERED_VALUES:
            self._flush()
        return bool(row)

    def _flush(self) -> None:
        """Count the single observations that are waiting."""
        if not self._pending:
            return
        settings = self._settings
        width = settings.inputs + settings.covariates + (self.kind != "density")
        table = np.zeros((len(self._pending) // width, settings.inputs + settings.covariates + 2))
        table[:, :width] = np.array(self._pending, np.float64).reshape(-1, width)
        table[:, -1] = 1.0
        self._pending.clear()
        self._count(Rows.from_table(table, settings.inputs), None)

    def _count(self, rows: Rows, times: Floats | None) -> None:
        self._preview = None
        if self._clock is None:
            self._count_run(rows, None)
            return
        for factor, run, decay in self._clock.advance(len(rows.y), times):
            self._fade(factor)
            self._count_run(rows.part(run), decay)

    def _settled(self) -> Self | None:
        """While rows wait for their times to be believed, a copy in which that is decided."""
        if self._timeline and self._timeline.is_voting and not self._preview:
            preview = copy.copy(self)
            assert preview._timeline
            preview._count(*preview._timeline.settle())
            self._preview = preview
        return self._preview

    def _count_run(self, rows: Rows, decay: Floats | None) -> None:
        """Count rows between which nothing fades, stopping wherever a measurement is due."""
        learner, count = self._learner, len(rows.y)
        assert learner is not None
        if not self._measured:
            self._n += count
            learner.add(rows, decay)
            return
        decay, start = np.ones(count) if decay is None else decay, 0
        while start < count:
            run = slice(start, min(count, start + self._measured.due - self._n))
            self._n += run.stop - start
            learner.add(rows.part(run), decay[run])
            self._measure(decay[run])
            start = run.stop

    def _fade(self, factor: float) -> None:
        if factor != 1 and self._learner:
            self._learner.fade(factor)
            if self._measured:
                self._measured.fade(factor)

    def _reading(self, inputs: int = 0) -> Reading:
        """What to read from. Before the first update, empty parts of the likely size."""
        if preview := self._settled():
            return preview._reading()
        self._flush()
        if self._learner:
            return self._learner.reading()
        settings = self._settings
        covariates = int(self.kind == "varying-coefficient")
        if covariates and settings.truth is not None:
            covariates = settings.truth.shape[1] - 1
        sized = keywords.sized(settings, inputs or settings.implied_inputs or 1, covariates)
        return Learner(sized).reading()

    def _reading_at(self, name: str, points: Any, missing: bool = False) -> tuple[Reading, Floats]:
        inputs = self._settings.inputs or self._settings.implied_inputs
        places = intake.table(name, points, inputs, missing=missing)
        self._order.checked("inputs", name, points, places.shape[1])
        return self._reading(places.shape[1]), places.copy()

    def _blank_outside(self, settings: Settings, points: Floats, *results: Floats) -> None:
        if settings.confined:
            outside = ~intake.inside(settings, intake.wrapped(settings, points))
            for values in results:
                values[outside] = 0.0 if self.kind == "density" else np.nan

    def _errors(self, curve: Curve) -> tuple[float | None, float | None, bool]:
        """The MSE, the CMSE, and whether they are measured."""
        n, begun = self._n, self._n >= self._cmse_start
        if self._measured:
            mse = self._measured_mse()
            return mse, self._measured.mean(n, mse) if begun else None, True
        mse = float(sum(term.size for term in curve.error))
        if not (curve.error and math.isfinite(mse)):
            return None, None, False
        if not begun:
            return mse, None, False
        half_life = self._clock.rows_per_half_life if self._clock else math.inf
        mean = sum(
            float(size) * cmse.hindsight(float(rate), float(self._cmse_start), float(n), half_life)
            for size, rate in curve.error
        )
        return mse, mean if math.isfinite(mean) else None, False

    def _measure(self, decay: Floats) -> None:
        assert self._measured is not None
        self._measured.count(decay)
        if self._n == self._measured.due:
            mse = None
            try:
                mse = self._measured_mse()
            finally:
                self._measured.record(self._n, mse)

    def _measured_mse(self) -> float | None:
        if self._learner is None:
            return None
        settings, method, *_ = self._learner.reading()
        if settings.at is not None and settings.truth is not None:
            estimate = method.predict(intake.wrapped(settings, settings.at))
            self._blank_outside(settings, settings.at, estimate)
            return cmse.squared_error(estimate, settings.truth, None, False)
        curve = method.curve(None)
        if not len(curve.points):
            return None
        truth = self._true_values(settings, curve.points)
        return cmse.squared_error(curve.estimate, truth, curve.mass, self.kind == "density")

    def _true_values(self, settings: Settings, points: Floats) -> Floats:
        assert self._truth is not None
        values = np.asarray(self._truth((points[:, 0] if settings.inputs == 1 else points).copy()))
        shape = (len(points), *settings.value_shape)
        if values.size != math.prod(shape):
            raise ValueError(f"truth gave shape {values.shape} for {shape[0]} points; give {shape}")
        return values.reshape(shape)
