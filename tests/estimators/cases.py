"""Every estimator and mode, each with a stream to try it on."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from estimators import Density, NearestNeighbor, QuantileRegression, Regression, VaryingCoefficient

LINE = np.linspace(-2, 2, 9)
FINE = np.linspace(-2, 2, 257)
PLANE = [[a, b] for a in (-1, 0, 1) for b in (-1, 0, 1)]
SPACE = np.random.default_rng(0).uniform(-1, 1, (5, 3))


@dataclass
class Case:
    estimator: type
    inputs: int = 1
    settings: dict = field(default_factory=dict)
    weighted: bool = False

    def new(self):
        return self.estimator(**self.settings)

    def stream(self, n, seed=0):
        """The arguments of `update`, by name."""
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(n, self.inputs))
        rows = {"x": x[:, 0] if self.inputs == 1 else x}
        if self.estimator is not Density:
            rows["y"] = np.sin(x.sum(axis=1)) + 0.3 * rng.normal(size=n)
        if self.estimator is VaryingCoefficient:
            rows["u"], rows["x"] = rows["x"], rng.normal(size=(n, 2))
        if self.weighted:
            rows["weights"] = rng.exponential(size=n) * (rng.random(n) > 0.1)
        if isinstance(self.settings.get("half_life"), str):
            rows["time"] = 1.7e9 + np.arange(n) - rng.exponential(100, n)
        return rows

    def fed(self, n, seed=0):
        fitted = self.new()
        fitted.update(**self.stream(n, seed))
        return fitted

    def points(self):
        return {1: LINE, 2: PLANE, 3: SPACE}[self.inputs]


def part(rows, index):
    return {name: values[index] for name, values in rows.items()}


def _cases():
    for estimator in (Density, Regression, QuantileRegression, VaryingCoefficient, NearestNeighbor):
        modes = {
            "auto": Case(estimator),
            "auto-2d": Case(estimator, 2),
            "auto-weighted": Case(estimator, weighted=True),
            "auto-forgets-drifts": Case(estimator, 1, {"half_life": 300, "drift": 256}),
            "auto-2d-timed-drifts": Case(estimator, 2, {"half_life": "5min", "drift": 256}),
            "auto-bounded": Case(estimator, 1, {"bounds": (-2, None)}),
        }
        if estimator is QuantileRegression:
            modes["auto-circular"] = Case(estimator, 1, {"period": 4})
        elif estimator is not NearestNeighbor:
            truth = np.zeros((9, 3) if estimator is VaryingCoefficient else 9)
            modes |= {
                "auto-circular": Case(estimator, 1, {"period": 4}),
                "online": Case(estimator, 1, {"c": 1, "at": LINE, "truth": truth}, weighted=True),
                "blocks": Case(estimator, 1, {"c": 1, "at": FINE}, weighted=True),
                "offline": Case(estimator, 2, {"c": 0.5, "alpha": 0, "at": PLANE}),
                "beta": Case(estimator, 1, {"c": 1, "at": LINE, "beta": (2, 0.6), "theta": (1, 1)}),
                "circular": Case(estimator, 1, {"c": 1, "period": 4, "kernel": "biweight"}),
                "timed-drifts": Case(
                    estimator,
                    1,
                    {"c": 1, "at": LINE, "truth": truth, "half_life": "5min", "drift": 256},
                ),
                "plugin-forgets": Case(
                    estimator, 1, {"c": "plugin", "bounds": (-2, 2), "half_life": 300}
                ),
                "blocks-plugin-forgets": Case(
                    estimator, 1, {"c": "plugin", "at": FINE, "half_life": 700}
                ),
                "plugin-3d-drifts": Case(estimator, 3, {"at": SPACE, "drift": 256}),
            }
        for name, case in modes.items():
            yield pytest.param(case, id=f"{estimator.kind}-{name}")


every_case = pytest.mark.parametrize("case", list(_cases()))
