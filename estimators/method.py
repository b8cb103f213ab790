"""What the public classes ask of a method: the sums at points, or cells and a smoother.

The layer above does, once for all methods: checking input, counting `n`, wrapping circular inputs,
setting aside absurd rows and those outside `bounds`, forgetting, CMSE, drift, and framing the
stored bytes.

A method keeps these invariants:

- Its state is a function of the sequence of rows and `fade` calls, however rows are batched.
- Only `add`, `fade` and `merge` change what `dump` returns. Arguments are never modified or kept.
- Weights are relative: multiplying all of them by a constant leaves the estimate and its bands
  alone. The sample size behind a bandwidth, band or MSE is (sum of w)^2 / (sum of w^2).
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from estimators.arrays import Floats
from estimators.settings import EstimatorSettings
from estimators.state import Reader

MAX_WEIGHT = 1e15


class Observations(NamedTuple):
    """One or more observations. Every array is finite, writable, C-contiguous float64."""

    x: Floats
    """(n, inputs): what is smoothed over, so `u` for varying coefficients. Within the bounds."""
    covariates: Floats
    """(n, covariates): the `x` of varying coefficients, with no intercept. Otherwise (n, 0)."""
    y: Floats
    """(n,): zeros for a density."""
    weights: Floats
    """(n,): ones by default. From 0 to 1e15; a row of weight 0 adds nothing."""

    def part(self, index: slice | np.ndarray) -> "Observations":
        """Some of the rows."""
        x, covariates, y, weights = self
        return Observations(x[index], covariates[index], y[index], weights[index])

    def table(self) -> Floats:
        """The rows as one array, for storing."""
        return np.column_stack(self)

    @classmethod
    def from_table(cls, table: Floats, inputs: int) -> "Observations":
        """Undo `table`."""
        columns = table[:, :inputs], table[:, inputs:-2], table[:, -2], table[:, -1]
        return cls(*(column.copy() for column in columns))


class Unscreened(NamedTuple):
    """What a method hands over from format 1, in which it judged absurd values itself."""

    waiting: Observations
    """Rows that it had not yet judged, and no longer holds."""
    ranges: Floats | None
    """(2, columns): typical low and high values of the other rows, if there are any."""
    dropped: int


class ErrorTerm(NamedTuple):
    """A part of the estimated MSE, such as the variance, that falls as n^(-rate)."""

    size: float
    rate: float


class CurveEstimate(NamedTuple):
    """An estimate at m points, NaN wherever there is no data to speak from."""

    points: Floats
    """(m, inputs)."""
    estimate: Floats
    """(m,), or (m, 1 + covariates) for varying coefficients; `lower` and `upper` likewise."""
    lower: Floats
    upper: Floats
    bandwidth: Floats
    """(inputs,): the standard deviation of the kernel, in the units of each input."""
    error: Sequence[ErrorTerm] = ()
    """The estimated MSE, whatever `points` are: its mean over `settings.at` where that is given,
    otherwise integrated for a density and weighted by the data for a regression. Squared errors
    of varying coefficients add up. Empty where it cannot be estimated."""
    mass: Floats | None = None
    """(m,), for the method's own grid only: each point's weight in that integral or mean."""
    residual_sd: Floats | None = None
    """(m,), for the curves of a mean."""
    fan: Floats | None = None
    """(3, levels, m), for quantile curves: each with the lower and upper end of its band."""


class Method(Protocol):
    """One way to summarise a stream and to estimate from the summary."""

    name: str
    """The snapshot's `method`."""
    largest: tuple[float, float]
    """The greatest size of an input, and of a covariate or y, that it is ever given."""
    unscreened: Unscreened | None
    """Set by `load`, for format 1 only."""

    def __init__(self, settings: EstimatorSettings) -> None:
        """Start empty, or raise ValueError naming the keyword that this method cannot honour."""

    def add(self, rows: Observations) -> None:
        """Count the rows, in order. Never raises."""

    def fade(self, factor: float) -> None:
        """Multiply the weight of every row so far by `factor`, from 0 to 1.

        This is all that `half_life` needs: rows arrive with weights that grow from 1/2 to 1 over
        a half-life, and then the state fades by 1/2. Sums of squared weights take `factor` twice.
        What has faded to nothing should be dropped, so that the range follows the data.
        """

    def check_merge(self, other: Self) -> None:
        """Raise ValueError if `merge` could not take the other in. Changes nothing."""

    def merge(self, other: Self) -> None:
        """Take in the rows of another method with the same settings, leaving it unchanged."""

    def predict(self, points: Floats, derivative: int = 0) -> Floats:
        """Estimate at finite (m, inputs) points. Shaped as `CurveEstimate.estimate`.

        `derivative=1` adds a last axis of length `inputs`. Densities are never asked for it.
        """

    def curve(self, points: Floats | None) -> CurveEstimate:
        """Estimate, with bands, at (m, inputs) points or on the method's own grid. Any n >= 0."""

    def dump(self) -> Sequence[np.ndarray]:
        """The state, as C-contiguous arrays that are stored back to back without their shapes."""

    @classmethod
    def load(cls, settings: EstimatorSettings, reader: Reader) -> Self:
        """Undo `dump`. Raise StateError for anything that compiled code could not safely use."""


class Distribution(Protocol):
    """What the method of a one-input density adds. Both take and give (m,) arrays."""

    def cdf(self, points: Floats) -> Floats: ...

    def quantile(self, probabilities: Floats) -> Floats: ...


class ConditionalDistribution(Protocol):
    """What the method of a quantile regression adds, at (m, inputs) points."""

    def cdf(self, points: Floats, y: Floats) -> Floats: ...

    def quantile(self, points: Floats, levels: Floats) -> Floats: ...

    def curve(self, points: Floats | None, levels: Floats) -> CurveEstimate: ...
