"""What an estimator reports about itself."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from estimators.arrays import Floats


class SetAside(NamedTuple):
    """A value for which rows were left out."""

    column: int
    """Counted through the arguments of `update`: the inputs, any covariates, then y."""
    value: float
    rows: int
    """It may fall short if many different values were set aside."""


@dataclass(slots=True, eq=False)
class Drift:
    """How the latest observations differ from the long-run curve."""

    score: float
    """-log10 of the chance of so large a difference on a steady stream. 0 until it can be told."""
    alarm: bool
    low: float | None
    """From `low` to `high`, along input number `input`, is where the curves differ most."""
    high: float | None
    input: int
    difference: float | None
    """Recent minus long-run over that range: in units of y, or for a density as a share of the
    observations. Like `low` and `high`, None until there are enough observations."""
    recent: Floats
    """The curve of the latest observations at the snapshot's points, shaped as its estimate."""
    n: int
    """How many observations count as the latest: on an alarm, those since the change began."""
    coefficient: int = 0
    """Which of several varying coefficients moved. For a covariate's, `difference` is the change
    in y per standard deviation of that covariate."""


@dataclass(slots=True, eq=False)
class Snapshot:
    """An estimate at m points, with its errors. NaN marks a point with no data to speak from."""

    method: str
    """"auto" for cells, "online" or "offline" for the paper's sums with a given c, or "plugin"."""
    n: int
    """Every row given, those set aside included."""
    points: Floats
    """(m,) for one input, otherwise (m, inputs)."""
    estimate: Floats
    """(m,), or (m, 1 + q) for varying coefficients, intercept first."""
    lower: Floats
    """With `upper`, a pointwise 95% band for the curve, not for the observations."""
    upper: Floats
    bandwidth: Floats
    """One per input."""
    mse: float | None
    cmse: float | None
    cmse_basis: Literal["measured", "estimated"]
    residual_sd: Floats | None = None
    """The spread of y about the curve at each point. None for densities and quantiles."""
    quantiles: dict[float, float] | None = None
    """Probability to value, for one-input densities."""
    set_aside: int = 0
    """Rows left out as absurd, or as outside `bounds`."""
    drift: Drift | None = None
    set_aside_values: list[SetAside] = field(default_factory=list)
    """The commonest few of the values for which they were left out, commonest first."""
    quantile_curves: dict[float, Floats] | None = None
    """Level to (m,) curve, for a quantile regression, whose `estimate` is the median."""
    quantile_lower: dict[float, Floats] | None = None
    """With `quantile_upper`, each curve's band. An end is infinite if too few rows lie beyond."""
    quantile_upper: dict[float, Floats] | None = None
