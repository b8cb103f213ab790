"""The paper's estimators as a method.

The first rows wait in a sample. Their medians become the origin of the sums, and for the plug-in
their spread gives the first c. Until then, each read adds them to sums of its own.
Where rows are added in blocks, they wait likewise for a full one, so no batching can change it.
"""

import math
import struct
from collections.abc import Sequence
from typing import Self

import numpy as np

from estimators.arrays import Floats
from estimators.intake import all_finite
from estimators.method import CurveEstimate, ErrorTerm, Observations, Unscreened
from estimators.online import between, plugin
from estimators.online import recursion as tally
from estimators.online.fit import PointFits, band, fit_density, fit_regression
from estimators.online.layout import layout_of
from estimators.online.state import Sums
from estimators.online.waiting import Waiting
from estimators.settings import EstimatorSettings
from estimators.state import Reader, require

WARM_UP = 32
SAMPLE_ROWS = 128
"""The plug-in keeps every 2^k-th row, at most this many, to follow the spread of the data."""
LARGEST = 1e50
"""The limit of a covariate or y, within which sums of squares cannot overflow."""

_HEAD = struct.Struct("<?qqd")


class SumsAtPoints:
    """Kernel sums at the points `at`, each row added with the bandwidth of its own index."""

    largest = math.inf, LARGEST
    unscreened: Unscreened | None = None

    def __init__(self, settings: EstimatorSettings) -> None:
        self._settings, self._layout = settings, layout_of(settings)
        self._density = settings.is_density
        self._fit = fit_density if self._density else fit_regression
        self._plugin = settings.c is None
        self.name = "plugin" if self._plugin else "online" if self._layout.alpha else "offline"
        self._sums: Sums | None = None
        self._sample = np.empty((0, settings.table_width))
        self._waiting = Waiting()
        self._read: Sums | None = None
        self._due = WARM_UP
        self._multiple = plugin.first_multiple(settings) if self._plugin else 0.0

    def add(self, rows: Observations) -> None:
        while len(rows.y):
            sums = self._sums
            if sums is not None and not self._plugin:
                self._feed(sums, rows)
                return
            count = len(self._sample) if sums is None else sums.count + self._waiting.count
            step = self._due - count
            part, rows = rows.part(slice(step)), rows.part(slice(step, None))
            self._remember(part, count)
            if sums is not None:
                self._feed(sums, part)
            if count + len(part.y) == self._due:
                self._revise()

    def fade(self, factor: float) -> None:
        self._sample[:, -1] *= factor
        if self._sums is not None:
            self._settle()
            self._sums.fade(factor)

    def check_merge(self, other: Self) -> None:
        """The plug-in's sums are in units of its first bandwidth, and may overflow in another's."""
        if not self._plugin or self._sums is None or other._sums is None:
            return
        trial = self._current().copy()
        with np.errstate(all="ignore"):
            trial.merge(other._current())
        if not all(all_finite(array.reshape(-1)) for array in trial.dump()):
            raise ValueError(
                f"cannot merge plug-in estimators whose first bandwidths were {self._sums.unit} "
                f"and {other._sums.unit}; give both their inputs in the same units"
            )

    def merge(self, other: Self) -> None:
        if other._sums is None:
            self.add(Observations.from_table(other._sample, self._settings.inputs))
        elif self._sums is None:
            waiting = Observations.from_table(self._sample, self._settings.inputs)
            self._sums = other._current().copy()
            self._sample, self._due = other._sample.copy(), other._due
            self._multiple = other._multiple
            self.add(waiting)
        else:
            self._settle()
            with np.errstate(all="ignore"):
                self._sums.merge(other._current())
            if self._plugin:
                self._sample = np.concatenate([self._sample[::2], other._sample[::2]])
                self._revise()

    def predict(self, points: Floats, derivative: int = 0) -> Floats:
        if derivative and not self._layout.degree:
            raise ValueError("derivative=1 needs a slope in the local fit; set degree to 1 or more")
        sums = self._current()
        with np.errstate(all="ignore"):
            fit = self._fit(sums)
            scale = sums.c * sums.shrinkage if self._settings.scaled else sums.unit
            (found,) = self._read_at(points, fit.slopes / scale if derivative else fit.estimate)
        return found

    def curve(self, points: Floats | None) -> CurveEstimate:
        settings, layout, sums = self._settings, self._layout, self._current()
        with np.errstate(all="ignore"):
            fit, mass = self._fit(sums), self._mass(sums)
            squared_bias, variance = self._errors(fit, mass)
            lower, upper = band(fit, layout.corrected_noise, self._density)
            places = layout.points if points is None else points
            estimate, lower, upper, residual_sd = self._read_at(
                places, fit.estimate, lower, upper, fit.residual_sd
            )
        alpha = layout.alpha
        error = (
            ErrorTerm(squared_bias, 2 * layout.bias_order * alpha),
            ErrorTerm(variance * fit.inflation, 1 - settings.inputs * alpha),
        )
        return CurveEstimate(
            places.copy(),
            estimate,
            lower,
            upper,
            bandwidth=sums.c * sums.shrinkage,
            error=() if math.isnan(variance) else error,
            mass=mass[layout.unsort] if points is None else None,
            residual_sd=None if self._density else residual_sd,
        )

    def cdf(self, points: Floats) -> Floats:
        sums = self._current()
        with np.errstate(all="ignore"):
            axis, shares = self._cumulative(sums, self._fit(sums))
        left, right = (0.0 if shares[0] == 0 else np.nan), (1.0 if shares[-1] == 1 else np.nan)
        return np.interp(points, axis, shares, left=left, right=right)

    def quantile(self, probabilities: Floats) -> Floats:
        sums = self._current()
        with np.errstate(all="ignore"):
            return self._quantile(sums, self._fit(sums), probabilities)

    def dump(self) -> Sequence[np.ndarray]:
        head = _HEAD.pack(self._sums is not None, len(self._sample), self._due, self._multiple)
        sums = [] if self._sums is None else [*self._sums.dump(), *self._waiting.dump()]
        return [np.frombuffer(head, np.uint8), self._sample, *sums]

    @classmethod
    def load(cls, settings: EstimatorSettings, reader: Reader) -> Self:
        self = cls(settings)
        started, sampled, self._due, self._multiple = reader.unpack(_HEAD)
        require(sampled <= SAMPLE_ROWS and 0 <= self._multiple < 100, "sample")
        if sampled:
            self._sample = reader.take(np.float64, sampled, self._sample.shape[1])
            require(all_finite(self._sample.reshape(-1)), "sample")
        dropped = 0
        if started:
            self._sums, dropped = Sums.load(settings, reader)
            self._waiting = Waiting.load(settings, reader, self._sums.block)
            count = self._sums.count + self._waiting.count
            due = sampled and self._multiple > 1e-9 and count < self._due
            require(due or not self._plugin, "plug-in")
        else:
            require(sampled < self._due == WARM_UP, "sample")
        if reader.version == 1:
            self._give_up_unscreened(dropped)
        return self

    def _give_up_unscreened(self, dropped: int) -> None:
        """In format 1, rows were judged only as they were added to the sums."""
        inputs, points = self._settings.inputs, self._layout.points
        if self._sums is None:
            self.unscreened = Unscreened(Observations.from_table(self._sample, inputs), None, 0)
            self._sample = self._sample[:0]
            return
        none = Observations.from_table(self._sample[:0], inputs)
        ranges = [np.append(end, self._sums.origin) for end in (points.min(0), points.max(0))]
        waiting = self._waiting.rows() if self._waiting.count else none
        self.unscreened, self._waiting = Unscreened(waiting, np.array(ranges), dropped), Waiting()

    def _feed(self, sums: Sums, rows: Observations) -> None:
        """Add the rows, or as many whole blocks of them as there are."""
        if not sums.block:
            sums.add(rows)
            return
        self._read = None
        while (room := sums.block - self._waiting.count) <= len(rows.y):
            self._waiting.add(rows.part(slice(room)))
            self._settle()
            rows = rows.part(slice(room, None))
        if len(rows.y):
            self._waiting.add(Observations(*(array.copy() for array in rows)))

    def _settle(self) -> None:
        """Add the waiting rows as a block, however few they are."""
        if self._sums is not None and self._waiting.count:
            self._sums.add(self._waiting.rows())
        self._waiting, self._read = Waiting(), None

    def _remember(self, rows: Observations, count: int) -> None:
        """Add to the sample those of the rows, the first of which has index `count`, it keeps."""
        stride = 1 << max(0, (self._due - 1).bit_length() - SAMPLE_ROWS.bit_length() + 2)
        kept = rows.part(slice(-count % stride, None, stride))
        if len(kept.y):
            self._sample = np.concatenate([self._sample, kept.table()])
        while len(self._sample) > SAMPLE_ROWS:
            self._sample = np.delete(self._sample, slice(1, SAMPLE_ROWS, 2), axis=0)

    def _current(self) -> Sums:
        """The sums of every row so far. Where some wait, these are sums for reading only."""
        if self._sums is not None:
            if self._waiting.count and self._read is None:
                self._read = self._sums.copy()
                self._read.add(self._waiting.rows())
            return self._read or self._sums
        settings = self._settings
        sample = self._sample if len(self._sample) else np.zeros((1, self._sample.shape[1]))
        origin = np.sort(sample[:, settings.inputs : -1], axis=0)[(len(sample) - 1) // 2]
        c = self._multiple * self._spread(sample) if settings.c is None else settings.c
        sums = Sums.empty(settings, c, origin)
        sums.add(Observations.from_table(self._sample, settings.inputs))
        return sums

    def _spread(self, sample: Floats) -> Floats:
        return plugin.spread(self._layout, sample[:, : self._settings.inputs], sample[:, -1])

    def _revise(self) -> None:
        """End the warm-up, and for the plug-in choose c again."""
        self._settle()
        sums = self._sums = self._current()
        if not self._plugin:
            self._sample = self._sample[:0]
            return
        settings, layout, tallies = self._settings, self._layout, sums.tallies
        spread = self._spread(self._sample)
        with np.errstate(all="ignore"):
            errors = self._errors(self._fit(sums), self._mass(sums, by_data=True))
            width = np.sqrt(tallies[tally.WIDTH] / tallies[tally.WEIGHT])
            volume = tallies[tally.WEIGHT2] / tallies[tally.NOISE]
            best = plugin.best_width(settings, errors, width, volume)
            wanted = best / sums.shrinkage * np.exp(np.mean(np.log(sums.unit / spread)))
        least, atom = plugin.ties(settings, self._sample[:, : settings.inputs], spread)
        wanted = max(wanted, self._multiple) if atom else wanted
        self._multiple = plugin.revised(settings, self._multiple, float(wanted), sums.shrinkage)
        # Sums are kept in the first c as their unit, so c may not stray until they overflow.
        stray = 1e60 ** (1 / (settings.inputs + 2 * layout.degree))
        c = np.maximum(self._multiple * spread, least / sums.shrinkage)
        sums.c = np.clip(c, sums.unit / stray, sums.unit * stray)
        size = max(sums.effective_size, 1000.0) if settings.half_life else sums.count
        self._due = sums.count + max(WARM_UP, int(plugin.GROWTH * min(size, sums.count)))

    def _mass(self, sums: Sums, by_data: bool = False) -> Floats:
        """Each point's weight in the MSE. `by_data` keeps thin edges from steering the plug-in."""
        settings, count = self._settings, len(self._layout.points)
        if not self._density and (by_data or settings.at is None):
            return sums.sums[0]
        volume = np.prod(settings.upper - settings.lower) if settings.at is None else 1.0
        return np.full(count, volume / count)

    def _errors(self, fit: PointFits, mass: Floats) -> tuple[float, float]:
        """The mean squared bias, less the noise in its estimate, and the mean variance."""
        variances, squares = fit.variance.sum(axis=1), np.square(fit.bias).sum(axis=1)
        known = np.isfinite(variances + squares)
        shares = mass[known] / (1.0 if self._density else mass[known].sum())
        if not known.any():
            return math.nan, math.nan
        variance = shares @ variances[known]
        noise = self._layout.bias_noise * variance * fit.inflation
        return float(max(shares @ squares[known] - noise, 0.0)), float(variance)

    def _read_at(self, points: Floats, *stored: Floats) -> list[Floats]:
        found = between.read_at(self._settings, points, list(stored))
        if self._settings.covariates:
            return found
        return [values[:, 0] if values.ndim > 1 else values for values in found]

    def _cumulative(self, sums: Sums, fit: PointFits) -> tuple[Floats, Floats]:
        settings, density = self._settings, fit.estimate[:, 0]
        axis = self._layout.tables.coordinates[0]
        below, above = sums.tallies[[tally.BELOW, tally.ABOVE]] / sums.tallies[tally.WEIGHT]
        if settings.period[0]:
            turn = np.concatenate([settings.lower, axis, settings.upper])
            axis, density = turn, np.interp(turn, axis, density, period=settings.period[0])
            below = above = 0.0
        return axis, between.cumulative(axis, density, below, above)

    def _quantile(self, sums: Sums, fit: PointFits, probabilities: Floats) -> Floats:
        axis, shares = self._cumulative(sums, fit)
        if not np.isfinite(shares).all():
            return np.full(len(probabilities), np.nan)
        if self._settings.period[0]:
            return between.circular_quantiles(axis, shares, probabilities)
        return np.interp(probabilities, shares, axis, left=np.nan, right=np.nan)
