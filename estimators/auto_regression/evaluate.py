"""The planned fit at given points: its value or slope, its variance, and the spread of y."""

import math

import numpy as np
from numpy.typing import NDArray

from estimators.arrays import Floats
from estimators.auto_regression.choice import Plan, plan_at
from estimators.auto_regression.design import Design, Frame
from estimators.auto_regression.support import locate
from estimators.auto_regression.window import (
    REACH,
    TRIWEIGHT,
    Window,
    confine,
    fit,
    new_window,
    terms,
    weigh,
    weighted_sum,
    widen,
)
from estimators.compiling import borrowing, compiled, section
from estimators.lanes import (
    LANES,
    LaneArray,
    Lanes,
    Mask,
    as_lanes,
    counting,
    every,
    load,
    some,
    store,
    where,
)
from estimators.solver import solve, total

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
    points: Floats,
    inflation: float,
) -> Floats:
    """(4 + inputs, points, 1 + q) in the user's units. NaN without data.

    The variance is multiplied by `inflation`. Points in order of their first input are quickest.
    """
    places, radius = locate(design, frame, points)
    inputs, count = design.x.shape
    width = len(design.rows)
    results = np.empty((SLOPE + inputs, len(radius), width))
    window, result = (
        new_window(design, degrees[-1]),
        as_lanes(np.empty((len(results), width, LANES))),
    )
    weights, squares = as_lanes(np.empty((width, count, LANES))), np.empty(count)
    for cell in range(0, count, LANES):
        store(squares, cell, load(variance, cell) * load(design.observations, cell))
    n = total(design.observations)
    enough = min(max(n ** (2 / 3) / 2, FEWEST_RESIDUALS), n / 2)
    usual_width = (enough / n / 6) ** (1 / inputs)

    for place in range(0, len(radius), LANES):
        least = load(radius, place) * (1.02 / min(REACH[kernel], 3.0))
        known = (least >= 0.0) & (counting(place) < len(radius))
        for part in range(len(result)):
            for j in range(width):
                result[part, j] = every(0.0)
        for axis in range(inputs):
            window.point[axis] = load(places[axis], place)
        point = window.point[0]
        low, high, higher, bias = plan_at(plan, design.period, window.point)
        higher = min(max((higher - NEGLIGIBLE) * (1 / (1 - 2 * NEGLIGIBLE)), 0.0), 1.0)
        for d in range(len(degrees)):
            share = where(known, higher if d else 1.0 - higher, 0.0)
            if some(share > 0.0):
                scale = math.exp(high if d else low)
                window.point[0] = where(share > 0.0, point, math.nan)
                for axis in range(inputs):
                    window.bandwidth[axis] = max(max(scale * plan.bandwidth[axis], least), 1e-200)
                known &= _add_fit(
                    design, frame, kernel, degrees[d], variance, share, window, weights, result
                )

        window.point[0] = where(known, point, math.nan)
        for axis in range(inputs):
            window.bandwidth[axis] = max(usual_width, least)
        slots = weigh(design, TRIWEIGHT, window)
        slots, held = widen(design, window, slots, design.observations, enough)
        result[RESIDUAL_SD, 0] = math.sqrt(weighted_sum(window, squares, slots) / held)
        result[SQUARED_BIAS, 0] = bias
        result[ESTIMATE, 0] += frame.middle[-1]
        for j in range(width):
            result[VARIANCE, j] *= inflation
        for part in range(len(result)):
            for j in range(width):
                store(results[part, :, j], place, where(known, result[part, j], math.nan))
    return results


@section
def _add_fit(
    design: Design,
    frame: Frame,
    kernel: int,
    degree: int,
    variance: Floats,
    share: Lanes,
    window: Window,
    weights: LaneArray,
    result: LaneArray,
) -> Mask:
    """Add one degree's `share` to the points' result. False where the covariates are dependent."""
    inputs, width = len(design.x), len(design.rows)
    size, target = terms(inputs, degree) * width, window.vector
    idle, growth = ~(share > 0.0), every(1.0)
    for _ in range(MOST_WIDENINGS):
        for axis in range(inputs):
            window.bandwidth[axis] *= growth
        confine(design, kernel, window)
        slots = fit(design, kernel, degree, window)
        known = every(True)
        # Judge the fit at the window's own mean of the covariates: the first Gram column.
        for j in range(width):
            target[j] = window.gram[j, 0] * window.gram[0, 0] if j else every(1.0)
            known &= window.gram[j, j] > 0.0
        noisy, plain = _variances(design, window, size, slots, variance, weights)
        steady = idle | known & (plain <= STEADY)
        if not some(~steady):
            break
        growth = where(steady, 1.0, where(known, min(1.3, plain**0.3), 1.3))

    solve(window.gram, size, window.moment)
    for j in range(width):
        for i in range(width):
            # The intercept is the fit where the covariates are 0, not at their middle.
            target[i] = every(1.0 if i == j else 0.0 if j else -frame.middle[i - 1])
            result[ESTIMATE, j] += share * target[i] * window.moment[i]
            for axis in range(inputs if degree else 0):
                slope = target[i] * window.moment[(1 + axis) * width + i] / window.bandwidth[axis]
                result[SLOPE + axis, j] += where(idle, 0.0, share * slope / frame.span[axis])
        if width > 1:
            noisy, _ = _variances(design, window, size, slots, variance, weights)
        # Two fits covary by about the smaller of their variances, as nested projections do.
        rest, before = 1.0 - share, result[VARIANCE, j]
        other = where(before > 0.0, before / (rest * rest), 0.0)
        result[VARIANCE, j] += share * (share * noisy + 2.0 * rest * min(noisy, other))
    return known | idle


@borrowing
def _variances(
    design: Design, window: Window, size: int, slots: int, variance: Floats, weights: LaneArray
) -> tuple[Lanes, Lanes]:
    """The sandwich variance of `window.vector` times the constant terms: with each cell's own noise
    variance, and with 1. Overwrites the vector, and `weights` with the equivalent kernel."""
    width, a = len(design.rows), window.vector
    for unknown in range(width, len(a)):
        a[unknown] = every(0.0)
    solve(window.gram, size, a)
    for j in range(width):
        if len(design.x) == 1:
            a0, a1, a2, a3 = a[j], a[width + j], a[2 * width + j], a[3 * width + j]
            for slot in range(slots):
                u = window.u[0, slot]
                weights[j, slot] = window.k[slot] * (a0 + u * (a1 + u * (a2 + u * a3)))
        else:
            c = a[j::width]
            for slot in range(slots):
                u, v = window.u[0, slot], window.u[1, slot]
                in_v = c[0] + v * (c[2] + v * (c[5] + v * c[9]))
                in_u = c[1] + v * (c[4] + v * c[8]) + u * (c[3] + v * c[7] + u * c[6])
                weights[j, slot] = window.k[slot] * (in_v + u * in_u)
    noisy = plain = every(0.0)
    for i in range(width):
        for j in range(i + 1):
            products, times = design.products[i, j], 2.0 if j < i else 1.0
            for slot in range(slots):
                cell = window.cells[slot]
                size_of = times * products[cell] * design.unit[cell]
                term = weights[i, slot] * weights[j, slot] * size_of
                plain += term
                noisy += term * variance[cell]
    return max(noisy, 0.0), plain
