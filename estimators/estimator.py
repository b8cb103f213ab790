"""What the public classes share: everything around a method.

A batch goes from `intake`, through a `Timeline` and a `Clock` if the estimator forgets, to the
`Learner`. `cmse` keeps the record of its errors.

- A batch is checked in full before anything changes.
- The state is a function of the sequence of rows. Reading never changes it.
"""

import copy
import math
import struct
from typing import Any, ClassVar, Self, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from estimators import cmse, intake, keywords
from estimators.arrays import Floats
from estimators.cmse import Truth
from estimators.columns import ColumnOrder
from estimators.forgetting import Clock
from estimators.learner import Learner, Reading
from estimators.method import Distribution, Observations
from estimators.settings import QUANTILES, EstimatorSettings, Kind
from estimators.snapshot import SetAside, Snapshot
from estimators.state import Reader, require, seal
from estimators.timeline import Timeline

BUFFERED_VALUES = 4096
"""Single observations wait until there are this many numbers, or until something is read."""

_SETTINGS_SIZE = struct.Struct("<I")
_COUNTS = struct.Struct("<qq?")
_FORMAT_1_COUNTS = struct.Struct("<qqq?")


def read_settings(reader: Reader) -> EstimatorSettings:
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

    def _begin(self, settings: EstimatorSettings, truth: Truth | None) -> None:
        self._settings = settings
        self._learner: Learner | None = None
        self._order = ColumnOrder()
        self._n = 0
        self._errors = cmse.ErrorRecord(settings, truth)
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
        self._buffers = not (settings.timed or self._errors.truth)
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

    def alarm(self) -> bool:
        """A snapshot's `drift.alarm`, without the cost of a fit. False without `drift`."""
        monitor = self._reading().monitor
        return monitor is not None and monitor.alarm()

    def predict(self, points: ArrayLike, derivative: int = 0) -> Floats:
        """The estimate at (m,) or (m, inputs) points; NaN where there is no data to speak from.

        A point that holds NaN, or a masked value, gives NaN. `derivative=1` gives the slope, with a
        last axis for the inputs if there are several.
        """
        if derivative not in (0, 1) or (derivative and self.kind == "density"):
            wanted = "0 for a density" if self.kind == "density" else "0, or 1 for the slope"
            raise ValueError(f"derivative is {derivative!r}, but must be {wanted}")
        reading, places = self._reading_at("points", points, missing=True)
        values = intake.where_known(lambda known: reading.predict(known, int(derivative)), places)
        return values[..., 0] if derivative and reading.settings.inputs == 1 else values

    def snapshot(self, at: ArrayLike | None = None, quantiles: ArrayLike | None = None) -> Snapshot:
        """The estimate with its bands and errors, at the estimator's own points or at `at`.

        `quantiles` takes the place of the keyword of that name.
        """
        if preview := self._settled():
            return preview.snapshot(at, quantiles)
        levels = keywords.levels(self.kind, quantiles) or self._settings.quantiles
        levels = levels or QUANTILES.get(self.kind, ())
        if at is None:
            reading = self._reading()
            places = None if reading.settings.at is None else reading.settings.at.copy()
        else:
            reading, places = self._reading_at("at", at)
        curve, (set_aside, set_aside_values) = reading.curve(places, levels), self.set_aside()
        half_life = self._clock.rows_per_half_life if self._clock else math.inf
        mse, mean_mse = self._errors.errors(self._learner, curve, self._n, half_life)
        values = None
        fan: list[dict[float, Floats] | None] = [None] * 3
        if reading.settings.is_density and reading.settings.inputs == 1:
            values = cast(Distribution, reading.method).quantile(np.array(levels)).tolist()
        if curve.fan is not None:
            fan = [dict(zip(levels, curves, strict=True)) for curves in curve.fan]
        return Snapshot(
            method=reading.method.name,
            n=self.n,
            points=curve.points[:, 0] if reading.settings.inputs == 1 else curve.points,
            estimate=curve.estimate,
            lower=curve.lower,
            upper=curve.upper,
            bandwidth=curve.bandwidth.copy(),
            mse=mse,
            cmse=mean_mse,
            cmse_basis="measured" if self._errors.measured else "estimated",
            residual_sd=curve.residual_sd,
            quantiles=values and dict(zip(levels, values, strict=True)),
            set_aside=set_aside,
            set_aside_values=set_aside_values,
            drift=reading.drift(curve.points),
            quantile_curves=fan[0],
            quantile_lower=fan[1],
            quantile_upper=fan[2],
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
        self._errors.restart(max(self._n, cmse.first_count(sized)), max(self._n - 1, 0))
        self._errors.measure(learner, self._n, np.ones(1))
        if self._timeline and theirs._timeline:
            self._count(*self._timeline.merge(theirs._timeline))

    def to_bytes(self) -> bytes:
        """The whole state, settings included, for `from_bytes`."""
        self._flush()
        settings, measured = keywords.encode(self._settings), self._errors.measured
        parts: list[bytes | np.ndarray] = [
            _SETTINGS_SIZE.pack(len(settings)),
            settings,
            _COUNTS.pack(self._n, self._errors.start, bool(measured)),
            self._order.dump(),
        ]
        parts += [part.dump() for part in (measured, self._clock) if part]
        if self._learner:
            parts += self._learner.dump()
        if self._timeline:
            parts.append(self._timeline.dump())
        return seal(parts)

    @classmethod
    def _load(cls, settings: EstimatorSettings, reader: Reader, truth: Truth | None) -> Self:
        self = cls.__new__(cls)
        self._begin(settings, truth)
        errors, outside = self._errors, 0
        if reader.version == 1:
            self._n, outside, errors.start, measured = reader.unpack(_FORMAT_1_COUNTS)
        else:
            self._n, errors.start, measured = reader.unpack(_COUNTS)
        require(0 <= outside <= self._n < 2**62 and errors.start > 0, "counts")
        self._order = ColumnOrder.load(reader)
        if measured:
            measurements = cmse.Measurements.load(reader, self._n)
            errors.measured = errors.measured and measurements
        elif errors.measured:
            errors.restart(max(self._n + 1, errors.start), self._n)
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
        return self._restore, (self.to_bytes(), self._errors.truth)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.n:,} observations>"

    def _update(self, x: Any, covariates: Any, y: Any, weights: Any, time: Any) -> None:
        """Check a batch and count it. `covariates` and `y` are ignored where they do not apply."""
        settings = self._settings
        # One observation of plain numbers may wait, since batching cannot matter.
        waits = self._buffers and weights is None
        if waits and (row := intake.plain_observation(settings, x, covariates, y)):
            self._pending += row
            if len(self._pending) >= BUFFERED_VALUES:
                self._flush()
            return
        self._flush()
        rows, order = intake.observations(settings, self._order, x, covariates, y, weights)
        if not len(rows.y):
            return
        if settings.timed and time is None:
            raise ValueError("half_life is a duration, so update needs time=, in epoch seconds")
        times = intake.column("time", time, len(rows.y)) if settings.timed else None
        if self._learner is None:
            settings = keywords.sized(settings, rows.x.shape[1], rows.covariates.shape[1])
            if self._errors.truth:
                self._errors.true_values(settings, rows.x[:1])
            self._adopt(Learner(settings))
        self._order = order
        if self._timeline and times is not None:
            rows, times = self._timeline.admit(rows, times)
        self._count(rows, times)

    def _flush(self) -> None:
        """Count the single observations that are waiting."""
        if self._pending:
            rows = intake.from_plain(self._settings, self._pending)
            self._pending.clear()
            self._count(rows, None)

    def _count(self, rows: Observations, times: Floats | None) -> None:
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

    def _count_run(self, rows: Observations, decay: Floats | None) -> None:
        """Count rows between which nothing fades, stopping wherever a measurement is due."""
        learner, measured, count = self._learner, self._errors.measured, len(rows.y)
        assert learner is not None
        if not measured:
            self._n += count
            learner.add(rows, decay)
            return
        decay, start = np.ones(count) if decay is None else decay, 0
        while start < count:
            run = slice(start, min(count, start + measured.due - self._n))
            self._n += run.stop - start
            learner.add(rows.part(run), decay[run])
            self._errors.measure(learner, self._n, decay[run])
            start = run.stop

    def _fade(self, factor: float) -> None:
        if factor != 1 and self._learner:
            self._learner.fade(factor)
            if self._errors.measured:
                self._errors.measured.fade(factor)

    def _reading(self, inputs: int = 0) -> Reading:
        """What to read from. Before the first update, empty parts of the likely size."""
        if preview := self._settled():
            return preview._reading()
        self._flush()
        if self._learner:
            return self._learner.reading()
        settings = self._settings
        covariates = int(settings.is_varying)
        if covariates and settings.truth is not None:
            covariates = settings.truth.shape[1] - 1
        sized = keywords.sized(settings, inputs or settings.implied_inputs or 1, covariates)
        return Learner(sized).reading()

    def _reading_at(self, name: str, points: Any, missing: bool = False) -> tuple[Reading, Floats]:
        inputs = self._settings.inputs or self._settings.implied_inputs
        places = intake.table(name, points, inputs, missing=missing)
        self._order.checked("inputs", name, points, places.shape[1])
        return self._reading(places.shape[1]), places.copy()
