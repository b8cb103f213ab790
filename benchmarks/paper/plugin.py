"""python -m benchmarks.paper.plugin: c="plugin" beside the best c, with its bands and errors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import typer
from rich.console import Console
from rich.progress import Progress
from scipy.signal import lfilter
from scipy.special import ndtr

from benchmarks.paper.mixture import PaperMixture
from benchmarks.paper.runs import Runs, print_table
from benchmarks.paper.tables import coefficients
from estimators import Density, Regression, VaryingCoefficient
from estimators.arrays import Floats

FACTORS = 1.3 ** np.arange(-3, 4)
"""The fixed c that are tried, as multiples of the one the plug-in settles on."""


@dataclass
class Scenario:
    estimator: Any
    at: Floats
    truth: Callable[[Floats], Floats]
    draw: Callable[[np.random.Generator, int], tuple[Floats, ...]]


def autoregressive(rng: np.random.Generator, n: int, coefficient: float) -> Floats:
    """A standard normal AR(1) series."""
    return lfilter([np.sqrt(1 - coefficient**2)], [1, -coefficient], rng.normal(size=n + 200))[200:]


def density(p: int) -> Scenario:
    mixture = PaperMixture(p)
    at = np.linspace(-3.3, 3.6, 50) if p == 1 else mixture.draw(np.random.default_rng(0), 50)
    return Scenario(Density, at, mixture.density, lambda rng, n: (mixture.draw(rng, n),))


def sine(x: Floats) -> Floats:
    return np.sin(2 * np.pi * x)


def draw_sine(memory: float, tilt: float, rng: np.random.Generator, n: int) -> tuple[Floats, ...]:
    x = ndtr(autoregressive(rng, n, memory))
    return x, sine(x) + (1 + tilt * (x - 0.5)) * autoregressive(rng, n, memory)


def power(wind: Floats) -> Floats:
    return (np.clip(wind, 3, 12) ** 3 - 27) / (12**3 - 27)


def draw_power(rng: np.random.Generator, n: int) -> tuple[Floats, ...]:
    wind = 8 * rng.weibull(2, n)
    return wind, power(wind) + 0.05 * rng.normal(size=n)


def surface(x: Floats) -> Floats:
    return np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + x[:, 2] ** 2


def draw_surface(rng: np.random.Generator, n: int) -> tuple[Floats, ...]:
    x = rng.normal(size=(n, 3))
    return x, surface(x) + rng.normal(size=n)


def draw_coefficients(rng: np.random.Generator, n: int) -> tuple[Floats, ...]:
    u, x = rng.random(n), rng.normal(size=n)
    return u, x, coefficients(u)[:, 0] + coefficients(u)[:, 1] * x + rng.normal(size=n)


UNIT = np.linspace(0.01, 0.99, 50)
PROBLEMS = {
    **{f"mixture, p = {p}": density(p) for p in (1, 2, 4, 10)},
    "normal density, AR(1)": Scenario(
        Density,
        np.linspace(-2.3, 2.3, 50),
        lambda x: np.exp(-x * x / 2) / np.sqrt(2 * np.pi),
        lambda rng, n: (autoregressive(rng, n, 0.9),),
    ),
    "sine": Scenario(Regression, UNIT, sine, partial(draw_sine, 0, 0)),
    "sine, unequal variance": Scenario(Regression, UNIT, sine, partial(draw_sine, 0, 1.6)),
    "sine, AR(1)": Scenario(Regression, UNIT, sine, partial(draw_sine, 0.9, 0)),
    "power curve": Scenario(Regression, np.linspace(0.8, 17, 50), power, draw_power),
    "surface, p = 3": Scenario(
        Regression, np.random.default_rng(0).uniform(-1.2, 1.2, (30, 3)), surface, draw_surface
    ),
    "varying coefficients": Scenario(VaryingCoefficient, UNIT, coefficients, draw_coefficients),
}


def settled_c(problem: Scenario, n: int) -> Floats:
    fitted = problem.estimator(c="plugin", at=problem.at)
    fitted.update(*problem.draw(np.random.default_rng(0), n))
    bandwidth = fitted.snapshot().bandwidth
    return bandwidth * n ** (1 / (len(bandwidth) + 4))


def run(problem: Scenario, n: int, c: Floats, rng: np.random.Generator) -> list[float]:
    rows, at, truth = problem.draw(rng, n), problem.at, problem.truth(problem.at)

    def snapshot(**settings: Any) -> Any:
        fitted = problem.estimator(at=at, **settings)
        fitted.update(*rows)
        return fitted.snapshot()

    own, measured = snapshot(c="plugin"), snapshot(c="plugin", truth=truth)
    covered = np.mean((own.lower <= truth) & (truth <= own.upper))
    fixed = [np.square(snapshot(c=k * c).estimate - truth).sum() / len(at) for k in FACTORS]
    return [covered, own.mse / measured.mse, own.cmse / measured.cmse, measured.mse, *fixed]


def main(replications: int = 30, largest: int = 10**5) -> None:
    rows = []
    with Progress(console=Console(stderr=True), transient=True) as progress:
        runs = Runs(replications, progress)
        for name, problem in PROBLEMS.items():
            for n in (n for n in (10**4, 10**5) if n <= largest):
                trial = partial(run, problem, n, settled_c(problem, n))
                covered, mse, cmse, own, *fixed = runs.repeat(f"{name}, n = {n:,}", trial).T
                ratios = own.mean() / np.mean(fixed, axis=1).min(), np.median(mse), np.median(cmse)
                rows.append(
                    [name, f"{n:,}", *(f"{r:.2f}" for r in ratios), f"{covered.mean():.1%}"]
                )
    head = ["", "n", "MSE over the best c's", "estimated over measured MSE", "CMSE", "coverage"]
    print_table('c="plugin"', head, rows)


if __name__ == "__main__":
    typer.run(main)
