"""Every estimator and mode that is measured, and the simulated rows that they are given."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from estimators import Estimator
from estimators.arrays import Floats
from estimators.classes import CLASSES

LOW, HIGH = 0.0, 25.0
POINTS = np.linspace(2, 22, 100)

Rows = dict[str, Floats]


def simulate(size: int, seed: int = 0) -> Rows:
    """Wind speed `x`, air density `z` and power `y`, rounded as a logger would."""
    random = np.random.default_rng(seed)
    x = (10 * random.weibull(2, size)).clip(LOW, HIGH - 0.001)
    z = random.normal(1.2, 0.05, size)
    y = 2000 * z / 1.2 / (1 + np.exp(5 - x / 2)) + random.normal(0, 60, size)
    return {"x": x.round(3), "y": y.round(1), "z": z.round(4)}


@dataclass(frozen=True)
class Model:
    estimator: str
    arguments: dict[str, list[str]]  # the fields of each argument of `update`
    keywords: dict[str, Any] = field(default_factory=dict)

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(name for names in self.arguments.values() for name in names)

    @property
    def table(self) -> dict[str, Any]:
        """As a `[[model]]` table."""
        return {"name": "curve", "estimator": self.estimator} | self.arguments | self.keywords

    def arrays(self, rows: Rows) -> list[Floats]:
        return [
            rows[names[0]] if len(names) == 1 else np.column_stack([rows[n] for n in names])
            for names in self.arguments.values()
        ]

    def fit(self, rows: Rows) -> Estimator:
        estimator: Any = CLASSES[self.estimator](**self.keywords)
        estimator.update(*self.arrays(rows))
        return estimator


_X, _XZ = {"x": ["x"]}, {"x": ["x", "z"]}
_XY, _XZY = _X | {"y": ["y"]}, _XZ | {"y": ["y"]}
_UXY = {"u": ["x"], "x": ["z"], "y": ["y"]}
_SUMS = {"c": 2.0, "at": POINTS.tolist()}

MODELS = {
    "regression": Model("regression", _XY),
    "regression-2d": Model("regression", _XZY),
    "regression-c": Model("regression", _XY, _SUMS),
    "regression-plugin": Model("regression", _XY, _SUMS | {"c": "plugin"}),
    "regression-half-life": Model("regression", _XY, {"half_life": 10_000}),
    "regression-drift": Model("regression", _XY, {"drift": True}),
    "quantile": Model("quantile-regression", _XY),
    "quantile-2d": Model("quantile-regression", _XZY),
    "density": Model("density", _X),
    "density-2d": Model("density", _XZ),
    "density-c": Model("density", _X, _SUMS),
    "varying": Model("varying-coefficient", _UXY),
    "varying-c": Model("varying-coefficient", _UXY, _SUMS),
    "neighbor": Model("nearest-neighbor", _XY),
    "neighbor-c": Model("nearest-neighbor", _XY, _SUMS | {"c": 0.3}),
}
