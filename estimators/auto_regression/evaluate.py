"""The planned fit at given points: its value or slope, its variance, and the spread of y."""

import math

import numpy as np
from numpy.typing import NDArray

from estimators.arrays import Floats
from estimators.auto_regression.choice import BIAS, LOG_SCALE, SHARE, Plan, plan_at
from estimators.auto_regression.compiled import compiled, inner
from estimators.auto_regression.design import Design, Frame, placed
from estimators.auto_regression.support import TIED, has_data, nearest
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

NEGLIGIBLE = 0.03
"""A degree with a smaller share is not fitted. More saves time and makes the curve less smooth."""
STEADY = 1.5
"""A window is widened while its fit has more than this many times one observation's variance."""

ESTIMATE, DEVIATION, SQUARED_BIAS, RESIDUAL_SD, SLOPE = range(5)
"""The first axis of what `evaluate` gives. There is a SLOPE for each input."""


@compiled
def evaluate(
    design: Design,
    frame: Frame,
    kernel: int,
    degrees: NDArray[np.int64],
    plan: Plan,
    variance: Floats,
    points: Floats,
) -> Floats:
    """(4 + inputs, points, 1 + q), in the user's units and NaN where there is no data."""
    inputs, count = design.x.shape
    width = design.rows.shape[1]
    results = np.full((SLOPE + inputs, len(points), width), np.nan)
    window = new_window(design, degrees[-1])
    point, planned, weights = np.empty(inputs), np.empty(4), np.empty((width, count))

    limits, spacing = np.empty((2, inputs)), np.empty(count)
    squares, n = np.empty(count), 0.0
    for axis in range(inputs):
        limits[0, axis], limits[1, axis] = math.inf, -math.inf
    for cell in range(count):
        spacing[cell] = min(design.weight[cell] / design.unit[cell], TIED)
        squares[cell] = variance[cell] * design.count[cell]
        n += design.count[cell]
        for axis in range(inputs):
            limits[0, axis] = min(limits[0, axis], design.extent[0, axis, cell])
            limits[1, axis] = max(limits[1, axis], design.extent[1, axis, cell])
            if design.extent[0, axis, cell] < design.extent[1, axis, cell]:
                spacing[cell] = design.weight[cell] / design.unit[cell]
    spread_count = min(max(n ** (2 / 3) / 2, 10.0), n / 2)

    for place in range(len(points)):
        for axis in range(inputs):
            point[axis] = placed(points[place, axis], frame.median[axis], frame.span[axis])
        cell, second = nearest(design, point)
        if not has_data(design, cell, point, limits, spacing, window):
            continue
        result = results[:, place]
        result[:] = 0.0
        plan_at(plan, design.period, point, planned)
        higher = min(max((planned[SHARE] - NEGLIGIBLE) / (1 - 2 * NEGLIGIBLE), 0.0), 1.0)
        for d in range(len(degrees)):
            share = higher if d else 1 - higher
            if share:
                scale = math.exp(planned[LOG_SCALE + d])
                for axis in range(inputs):
                    window.point[axis] = point[axis]
                    least = 1.02 * second / min(REACH[kernel], 3.0) if count > 1 else 1.0
                    window.bandwidth[axis] = max(scale * plan.bandwidth[axis], least)
                _add_fit(
                    design,
                    frame,
                    kernel,
                    degrees[d],
                    variance,
                    share,
                    window,
                    weights,
                    results,
                    place,
                )

        for axis in range(inputs):
            window.bandwidth[axis] = max(second / 2.9, (spread_count / n / 6) ** (1 / inputs))
        start, stop = widen(design, window, design.count, spread_count)
        spread = weighted_sum(window, squares, start, stop)
        result[RESIDUAL_SD] = math.sqrt(spread / weighted_sum(window, design.count, start, stop))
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
    results: Floats,
    place: int,
) -> None:
    """Add one degree's `share` to the results at a point."""
    inputs, width = len(design.x), design.rows.shape[1]
    size, target = terms(inputs, degree) * width, window.vector
    for _ in range(12):
        start, stop = fit(design, kernel, degree, window)
        # The fit at the window's own mean of the covariates, which is the first Gram column.
        target[:] = 0.0
        for j in range(width):
            target[j] = window.gram[j, 0] / window.gram[0, 0]
        noisy, plain = _variances(design, window, size, start, stop, variance, weights)
        if plain <= STEADY and window.gram[width - 1, width - 1] < math.inf:
            break
        for axis in range(inputs):
            window.bandwidth[axis] *= 1.25

    solve(window.gram, size, window.moment)
    for j in range(width):
        # The intercept is the fit where the covariates are 0, not at their middle.
        target[:] = 0.0
        for i in range(width):
            target[i] = 1.0 if i == j else 0.0 if j else -frame.middle[i - 1]
        for i in range(width):
            results[ESTIMATE, place, j] += share * target[i] * window.moment[i]
            for axis in range(inputs if degree else 0):
                slope = target[i] * window.moment[(1 + axis) * width + i]
                results[SLOPE + axis, place, j] += (
                    share * slope / window.bandwidth[axis] / frame.span[axis]
                )
        if width > 1:
            noisy, _ = _variances(design, window, size, start, stop, variance, weights)
        results[DEVIATION, place, j] += share * math.sqrt(noisy)
    for j in range(width):
        if window.gram[j, j] == math.inf:
            results[:, place] = math.nan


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
    """The sandwich variance of `window.vector` times the coefficients: with each cell's own noise
    variance, and with 1. Overwrites the vector, and `weights` with the equivalent kernel."""
    width, a = design.rows.shape[1], window.vector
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
