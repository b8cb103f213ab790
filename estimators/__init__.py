"""Online kernel estimators: arrays in, arrays out, in bounded memory."""

from estimators.classes import (
    Density,
    NearestNeighbor,
    QuantileRegression,
    Regression,
    VaryingCoefficient,
    from_bytes,
)
from estimators.estimator import Estimator
from estimators.snapshot import Drift, SetAside, Snapshot
from estimators.state import StateError

__all__ = [
    "Density",
    "Drift",
    "Estimator",
    "NearestNeighbor",
    "QuantileRegression",
    "Regression",
    "SetAside",
    "Snapshot",
    "StateError",
    "VaryingCoefficient",
    "from_bytes",
]
