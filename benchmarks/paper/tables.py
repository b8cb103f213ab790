"""Tables 1 and 2, and Figure 1."""

import resource
import time
from functools import partial
from pathlib import Path

import matplotlib.figure
import numpy as np

from benchmarks.paper.mixture import PaperMixture
from benchmarks.paper.runs import Runs, print_table, ratio, show, ten_roots
from estimators import Density, VaryingCoefficient, theory
from estimators.arrays import Floats

# As Kong and Xia print them for n = 10^3 to 10^6: Table 1's OFFLINE and ONLINE rows, and Table 2.
PRINTED = {
    1: ((0.7619, 0.1225, 0.1228, 0.0497), (0.7788, 0.1262, 0.1264, 0.0513),
        (0.9570, 0.9426, 0.9429, 0.9384)),
    2: ((1.3695, 0.3088, 0.3025), (1.3919, 0.3200, 0.3141), (0.9681, 0.9311, 0.9271)),
    4: ((3.1965, 1.1961, 1.2123), (3.2348, 1.2296, 1.2425), (0.9765, 0.9462, 0.9519)),
    10: ((7.9315, 5.8123, 5.8227), (7.9702, 5.8840, 5.9008), (0.9903, 0.9758, 0.9737)),
    20: ((9.9249, 9.7233, 0.0097), (9.9223, 9.7139, 0.0097), (0.9995, 0.9981, 0.9982)),
}  # fmt: skip
PRINTED_COEFFICIENTS = (
    ((1.3129, 0.4527, 0.1557), (1.3858, 0.4711, 0.1594), (0.8976, 0.9234, 0.9532)),
    ((1.1815, 0.4752, 0.2081), (1.3612, 0.5174, 0.2240), (0.7534, 0.8437, 0.8632)),
)

Efficiencies = dict[tuple[int, int], tuple[float, float]]


def density_errors(
    mixture: PaperMixture, n: int, h: float, c: float, rng: np.random.Generator
) -> list[float]:
    """The sMSE of OFFLINE and of ONLINE on one sample."""
    x, (at, weights) = mixture.draw(rng, n), mixture.quadrature(rng, h)
    errors = []
    for density in (Density(c=h, alpha=0, at=at), Density(c=c, at=at)):
        density.update(x)
        errors.append(weights @ np.square(density.predict(at) - mixture.density(at)))
    return [error / mixture.overlap(0.0) for error in errors]


def densities(runs: Runs, largest: int) -> Efficiencies:
    errors, efficiencies, measured = [], [], {}
    for p, (offline, online, efficiency) in PRINTED.items():
        mixture = PaperMixture(p)
        for column, n in enumerate(10**k for k in range(3, 3 + len(offline)) if 10**k <= largest):
            h, c = mixture.bandwidths(n)
            results = runs.repeat(f"p = {p}, n = {n:,}", partial(density_errors, mixture, n, h, c))
            exact = np.array([mixture.mise(n, h, 0), mixture.mise(n, c, theory.optimal_alpha(p))])
            roots = 10 * np.sqrt(exact / mixture.overlap(0.0))
            row: list[object] = [p, f"{n:,}"]
            for values, root, printed in zip(results.T, roots, (offline, online), strict=True):
                row += [show(ten_roots(values)), f"{root:.4f}", f"{printed[column]:.4f}"]
            errors.append(row)
            measured[p, n] = ratio(*results.T)
            beside = exact[0] / exact[1], efficiency[column], theory.relative_efficiency(p)
            efficiencies.append([*row[:2], show(measured[p, n]), *(f"{v:.4f}" for v in beside)])
    head = ["p", "n", "OFFLINE", "exact", "printed", "ONLINE", "exact", "printed"]
    print_table("Table 1, densities: 10 sqrt(sMSE)", head, errors)
    head = ["p", "n", "efficiency", "exact", "printed", "limit (2.8)"]
    print_table("Table 2, densities", head, efficiencies)
    return measured


def coefficients(u: Floats) -> Floats:
    return np.column_stack([np.sin(2 * np.pi * u), 4 * (u - 0.5) ** 2])


def coefficient_errors(n: int, rng: np.random.Generator) -> list[float]:
    """The MSE of g0 and g1, for OFFLINE N-W, ONLINE N-W and ONLINE local linear."""
    u, x, at = rng.random(n), rng.normal(size=n), np.linspace(0, 1, 11)
    y = coefficients(u)[:, 0] + coefficients(u)[:, 1] * x + rng.normal(size=n)
    # Section 4.1's AMSE averaged over u, with |g''|^2 = (2 pi)^4 / 2 + 64 and unit noise.
    curvature, variance = ((2 * np.pi) ** 4 / 2 + 64) / 4, 2 * theory.roughness()
    h = theory.optimal_c(curvature, variance, online=False) * n**-0.2
    c = theory.optimal_c(curvature, variance)
    errors: list[float] = []
    for model in (
        VaryingCoefficient(c=h, alpha=0, degree=0, at=at),
        VaryingCoefficient(c=c, degree=0, at=at),
        VaryingCoefficient(c=c, degree=1, at=at),
    ):
        model.update(u, x, y)
        errors.extend(np.square(model.predict(at) - coefficients(at)).mean(axis=0))
    return errors


def varying_coefficients(runs: Runs, largest: int) -> None:
    rows = []
    for column, n in enumerate(n for n in (10**3, 10**4, 10**5) if n <= largest):
        results = runs.repeat(f"coefficients, n = {n:,}", partial(coefficient_errors, n))
        for k, printed in enumerate(PRINTED_COEFFICIENTS):
            offline, online, linear = results[:, k::2].T
            found = show(ten_roots(offline), 3), show(ten_roots(online), 3)
            efficiency = show(ratio(offline, online), 3)
            row = [f"g{k}", f"{n:,}"]
            for ours, theirs in zip((*found, efficiency), printed, strict=True):
                row += [ours, f"{theirs[column]:.3f}"]
            rows.append([*row, show(ratio(offline, linear), 2)])
    head = ["", "n", "OFFLINE", "printed", "ONLINE", "printed", "efficiency", "printed"]
    title = "Tables 1 and 2, varying coefficients: 10 sqrt(MSE) of N-W, and efficiencies"
    print_table(title, [*head, "of ONLINE local linear"], sorted(rows, key=lambda row: row[0]))


def long_run(runs: Runs, n: int, batch: int = 10**5) -> None:
    """One ONLINE density on the paper's own grid, with the memory it takes along the way."""
    mixture, rng, at = PaperMixture(1), np.random.default_rng(0), np.arange(1, 101) / 10 - 5
    c, truth = mixture.bandwidths(n)[1], mixture.density(at)
    density, rows, started = Density(c=c, at=at), [], time.process_time()
    for done in runs.progress.track(range(batch, n + 1, batch), description=f"n = {n:,}"):
        density.update(mixture.draw(rng, batch))
        if done in (n // 100, n // 10, n):
            error = np.square(density.predict(at) - truth).sum() / (truth @ truth)
            exact = mixture.mise(done, c, 0.2) / mixture.overlap(0.0)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            roots = (f"{10 * np.sqrt(value):.4f}" for value in (error, exact))
            seconds = time.process_time() - started
            size = f"{len(density.to_bytes()):,}"
            rows.append([f"{done:,}", *roots, size, f"{peak:.0f}", f"{seconds:.0f}"])
    head = ["n", "10 sqrt(sMSE)", "expected", "state, bytes", "peak memory, MiB", "CPU seconds"]
    print_table("One long run, p = 1 (printed for 10^9: 0.0033)", head, rows)


def figure(measured: Efficiencies, path: Path) -> None:
    """Figure 1, with the simulated and the exact efficiencies beside the limit."""
    picture = matplotlib.figure.Figure(figsize=(7, 4), layout="constrained")
    axes, inputs = picture.subplots(), range(1, 41)
    limits = [theory.relative_efficiency(p) for p in inputs]
    axes.plot(inputs, limits, color="black", label="limit (2.8)")
    for colour, n in enumerate(sorted({n for p, n in measured if p > 1})):
        exact = []
        for mixture in map(PaperMixture, inputs):
            h, c = mixture.bandwidths(n)
            exact.append(mixture.mise(n, h, 0) / mixture.mise(n, c, 1 / (mixture.p + 4)))
        axes.plot(inputs, exact, color=f"C{colour}", linewidth=0.8)
        values, errors = np.array([measured[p, n] for p in PRINTED]).T
        label = f"n = {n:,}: exact, and simulated ± 2 s.e."
        axes.errorbar(list(PRINTED), values, 2 * errors, fmt=".", color=f"C{colour}", label=label)
    axes.set(xlabel="inputs, p", ylabel="efficiency of ONLINE against OFFLINE")
    axes.set_ylim(0.89, 1.01)
    axes.legend(frameon=False, loc="lower right")
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.savefig(path, dpi=110)
    print(f"\nFigure 1 is in {path}")
