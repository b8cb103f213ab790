"""CMSE (2.9): the mean, over the counts n from a start to now, of the MSE of the estimate at n."""

import math
import struct
from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from estimators.arrays import Floats
from estimators.learner import Learner
from estimators.method import CurveEstimate
from estimators.numerics.compiling import compiled
from estimators.settings import EstimatorSettings
from estimators.state import Reader, require

Truth = Callable[[Floats], ArrayLike]

START = 50
"""The first count in the mean. Earlier estimates are undefined or wild, and would dominate it."""
GROWTH = 0.1
"""The error is measured again after this much growth. Less is nearer the exact sum, and slower."""

_LAYOUT = struct.Struct("<qqdddd")


def first_count(settings: EstimatorSettings) -> int:
    """Where the mean starts: at 1, as printed, for the paper's own density estimator."""
    return 1 if settings.is_density and settings.c is not None else START


def squared_error(
    estimate: Floats, truth: Floats, mass: Floats | None, integrate: bool
) -> float | None:
    """The mean or integral of the squared error, without the points that have no estimate."""
    with np.errstate(all="ignore"):
        errors = np.square(estimate - truth)
        errors = errors.sum(axis=1) if errors.ndim > 1 else errors
        known = ~np.isnan(errors)
        mass = known[known] if mass is None else mass[known]
        total = np.sum(errors[known] * mass) / (1.0 if integrate else np.sum(mass))
    return float(total) if known.any() and math.isfinite(total) else None


@compiled
def hindsight(rate: float, start: float, n: float, half_life: float) -> float:
    """The CMSE of an error that is 1 now, and falls as the effective sample size to the -rate.

    With a half-life in rows, that size is in proportion to tanh(k log(2) / (2 half_life)) at count
    k, and the mean decays. The sum is taken in 64 steps, each at its middle.
    """
    decay = math.log(2) / min(half_life, 1e18)
    low = max(start, n - 20 * half_life) - 0.5
    ratio = ((n + 0.5) / low) ** (1 / 64)
    total = weight = 0.0
    for _ in range(64):
        middle = min(max(low * math.sqrt(ratio), start), n)
        step = low * math.exp(decay * (middle - n))
        total += step * (math.tanh(decay * middle / 2) / math.tanh(decay * n / 2)) ** -rate
        weight += step
        low *= ratio
    return total / weight


@dataclass(slots=True)
class Measurements:
    """The running mean of a measured MSE, taken at spaced counts and linear between them."""

    due: int
    """The count at which to measure next."""
    last_n: int = 0
    last_mse: float = math.nan
    span: float = 0.0
    """The weight of the counts since `last_n`: 1 each, unless they fade."""
    total: float = 0.0
    weight: float = 0.0

    def count(self, weights: Floats) -> None:
        # A running sum, since the pairwise one would round differently for each split into batches.
        self.span = float(np.cumsum(np.append(self.span, weights))[-1])

    def fade(self, factor: float) -> None:
        self.span *= factor
        self.total *= factor
        self.weight *= factor

    def record(self, n: int, mse: float | None) -> None:
        """Take the measurement that is due."""
        self.total, self.weight = self._with(n, mse)
        self.last_n, self.last_mse, self.span = n, math.nan if mse is None else mse, 0.0
        self.due = n + max(1, int(GROWTH * min(n, self.weight + START) if mse else GROWTH * n))

    def mean(self, n: int, mse: float | None) -> float | None:
        """The CMSE, given the present error."""
        total, weight = self._with(n, mse)
        return total / weight if weight and math.isfinite(total / weight) else None

    def _with(self, n: int, mse: float | None) -> tuple[float, float]:
        steps = n - self.last_n
        if mse is None or steps <= 0:
            return self.total, self.weight
        if math.isnan(self.last_mse):
            return self.total + mse * self.span / steps, self.weight + self.span / steps
        mean = self.last_mse + (mse - self.last_mse) * (steps + 1) / (2 * steps)
        return self.total + mean * self.span, self.weight + self.span

    def dump(self) -> bytes:
        return _LAYOUT.pack(*astuple(self))

    @classmethod
    def load(cls, reader: Reader, n: int) -> Self:
        loaded = cls(*reader.unpack(_LAYOUT))
        require(0 <= loaded.last_n <= n < loaded.due, "CMSE counts")
        require(0 <= loaded.span < 2**62 and 0 <= loaded.weight < 2**62, "CMSE weights")
        return loaded


class ErrorRecord:
    """An estimator's MSE and CMSE: `measured` if it has a truth, and otherwise estimated."""

    def __init__(self, settings: EstimatorSettings, truth: Truth | None) -> None:
        self.truth = truth if settings.at is None else None
        self.start = first_count(settings)
        has_truth = self.truth is not None or settings.truth is not None
        self.measured = Measurements(due=self.start) if has_truth else None

    def restart(self, start: int, last_n: int) -> None:
        """Begin the mean again at count `start`, with no measurement up to `last_n`."""
        self.start = start
        self.measured = self.measured and Measurements(start, last_n)

    def measure(self, learner: Learner, n: int, decay: Floats) -> None:
        """Count the rows that have brought the learner to `n`, and measure if that is due."""
        if self.measured:
            self.measured.count(decay)
        if self.measured and n == self.measured.due:
            mse = None
            try:
                mse = self._measured_mse(learner)
            finally:  # The user's truth may raise.
                self.measured.record(n, mse)

    def errors(
        self, learner: Learner | None, curve: CurveEstimate, n: int, half_life: float
    ) -> tuple[float | None, float | None]:
        """The MSE and the CMSE. `half_life` is in rows."""
        if self.measured:
            mse = self._measured_mse(learner) if learner else None
            return mse, self.measured.mean(n, mse) if n >= self.start else None
        mse = float(sum(term.size for term in curve.error))
        if not (curve.error and math.isfinite(mse)):
            return None, None
        if n < self.start:
            return mse, None
        mean = sum(
            float(size) * hindsight(float(rate), float(self.start), float(n), half_life)
            for size, rate in curve.error
        )
        return mse, mean if math.isfinite(mean) else None

    def true_values(self, settings: EstimatorSettings, points: Floats) -> Floats:
        assert self.truth is not None
        values = np.asarray(self.truth((points[:, 0] if settings.inputs == 1 else points).copy()))
        shape = (len(points), *settings.value_shape)
        if values.size != math.prod(shape):
            raise ValueError(f"truth gave shape {values.shape} for {shape[0]} points; give {shape}")
        return values.reshape(shape)

    def _measured_mse(self, learner: Learner) -> float | None:
        settings, reading = learner.settings, learner.reading()
        if settings.at is not None and settings.truth is not None:
            return squared_error(reading.predict(settings.at), settings.truth, None, False)
        curve = reading.curve(None)
        if not len(curve.points):
            return None
        truth = self.true_values(settings, curve.points)
        return squared_error(curve.estimate, truth, curve.mass, settings.is_density)
