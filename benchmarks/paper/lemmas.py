"""Lemmas 3, 6 and 9 by simulation, with one input."""

import numpy as np

from benchmarks.paper.mixture import PaperMixture
from benchmarks.paper.runs import Runs, mean, print_table, ratio, show
from estimators import Density, Regression, theory

MIXTURE, ALPHA = PaperMixture(1), 0.2
GRID = np.linspace(-8, 8, 81)
LENGTH = 0.2 * len(GRID)
"""Turns a mean over the grid into an integral."""
CONSTANTS = MIXTURE.curvature(), theory.roughness()


def cmse(runs: Runs, n: int) -> None:
    """Lemma 3: the measured CMSE beside the exact sum and its limit, about the best c."""
    factors, best = (0.6, 1.0, 1.6), theory.optimal_c(*CONSTANTS)

    def run(rng: np.random.Generator) -> list[float]:
        x, results = MIXTURE.draw(rng, n), []
        for factor in factors:
            density = Density(c=factor * best, at=GRID, truth=MIXTURE.density)
            density.update(x)
            results.append(1e4 * LENGTH * (density.snapshot().cmse or np.nan))
        return results

    rows = []
    for factor, values in zip(factors, runs.repeat("Lemma 3", run).T, strict=True):
        c = factor * best
        shares = [
            MIXTURE.cmise(size, c, ALPHA) / theory.asymptotic_cmse(size, c, *CONSTANTS)
            for size in (n, 10**9, 10**13)
        ]
        exact = f"{1e4 * MIXTURE.cmise(n, c, ALPHA):.3f}"
        rows.append([factor, show(mean(values), 3), exact, *(f"{share:.3f}" for share in shares)])
    head = [
        "c over Lemma 3's",
        "measured",
        "exact sum",
        "exact over Lemma 3",
        "at 10^9",
        "at 10^13",
    ]
    print_table(f"Lemma 3: 10^4 CMSE at N = {n:,}", head, rows)


def weights(runs: Runs, n: int) -> None:
    """Lemma 6: beta_n = a / n, each a with the c that Lemma 5 makes best for it."""
    choices = (0.6, 0.8, 1.0, 1.5, 2.0, 4.0)
    # The limits of S_N N^(2 alpha) and of its partner for the variance, in Lemma 5.
    constants = [
        (CONSTANTS[0] * (a / (a - 2 * ALPHA)) ** 2, CONSTANTS[1] * a * a / (2 * a - 1 + ALPHA))
        for a in choices
    ]
    cs = [theory.optimal_c(*pair, online=False) for pair in constants]

    def run(rng: np.random.Generator) -> list[float]:
        x, results = MIXTURE.draw(rng, n), []
        for a, c in zip(choices, cs, strict=True):
            density = Density(c=c, beta=a, at=GRID)
            density.update(x)
            results.append(np.square(density.predict(GRID) - MIXTURE.density(GRID)).mean())
        return results

    results, one = runs.repeat("Lemma 6", run).T, choices.index(1.0)
    limits = [theory.amse(n, c, *pair, online=False) for c, pair in zip(cs, constants, strict=True)]
    rows = [
        [a, show(ratio(values, results[one]), 3), f"{limit / limits[one]:.3f}"]
        for a, values, limit in zip(choices, results, limits, strict=True)
    ]
    title = f"Lemma 6: the MSE with beta_n = a / n over that with 1 / n, at n = {n:,}"
    print_table(title, ["a", "measured", "Lemma 5"], rows)


def design_bias(runs: Runs, n: int) -> None:
    """Lemma 9: the noiseless line y = x on an exponential design, where m' f' / f is -1."""
    c, at = 0.5, np.linspace(1.5, 3.0, 16)

    def run(rng: np.random.Generator) -> list[float]:
        x, results = rng.exponential(size=n), []
        for scaled in (True, False):
            curve = Regression(c=c, at=at, scaled=scaled)
            curve.update(x, x)
            results += [np.mean(curve.predict(at) - at), curve.predict(at, derivative=1).mean()]
        return results

    scaled_bias, scaled_slope, bias, slope = runs.repeat("Lemma 9", run).T
    lemma = -((c * ALPHA) ** 2) * n ** (-2 * ALPHA) / ((1 - 2 * ALPHA) * (1 - ALPHA) ** 2)
    rows = [
        ["scaled, as printed", "{:.2e} ± {:.0e}".format(*mean(scaled_bias)), f"{lemma:.2e}"],
        ["unscaled, the default", f"at most {np.abs(bias).max():.0e}", "0"],
    ]
    for row, slopes in zip(rows, (scaled_slope, slope), strict=True):
        row.append(f"{slopes.mean():.4f}")
    head = ["regressors", "bias", "theory", "slope (truly 1)"]
    print_table(f"Lemma 9: the design bias of ONLINE local linear at n = {n:,}", head, rows)
