"""The planned fit at given points: its value or slope, its variance, and the spread of y."""

import math

import numpy as np
from numpy.typing import NDArray

from estimators.arrays import Floats
from estimators.auto_regression.choice import BIAS, LOG_SCALE, SHARE, Plan, plan_at
from estimators.auto_regression.compiled import compiled, inner
from estimators.auto_regression.design import Design, Frame
from estimators.auto_regression.window import (
    REACH,
    Window,
    fit,
    index,
    new_window,
    terms,
    weighted_sum,
    widen,
)
from estimators.solver import solve

NEGLIGIBLE = 0.08
"""A degree with a smaller share is not fitted. More saves time and makes the curve less smooth."""
STEADY = 1.1
"""A window is widened while its fit has more than this many times one observation's variance."""
MOST_WIDENINGS = 20
FEWEST_RESIDUALS = 10.0
"""The spread of y at a point is taken from n^(2/3) / 2 observations, and at least this many."""

ESTIMATE, VARIANCE, SQUARED_BIAS, RESIDUAL_SD, SLOPE = range(5)
"""The first axis of what `evaluate` gives. There is a SLOPE for each input."""


@compiled
def evaluate(
    design: Design,
    frame: Frame,
    kernel: int,
    degrees: NDArray[np.int64],
    plan: Plan,
    variance: Floats,
    places: Floats,
    radius: Floats,
) -> Floats:
    """(4 + inputs, points, 1 + q) in the user's units, at what `locate` gave. NaN without data."""
    inputs, count = design.x.shape
    width = design.rows.shape[1]
    results = np.zeros((SLOPE + inputs, len(places), width))
    window, planned = new_window(design, degrees[-1]), np.empty(4)
    weights, squares, n = np.empty((width, count)), np.empty(count), 0.0
    for cell in range(count):
        squares[cell] = variance[cell] * design.observations[cell]
        n += design.observations[cell]
    enough = min(max(n ** (2 / 3) / 2, FEWEST_RESIDUALS), n / 2)
    usual_width = (enough / n / 6) ** (1 / inputs)

    for place in range(len(places)):
        result, known = results[:, place], not math.isnan(radius[place])
        least = 1.02 * radius[place] / min(REACH[kernel], 3.0)
        plan_at(plan, design.period, places[place], planned)
        higher = min(max((planned[SHARE] - NEGLIGIBLE) / (1 - 2 * NEGLIGIBLE), 0.0), 1.0)
        for d in range(len(degrees)):
            share = higher if d else 1 - higher
            if share and known:
                scale = math.exp(planned[LOG_SCALE + d])
                for axis in range(inputs):
                    window.point[axis] = places[place, axis]
                    window.bandwidth[axis] = max(scale * plan.bandwidth[axis], least, 1e-200)
                known = _add_fit(
                    design, frame, kernel, degrees[d], variance, share, window, weights, result
                )
        if not known:
            for part in range(len(result)):
                for j in range(width):
                    result[part, j] = math.nan
            continue
        for axis in range(inputs):
            window.bandwidth[axis] = max(least, usual_width)
        start, stop = widen(design, window, design.observations, enough)
        held = weighted_sum(window, design.observations, start, stop)
        result[RESIDUAL_SD, 0] = math.sqrt(weighted_sum(window, squares, start, stop) / held)
        result[SQUARED_BIAS, 0] = planned[BIAS]
        result[ESTIMATE, 0] += frame.middle[-1]
    return results


@inner
def _add_fit(
    design: Design,
    frame: Frame,
    kernel: int,
    degree: int,
    variance: Floats,
    share: float,
    window: Window,
    weights: Floats,
    result: Floats,
) -> bool:
    """Add one degree's `share` to a point's result. False if the covariates are dependent."""
    inputs, width = len(design.x), design.rows.shape[1]
    size, target = terms(inputs, degree) * width, window.vector
    growth = 1.0
    for _ in range(MOST_WIDENINGS):
        for axis in range(inputs):
            window.bandwidth[axis] *= growth
        start, stop = fit(design, kernel, degree, window)
        known = True
        # Judge the fit at the window's own mean of the covariates: the first Gram column.
        for j in range(width):
            target[j] = window.gram[j, 0] / window.gram[0, 0]
            known &= window.gram[j, j] < math.inf
        noisy, plain = _variances(design, window, size, start, stop, variance, weights)
        if known and plain <= STEADY:
            break
        growth = min(plain**0.3, 1.3) if known and plain < math.inf else 1.3

    solve(window.gram, size, window.moment)
    for j in range(width):
        for i in range(width):
            # The intercept is the fit where the covariates are 0, not at their middle.
            target[i] = 1.0 if i == j else 0.0 if j else -frame.middle[i - 1]
            result[ESTIMATE, j] += share * target[i] * window.moment[i]
            for axis in range(inputs if degree else 0):
                slope = target[i] * window.moment[(1 + axis) * width + i] / window.bandwidth[axis]
                result[SLOPE + axis, j] += share * slope / frame.span[axis]
        if width > 1:
            noisy, _ = _variances(design, window, size, start, stop, variance, weights)
        # Two fits covary by about the smaller of their variances, as nested projections do.
        other = result[VARIANCE, j] / (1 - share) ** 2 if result[VARIANCE, j] else 0.0
        result[VARIANCE, j] += share**2 * noisy + 2 * share * (1 - share) * min(noisy, other)
    return known


@inner
def _variances(
    design: Design,
    window: Window,
    size: int,
    start: int,
    stop: int,
    variance: Floats,
    weights: Floats,
) -> tuple[float, float]:
    """The sandwich variance of `window.vector` times the constant terms: with each cell's own noise
    variance, and with 1. Overwrites the vector, and `weights` with the equivalent kernel."""
    width, a = design.rows.shape[1], window.vector
    for unknown in range(width, len(a)):
        a[unknown] = 0.0
    solve(window.gram, size, a)
    for j in range(width):
        if len(design.x) == 1:
            a0, a1, a2, a3 = a[j], a[width + j], a[2 * width + j], a[3 * width + j]
            for cell in range(index(start), index(stop)):
                u = window.u[0, cell]
                weights[j, cell] = window.k[0, cell] * (a0 + u * (a1 + u * (a2 + u * a3)))
        else:
            c = a[j::width]
            for cell in range(index(start), index(stop)):
                u, v = window.u[0, cell], window.u[1, cell]
                in_v = c[0] + v * (c[2] + v * (c[5] + v * c[9]))
                in_u = c[1] + v * (c[4] + v * c[8]) + u * (c[3] + v * c[7] + u * c[6])
                weights[j, cell] = window.k[0, cell] * (in_v + u * in_u)
    noisy = plain = 0.0
    for i in range(width):
        for j in range(width):
            products = design.products[i, j]
            for cell in range(index(start), index(stop)):
                term = weights[i, cell] * weights[j, cell] * products[cell] * design.unit[cell]
                plain += term
                noisy += term * variance[cell]
    return max(noisy, 0.0), plain
