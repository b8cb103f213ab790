"""`half_life` after an abrupt change, and over a long steady stream."""

from functools import partial
from typing import Any

import numpy as np
from scipy.stats import norm

from benchmarks.paper.plugin import sine
from benchmarks.paper.runs import Runs, print_table
from estimators import Density, NearestNeighbor, Regression, VaryingCoefficient
from estimators.arrays import Floats

HALF_LIFE = 10_000
UNIT, LINE = np.linspace(0.01, 0.99, 50), np.linspace(-3, 5, 81)
MODELS: dict[str, Any] = {
    "Density()": Density,
    "Density(c=1)": partial(Density, c=1, at=LINE),
    "Regression()": Regression,
    "Regression(c=0.25)": partial(Regression, c=0.25, at=UNIT),
    'Regression(c="plugin")': partial(Regression, c="plugin", at=UNIT),
    "VaryingCoefficient()": VaryingCoefficient,
    "NearestNeighbor()": NearestNeighbor,
}


def feed(fitted: Any, rng: np.random.Generator, n: int, shift: float) -> None:
    """A standard normal, or a sine with unit noise, moved by `shift`."""
    noise, x = rng.normal(size=n) + shift, rng.random(n)
    if isinstance(fitted, Density):
        fitted.update(noise)
    elif isinstance(fitted, VaryingCoefficient):
        covariate = rng.normal(size=n)
        fitted.update(x, covariate, sine(x) + covariate + noise)
    else:
        fitted.update(x, sine(x) + noise)


def errors(fitted: Any, shift: float) -> Floats:
    if isinstance(fitted, Density):
        return np.nan_to_num(fitted.predict(LINE)) - norm.pdf(LINE - shift)
    return fitted.predict(UNIT).reshape(len(UNIT), -1)[:, 0] - sine(UNIT) - shift


def after_change(model: Any, rng: np.random.Generator) -> list[float]:
    fitted = model(half_life=HALF_LIFE)
    feed(fitted, rng, 10 * HALF_LIFE, 0)
    feed(fitted, rng, 5 * HALF_LIFE, 2)
    if not isinstance(fitted, Density):
        return [np.abs(errors(fitted, 2)).mean() / 2]
    data, change = norm.pdf(LINE - 2), norm.pdf(LINE - 2) - norm.pdf(LINE)
    return [data @ np.abs(errors(fitted, 2)) / (data @ np.abs(change))]


def abrupt_change(runs: Runs) -> None:
    rows = []
    for name, model in MODELS.items():
        shares = runs.repeat(name, partial(after_change, model))
        rows.append([f"`{name}`", f"{shares.mean():.1%}", f"{shares.max():.1%}"])
    title = "The error five half-lives after a change, as a share of it (at best 3.1%)"
    print_table(title, ["", "mean", "worst run"], rows)


def steady_stream(runs: Runs, n: int, batch: int = 50_000) -> None:
    """The error is a mean over the last 16 batches before each count."""
    rows, counts = [], (n // 100, n // 10, n)
    for name in ("Density()", "Regression()", "Regression(c=0.25)"):
        fitted, rng = MODELS[name](half_life=HALF_LIFE), np.random.default_rng(0)
        row, squares = [f"`{name}`"], []
        for done in runs.progress.track(range(batch, n + 1, batch), description=name):
            feed(fitted, rng, batch, 0)
            if any(0 <= count - done < 16 * batch for count in counts):
                squares.append(np.square(errors(fitted, 0)).mean())
            if done in counts:
                row.append(f"{np.sqrt(np.mean(squares[-16:])):.4f}, {len(fitted.to_bytes()):,} B")
        rows.append(row)
    print_table("A steady stream: RMSE and state", ["", *(f"n = {c:,}" for c in counts)], rows)
