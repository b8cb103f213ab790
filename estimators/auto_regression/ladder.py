"""Every candidate fit, scored cell by cell: a ladder of bandwidths, each at one or two degrees."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimators.arrays import Floats
from estimators.auto_regression.compiled import compiled, inner
from estimators.auto_regression.design import Design
from estimators.auto_regression.window import (
    POWERS,
    Window,
    fit,
    index,
    new_window,
    offset,
    terms,
)
from estimators.solver import forward

STEP = 0.64
"""Each rung's bandwidth over the last one's. Nearer 1 is finer and slower."""
MOST_RUNGS = 28
SHARED = 0.6
"""Cells within this many bandwidths share one polynomial. More is quicker and less exact."""
PATIENCE = 3
"""The descent ends this many rungs past the best. Fewer is quicker, and may miss a spike."""
SATURATED = 0.95
"""It also ends once a rung spends this share of a degree of freedom on every row."""
GCV_PENALTY = 1.4
"""What a degree of freedom costs in the pilot's cross-validation. At 1 it often interpolates."""


class Ladder(NamedTuple):
    """Candidate d * rungs + r is the fit of degree number d on rung r."""

    bandwidth: Floats
    """(rungs, inputs)."""
    misfit: Floats
    """(degrees * rungs, m): the sum of squared residuals of each cell's rows."""
    leverage: Floats
    """(degrees * rungs, m): the degrees of freedom that the fit spends on each cell."""
    pilot: int
    """The candidate that generalised cross-validation prefers."""
    score: float
    """Its score."""


@compiled
def descend(
    design: Design, kernel: int, degrees: NDArray[np.int64], top: Floats, least_freedom: float
) -> Ladder:
    """Score rungs from `top` down, until they have `least_freedom` and have stopped improving."""
    inputs, count = design.x.shape
    window = new_window(design, degrees[-1])
    bandwidth = np.empty((MOST_RUNGS, inputs))
    scores = np.empty((2, len(degrees), MOST_RUNGS, count))
    done = np.empty(count, np.bool_)
    n = within = 0.0
    for cell in range(count):
        n += design.observations[cell] * design.unit[cell]
        within += design.pure_error[cell]

    saturated = SATURATED * count * design.rows.shape[1]
    best, best_degree, best_rung, rung = math.inf, 0, 0, 0
    while rung < MOST_RUNGS:
        for axis in range(inputs):
            bandwidth[rung, axis] = window.bandwidth[axis] = top[axis] * STEP**rung
        _score_rung(design, kernel, degrees, window, done, scores, rung)
        for d in range(len(degrees)):
            squares, spent, freedom = within, 0.0, 0.0
            for cell in range(count):
                squares += scores[0, d, rung, cell]
                spent += scores[1, d, rung, cell] * design.unit[cell]
                freedom += scores[1, d, rung, cell]
            left = 1 - GCV_PENALTY * spent / n
            if left > 0 and squares / left**2 < best:
                best, best_degree, best_rung = squares / left**2, d, rung
        rung += 1
        if freedom >= (least_freedom if rung > best_rung + PATIENCE else saturated):
            break

    kept = np.empty((2, len(degrees) * rung, count))
    for part in range(2):
        for candidate in range(len(degrees) * rung):
            d, r = divmod(candidate, rung)
            for cell in range(count):
                kept[part, candidate, cell] = scores[part, d, r, cell]
    return Ladder(bandwidth[:rung], kept[0], kept[1], best_degree * rung + best_rung, best)


@inner
def centre_on_next(design: Design, window: Window, done: NDArray[np.bool_], first: int) -> None:
    """Put the window on the furthest cell, not yet done, that can share with cell `first`."""
    centre = first
    for cell in range(first + 1, len(done)):
        if design.extent[0, 0, cell] - design.x[0, first] > SHARED * window.bandwidth[0]:
            break
        near = not done[cell]
        for axis in range(len(design.x)):
            distance = offset(design.x[axis, cell] - design.x[axis, first], design.period[axis])
            near &= abs(distance) < 0.999 * SHARED * window.bandwidth[axis]
        if near:
            centre = cell
    for axis in range(len(design.x)):
        window.point[axis] = design.x[axis, centre]


@inner
def shares(window: Window, cell: int) -> bool:
    """Whether a weighed cell is near enough to take the window's result for its own."""
    return abs(window.u[0, cell]) < SHARED and abs(window.u[1, cell]) < SHARED


@inner
def _score_rung(
    design: Design,
    kernel: int,
    degrees: NDArray[np.int64],
    window: Window,
    done: NDArray[np.bool_],
    scores: Floats,
    rung: int,
) -> None:
    """With Gram matrix L L^T, row p has the fit (L^-1 p).(L^-1 moment) and leverage K|L^-1 p|^2."""
    inputs, width = len(design.x), design.rows.shape[1]
    powers, count = POWERS[inputs - 1], terms(inputs, degrees[-1])
    row_vector, monomials = window.vector, window.sums
    for cell in range(len(done)):
        done[cell] = False
        for d in range(len(degrees)):
            scores[0, d, rung, cell] = scores[1, d, rung, cell] = 0.0
    for first in range(len(done)):
        if done[first]:
            continue
        centre_on_next(design, window, done, first)
        start, stop = fit(design, kernel, degrees[-1], window)
        forward(window.gram, count * width, window.moment)
        for cell in range(index(max(start, first)), index(stop)):
            if done[cell] or not shares(window, cell):
                continue
            done[cell] = True
            for axis in range(2):
                u = window.u[axis, cell]
                monomials[axis, 0], monomials[axis, 1] = 1.0, u
                monomials[axis, 2], monomials[axis, 3] = u * u, u * u * u
            for row in range(width):
                for s in range(count):
                    term = monomials[0, powers[s, 0]] * monomials[1, powers[s, 1]]
                    for j in range(width):
                        row_vector[s * width + j] = term * design.rows[cell, row, j]
                forward(window.gram, count * width, row_vector)
                residual, leverage, unknown = design.rows[cell, row, width], 0.0, 0
                for d in range(len(degrees)):
                    while unknown < terms(inputs, degrees[d]) * width:
                        residual -= row_vector[unknown] * window.moment[unknown]
                        leverage += row_vector[unknown] ** 2
                        unknown += 1
                    scores[0, d, rung, cell] += residual * residual
                    scores[1, d, rung, cell] += leverage * window.k[0, cell]
