"""From the sums at each point to an estimate, its variance and its bias."""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import compiled
from estimators.numerics.solver import SINGULAR, factor, solve
from estimators.online.layout import FOLDS, MAIN, PILOT, SQUARED
from estimators.online.plan import FOLD_WEIGHT, NOISE, WEIGHT, WEIGHT2

Z = 1.96


class Fit(NamedTuple):
    """Arrays of shape (m, 1 + covariates), in stored order, NaN where a point has no answer."""

    estimate: Floats
    variance: Floats
    """As for independent rows."""
    pilot: Floats
    margin: Floats
    """What a small sample adds: for a density, the height of one row's kernel; for a regression,
    a factor on the standard error."""
    residual_sd: Floats
    """(m,)."""
    slopes: Floats
    """(m, 1 + covariates, inputs), per unit of the regressors."""
    correlation: float
    """The factor by which serial correlation raises the variance."""


def correlation(excess: Floats) -> float:
    """From each point's variance between folds over that expected of independent rows.

    The ratio r has few degrees of freedom and misses correlation across runs, so 1.3 r - 0.3.
    """
    known = excess[np.isfinite(excess)]
    return max(1.0, 1.3 * float(known.mean()) - 0.3) if len(known) else 1.0


def fit_density(
    sums: Floats, folds: Floats, fold_step: int, tallies: Floats, peak: float, spike: float
) -> Fit:
    """(2.5). `peak` is K(0) in the data's units, and `spike` is R_2(K) in them."""
    weight, shares = tallies[WEIGHT], tallies[FOLD_WEIGHT : FOLD_WEIGHT + FOLDS] / tallies[WEIGHT]
    mean = np.maximum(sums[MAIN], 0.0) / weight  # Far out, a series may fall just short of 0.
    squares = np.maximum(sums[SQUARED] - mean * mean * tallies[WEIGHT2], 0.0)
    between = np.square(folds[:, 0] - np.outer(shares, folds[:, 0].sum(axis=0))).sum(axis=0)
    excess = between / (squares[::fold_step] * (1 - shares @ shares))
    return Fit(
        estimate=(mean * peak)[:, None],
        variance=np.square(np.sqrt(squares) * (peak / weight))[:, None],
        pilot=(sums[PILOT] * (peak / weight))[:, None],
        margin=np.full((len(mean), 1), spike * tallies[NOISE] / weight / weight),
        residual_sd=mean,
        slopes=mean,
        correlation=correlation(excess[(sums[MAIN] ** 2 > 30 * sums[SQUARED])[::fold_step]]),
    )


@compiled
def _local_fit(
    sums: Floats, point: int, gram: np.ndarray, moments: np.ndarray, matrix: Floats, fitted: Floats
) -> bool:
    """Factor one point's Gram matrix into `matrix`, and solve for `fitted`."""
    size = len(moments)
    for r in range(size):
        fitted[r] = sums[moments[r], point]
        for s in range(r + 1):
            matrix[r, s] = sums[gram[r, s], point]
    if factor(matrix, size) < size:
        return False
    solve(matrix, size, fitted)
    return True


@compiled
def fit_regression(
    sums: Floats,
    folds: Floats,
    fold_step: int,
    gram: np.ndarray,
    moments: np.ndarray,
    origin: Floats,
    floor: float,
    results: Floats,
    slopes: Floats,
) -> None:
    """Weighted least squares at each point: (3.2), (3.5), (4.1) and (4.7).

    Fills `slopes`, and `results` with the estimate, its variance, the pilot, the margin, the
    residual standard deviation and the excess between folds. The last two take the first column.
    """
    size, width = gram.shape[1], len(origin)
    matrix, inverse = np.empty((size, size)), np.empty((size, size))
    fitted, pilot, contrast = np.empty(size), np.empty(size), np.empty(size)
    residuals = np.empty(FOLDS)
    for point in range(sums.shape[1]):
        mass = sums[0, point]
        if not (
            mass > floor and _local_fit(sums, point, gram[MAIN], moments[MAIN], matrix, fitted)
        ):
            continue
        # The inverse shows a singular design that rounding hid from the factor, and gives the
        # weight that the fit takes from its own residuals.
        sound, taken, explained = True, 0.0, 0.0
        for r in range(size):
            for s in range(size):
                inverse[r, s] = r == s
            solve(matrix, size, inverse[r])
            sound &= inverse[r, r] * sums[gram[MAIN, r, r], point] < 1 / SINGULAR
            explained += fitted[r] * sums[moments[MAIN, r], point]
            for s in range(size):
                taken += inverse[r, s] * sums[gram[SQUARED, r, s], point]
        if not sound:
            continue
        squares = sums[gram[SQUARED, 0, 0], point]
        freedom = (mass - taken) * (mass / squares)
        noise = max(sums[moments[SQUARED, 0], point] - explained, 0.0) / (mass - taken)
        noise = noise if freedom > 1e-3 else math.nan
        if not _local_fit(sums, point, gram[PILOT], moments[PILOT], matrix, pilot):
            for r in range(size):
                pilot[r] = fitted[r]

        # Covariates were centred, so the intercept at x = 0 is a contrast of the coefficients.
        for a in range(width):
            level = origin[width - 1] if a == 0 else 0.0
            own = wide = spread = 0.0
            for r in range(size):
                contrast[r] = 0.0
            for k in range(slopes.shape[2]):
                slopes[point, a, k] = 0.0
            for b in range(width):
                share = 1.0 if a == b else -origin[b - 1] if a == 0 else 0.0
                own += share * fitted[b]
                wide += share * pilot[b]
                for r in range(size):
                    contrast[r] += share * inverse[b, r]
                for k in range(slopes.shape[2]):
                    slopes[point, a, k] += share * fitted[(k + 1) * width + b]
            for r in range(size):
                for s in range(size):
                    spread += contrast[r] * sums[gram[SQUARED, r, s], point] * contrast[s]
            results[0, point, a] = level + own
            results[1, point, a] = noise * max(spread, 0.0)
            results[2, point, a] = level + wide
            results[3, point, a] = 1 + 1.2 / max(freedom, 0.25)  # close to Student's t over Z
        results[4, point, 0] = math.sqrt(noise)

        if point % fold_step:
            continue
        # Folds may hold a rough kernel, so their residuals are centred on their own total.
        place, total, whole = point // fold_step, 0.0, 0.0
        for fold in range(FOLDS):
            residuals[fold] = folds[fold, size, place]
            for r in range(size):
                residuals[fold] -= fitted[r] * folds[fold, r, place]
            total += residuals[fold]
            whole += folds[fold, 0, place]
        between, unshared = 0.0, 1.0
        for fold in range(FOLDS):
            share = folds[fold, 0, place] / whole
            between += (residuals[fold] - share * total) ** 2
            unshared -= share * share
        if freedom > 30 and unshared > 0.25:
            results[5, point, 0] = between / (noise * squares * unshared)


def band(fit: Fit, bias: Floats, noise: float, density: bool) -> tuple[Floats, Floats]:
    """A 95% band about the estimate less its bias, stretched to hold the estimate itself.

    `noise` is the variance of that corrected estimate over the estimate's own. A density's band
    is a score interval, so it stays open where no observation has fallen.
    """
    centre, variance = fit.estimate - bias, fit.variance * (noise * fit.correlation)
    if density:
        shift = Z * Z * noise * fit.margin / 2
        centre, half = np.maximum(centre, 0.0) + shift, np.hypot(Z * np.sqrt(variance), shift)
    else:
        half = Z * np.sqrt(variance) * fit.margin
    lower = np.minimum(centre - half, fit.estimate)
    return np.maximum(lower, 0.0) if density else lower, np.maximum(centre + half, fit.estimate)
