"""An estimator's settings, once they have been checked."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from estimators.arrays import Floats

Kind = Literal[
    "density", "regression", "quantile-regression", "varying-coefficient", "nearest-neighbor"
]

MAX_INPUTS = 64
MAX_COVARIATES = 64
QUANTILES = {
    "density": (0.01, 0.05, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99, 0.999),
    "quantile-regression": (0.05, 0.5, 0.95),
}
"""The kinds whose snapshots carry quantiles, and their levels by default."""


@dataclass(frozen=True, eq=False)
class EstimatorSettings:
    """Settings, shared by every estimator that has the same ones: never write to its arrays.

    A method only sees settings that are `sized`: `inputs` is known, and `c`, `lower`, `upper` and
    `period` have one entry per input. They hash by identity, so `functools.lru_cache` can hold
    whatever is derived from them.
    """

    kind: Kind
    inputs: int = 0
    """0 until `at` or the first update fixes it."""
    covariates: int = 0
    """The q of varying coefficients, without the intercept."""
    c: Floats | None = None
    plugin: bool = False
    alpha: float | None = None
    degree: int | None = None
    scaled: bool = False
    kernel: str = "gaussian"
    beta: tuple[float, float] | None = None
    """(a, b) in the weights beta_n = min(1, a n^-b) of (2.3)."""
    theta: tuple[float, float] | None = None
    """(a, b) in theta_i = 1 - exp(-a i^-b) of (2.10)."""
    at: Floats | None = None
    """(m, inputs)."""
    truth: Floats | None = None
    """The true values at `at`."""
    lower: Floats = field(default_factory=lambda: np.full(1, -np.inf))
    """With `upper`, the support: infinite where unknown, one period apart for a circular input."""
    upper: Floats = field(default_factory=lambda: np.full(1, np.inf))
    period: Floats = field(default_factory=lambda: np.zeros(1))
    """0 for an input that is not circular."""
    half_life: float | None = None
    timed: bool = False
    """Whether `half_life` is in seconds rather than observations."""
    budget: int | None = None
    """The most bytes that cells may take, at least 4,096. None leaves it to the method."""
    drift: int = 0
    """How many of the latest observations are compared with the long run. 0 turns drift off."""
    quantiles: tuple[float, ...] | None = None
    """The sorted levels in a snapshot, in place of those in `QUANTILES`."""

    @cached_property
    def is_density(self) -> bool:
        return self.kind == "density"

    @cached_property
    def is_varying(self) -> bool:
        return self.kind == "varying-coefficient"

    @cached_property
    def has_quantile_curves(self) -> bool:
        return self.kind == "quantile-regression"

    @cached_property
    def values(self) -> int:
        """The numbers in an observation: its inputs, its covariates, and y unless in a density."""
        return self.inputs + self.covariates + (not self.is_density)

    @cached_property
    def table_width(self) -> int:
        """Of `Observations.table`, which always has a y, and the weight."""
        return self.inputs + self.covariates + 2

    @cached_property
    def confined(self) -> bool:
        """Whether any input is bounded or circular."""
        return bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    @cached_property
    def implied_inputs(self) -> int:
        """The number of inputs that `at` or a per-input keyword implies, or else 0."""
        if self.at is not None:
            return self.at.shape[1]
        longest = max(len(self.period), 0 if self.c is None else len(self.c))
        return longest if longest > 1 else 0

    @cached_property
    def value_shape(self) -> tuple[int, ...]:
        """The shape of the estimate at one point."""
        return (1 + self.covariates,) if self.covariates else ()

    def sized(self, inputs: int, covariates: int = 0) -> "EstimatorSettings":
        """These settings for a known number of inputs and covariates."""
        if not 1 <= inputs <= MAX_INPUTS or covariates > MAX_COVARIATES:
            raise ValueError(
                f"the data has {inputs} inputs and {covariates} covariates; an estimator takes 1 "
                f"to {MAX_INPUTS} inputs and up to {MAX_COVARIATES} covariates, one column each"
            )
        varying = self.is_varying
        if covariates < varying or (covariates and not varying):
            raise ValueError(f"x has {covariates} covariates; varying coefficients need at least 1")
        if self.at is not None and self.at.shape[1] != inputs:
            raise ValueError(
                f"at has points of {self.at.shape[1]} coordinates, but the data has {inputs} "
                "inputs; give one column for each input"
            )
        if varying and self.truth is not None and self.truth.shape[1] != 1 + covariates:
            raise ValueError(
                f"truth has {self.truth.shape[1]} coefficients a point, but the data needs "
                f"{1 + covariates}: the intercept, then one for each covariate"
            )

        def per_input(keyword: str, values: Floats) -> Floats:
            if len(values) not in (1, inputs):
                raise ValueError(
                    f"{keyword} has {len(values)} entries, but the data has {inputs} inputs; "
                    "give one for all inputs, or one for each"
                )
            return np.resize(values, inputs)

        return replace(
            self,
            inputs=inputs,
            covariates=covariates,
            c=None if self.c is None else per_input("c", self.c),
            period=per_input("period", self.period),
            lower=per_input("bounds", self.lower),
            upper=per_input("bounds", self.upper),
        )
