"""From the sums at each point to an estimate, its variance and its bias."""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import borrowing, compiled
from estimators.numerics.kernels import KERNELS
from estimators.numerics.solver import SINGULAR, factor, solve
from estimators.numerics.vectors import copy_into
from estimators.online.layout import FOLDS, layout_of
from estimators.online.recursion import FOLD_WEIGHT, NOISE, WEIGHT, WEIGHT2
from estimators.online.state import Sums
from estimators.online.terms import MAIN, PILOT, SQUARED
from estimators.uncertainty import Z_95, disagreement, thin_margin

CROWD = 30
"""A point's folds are compared only if it has this many rows' worth of data, or of freedom."""

_ESTIMATE, _VARIANCE, _PILOT, _MARGIN, _RESIDUAL_SD, _EXCESS = range(6)


class PointFits(NamedTuple):
    """Arrays of shape (m, 1 + covariates), in stored order, NaN where a point has no answer."""

    estimate: Floats
    variance: Floats
    """As for independent rows."""
    bias: Floats
    """As the pilot's lead on the estimate shows it."""
    margin: Floats
    """What a small sample adds: for a density, the height of one row's kernel; for a regression,
    a factor on the standard error."""
    residual_sd: Floats
    """(m,)."""
    slopes: Floats
    """(m, 1 + covariates, inputs), per unit of the regressors."""
    inflation: float
    """The factor by which serial correlation raises the variance."""


def _inflation(excess: Floats) -> float:
    """From each point's variance between folds over that expected of independent rows.

    The ratio r has few degrees of freedom and misses correlation across runs, so 1.3 r - 0.3.
    """
    known = excess[np.isfinite(excess)]
    return max(1.0, 1.3 * float(known.mean()) - 0.3) if len(known) else 1.0


def fit_density(state: Sums) -> PointFits:
    """(2.5)."""
    sums, folds, tallies = state.sums, state.closed_folds(), state.tallies
    kernel, layout = KERNELS[state.settings.kernel], layout_of(state.settings)
    fold_step = layout.tables.fold_step
    # K(0) and R_2(K), in the data's units.
    peak, spike = math.prod(kernel.peak / state.unit), math.prod(kernel.roughness / state.unit)
    weight, shares = tallies[WEIGHT], tallies[FOLD_WEIGHT : FOLD_WEIGHT + FOLDS] / tallies[WEIGHT]
    mean = np.maximum(sums[MAIN], 0.0) / weight  # Far out, a series may fall just short of 0.
    squares = np.maximum(sums[SQUARED] - mean * mean * tallies[WEIGHT2], 0.0)
    # `disagreement`, at every point at once.
    between = np.square(folds[:, 0] - np.outer(shares, folds[:, 0].sum(axis=0))).sum(axis=0)
    excess = between / (squares[::fold_step] * (1 - shares @ shares))
    return PointFits(
        estimate=(mean * peak)[:, None],
        variance=np.square(np.sqrt(squares) * (peak / weight))[:, None],
        bias=((sums[PILOT] * (peak / weight) - mean * peak) * layout.bias_factor)[:, None],
        margin=np.full((len(mean), 1), spike * tallies[NOISE] / weight / weight),
        residual_sd=mean,
        slopes=mean,
        inflation=_inflation(excess[(sums[MAIN] ** 2 > CROWD * sums[SQUARED])[::fold_step]]),
    )


def fit_regression(state: Sums) -> PointFits:
    """Weighted least squares at each point: (3.2), (3.5), (4.1) and (4.7)."""
    layout, tallies = layout_of(state.settings), state.tallies
    shape = (len(layout.points), len(state.origin))
    results = np.full((_EXCESS + 1, *shape), np.nan)
    slopes = np.full((*shape, state.settings.inputs if layout.degree else 0), np.nan)
    floor = layout.floor * tallies[NOISE] / tallies[WEIGHT]
    terms = layout.gram, layout.moments, layout.tables.fold_step
    _solve_points((state.sums, state.closed_folds(), state.origin), terms, floor, results, slopes)
    estimate, variance, pilot, margin, residual_sd, excess = results
    bias, inflation = (pilot - estimate) * layout.bias_factor, _inflation(excess[:, 0])
    return PointFits(estimate, variance, bias, margin, residual_sd[:, 0], slopes, inflation)


@borrowing
def _local_fit(
    sums: Floats, point: int, gram: np.ndarray, moments: np.ndarray, matrix: Floats, fitted: Floats
) -> bool:
    """Factor one point's Gram matrix into `matrix`, and solve for `fitted`."""
    size = len(moments)
    for r in range(size):
        fitted[r] = sums[moments[r], point]
        for s in range(r + 1):
            matrix[r, s] = sums[gram[r, s], point]
    if not factor(matrix, size):
        return False
    solve(matrix, size, fitted)
    return True


@compiled
def _solve_points(kept: tuple, terms: tuple, floor: float, results: Floats, slopes: Floats) -> None:
    """Fill `slopes` and `results`. The residual sd and the folds' excess take the first column."""
    (sums, folds, origin), (gram, moments, fold_step) = kept, terms
    size, width = gram.shape[1], len(origin)
    matrix, inverse = np.empty((size, size)), np.empty((size, size))
    fitted, pilot, contrast = np.empty(size), np.empty(size), np.empty(size)
    residuals, shares = np.empty(FOLDS), np.empty(FOLDS)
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
            copy_into(pilot, fitted)

        # Covariates were centred, so the intercept at x = 0 is a contrast of the coefficients.
        for a in range(width):
            level = origin[width - 1] if a == 0 else 0.0
            own = wide = variance = 0.0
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
                    variance += contrast[r] * sums[gram[SQUARED, r, s], point] * contrast[s]
            results[_ESTIMATE, point, a] = level + own
            results[_VARIANCE, point, a] = noise * max(variance, 0.0)
            results[_PILOT, point, a] = level + wide
            results[_MARGIN, point, a] = thin_margin(freedom)
        results[_RESIDUAL_SD, point, 0] = math.sqrt(noise)

        if point % fold_step:
            continue
        # Folds may hold a rough kernel, so their residuals are centred on their own total.
        place, whole = point // fold_step, 0.0
        for fold in range(FOLDS):
            residuals[fold] = folds[fold, size, place]
            for r in range(size):
                residuals[fold] -= fitted[r] * folds[fold, r, place]
            whole += folds[fold, 0, place]
        for fold in range(FOLDS):
            shares[fold] = folds[fold, 0, place] / whole
        between, unshared = disagreement(residuals, shares, FOLDS)
        if freedom > CROWD and unshared > 0.25:  # Otherwise nearly all rows are in one fold.
            results[_EXCESS, point, 0] = between / (noise * squares * unshared)


def band(fit: PointFits, noise: float, density: bool) -> tuple[Floats, Floats]:
    """A 95% band about the estimate less its bias, stretched to hold the estimate itself.

    `noise` is the variance of that corrected estimate over the estimate's own. A density's band
    is a score interval, so it stays open where no observation has fallen.
    """
    centre, variance = fit.estimate - fit.bias, fit.variance * (noise * fit.inflation)
    if density:
        shift = Z_95 * Z_95 * noise * fit.margin / 2
        centre, half = np.maximum(centre, 0.0) + shift, np.hypot(Z_95 * np.sqrt(variance), shift)
    else:
        half = Z_95 * np.sqrt(variance) * fit.margin
    lower = np.minimum(centre - half, fit.estimate)
    return np.maximum(lower, 0.0) if density else lower, np.maximum(centre + half, fit.estimate)
