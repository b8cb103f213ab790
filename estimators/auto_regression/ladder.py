"""Every candidate fit, scored cell by cell: a ladder of bandwidths, each at one or two degrees."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimators.arrays import Floats
from estimators.auto_regression.cover import cover, no_owners
from estimators.auto_regression.design import Design
from estimators.auto_regression.window import (
    POWERS,
    Window,
    confine,
    fit,
    kernel_at,
    new_window,
    offset,
    terms,
)
from estimators.compiling import compiled, inlined
from estimators.lanes import (
    LANES,
    LaneArray,
    Lanes,
    as_lanes,
    every,
    load,
    pick,
    some,
    store,
    where,
)
from estimators.solver import dot, forward, total

STEP = 0.64
"""Each rung's bandwidth over the last one's. Nearer 1 is finer and slower."""
MOST_RUNGS = 28
PATIENCE = 3
"""The descent ends this many rungs past the best. Fewer is quicker, and may miss a spike."""
SATURATED = 0.95
"""It also ends once a rung spends this share of a degree of freedom on every row."""
GCV_PENALTY = 1.4
"""What a degree of freedom costs in the pilot's cross-validation. At 1 it often interpolates."""


class Ladder(NamedTuple):
    """Candidate r * degrees + d is the fit of degree number d on rung r."""

    bandwidth: Floats
    """(rungs, inputs)."""
    misfit: Floats
    """(rungs * degrees, m): the sum of squared residuals of each cell's rows."""
    leverage: Floats
    """(rungs * degrees, m): the degrees of freedom that the fit spends on each cell."""
    pilot: int
    """The candidate that generalised cross-validation prefers."""
    score: float
    """Its score."""


@compiled
def descend(
    design: Design,
    kernel: int,
    degrees: NDArray[np.int64],
    top: Floats,
    least_freedom: float,
) -> Ladder:
    """Score rungs from `top` down, until they have `least_freedom` and have stopped improving."""
    inputs, count = design.x.shape
    window = new_window(design, degrees[-1])
    bandwidth = np.empty((MOST_RUNGS, inputs))
    misfit = np.empty((MOST_RUNGS * len(degrees), count))
    leverage = np.empty((MOST_RUNGS * len(degrees), count))
    size = len(window.moment)
    picked = as_lanes(np.empty((size + 1, size, LANES)))
    n, within = dot(design.observations, design.unit), total(design.pure_error)

    saturated = SATURATED * count * len(design.rows)
    best, pilot, rung = math.inf, 0, 0
    while rung < MOST_RUNGS:
        for axis in range(inputs):
            bandwidth[rung, axis] = bandwidth[rung - 1, axis] * STEP if rung else top[axis]
            window.bandwidth[axis] = every(bandwidth[rung, axis])
        confine(design, kernel, window)
        first, last = rung * len(degrees), (rung + 1) * len(degrees)
        owners, cell = no_owners(count), np.intp(0)
        while cell < count:
            free, stop, _ = cover(design, window, owners, cell, design.weight)
            fit(design, kernel, degrees[-1], window)
            forward(window.gram, size, window.moment)
            for block in range(cell // LANES, stop):
                lane = owners[block] - cell
                if some(lane >= 0.0):
                    _score(
                        design,
                        kernel,
                        degrees,
                        window,
                        picked,
                        block * LANES,
                        lane,
                        misfit[first:last],
                        leverage[first:last],
                    )
            cell = free

        for candidate in range(first, last):
            left = 1 - GCV_PENALTY * dot(leverage[candidate], design.unit) / n
            score = (within + total(misfit[candidate])) / (left * left)
            if left > 0 and score < best:
                best, pilot = score, candidate
        rung += 1
        patient = rung <= pilot // len(degrees) + PATIENCE
        if total(leverage[last - 1]) >= (saturated if patient else least_freedom):
            break
    return Ladder(bandwidth[:rung], misfit[:last], leverage[:last], pilot, best)


@inlined
def _score(
    design: Design,
    kernel: int,
    degrees: NDArray[np.int64],
    window: Window,
    picked: LaneArray,
    cell: int,
    lane: Lanes,
    misfit: Floats,
    leverage: Floats,
) -> None:
    """Score eight cells from `cell` on, each by the fit in its `lane`, unless that is negative.

    With Gram matrix L L^T, row p has the fit (L^-1 p).(L^-1 moment) and leverage K|L^-1 p|^2.
    """
    inputs, width, size = len(design.x), len(design.rows), len(window.moment)
    powers, row_vector, monomials = POWERS[inputs - 1], window.vector, window.sums
    served, lane = lane >= 0.0, max(0.0, lane)
    for i in range(size):
        picked[size, i] = pick(window.moment[i], lane)
        for j in range(i + 1):
            picked[i, j] = pick(window.gram[i, j], lane)
    weight = monomials[1, 0] = every(1.0)
    for axis in range(inputs):
        apart = load(design.x[axis], cell) - pick(window.point[axis], lane)
        u = offset(apart, design.period[axis]) * (1 / window.bandwidth[axis][0])
        weight *= kernel_at(kernel, u)
        monomials[axis, 0], monomials[axis, 1] = every(1.0), u
        monomials[axis, 2], monomials[axis, 3] = u * u, u * u * u

    totals = monomials[2:]
    for d in range(len(degrees)):
        totals[0, d] = totals[1, d] = every(0.0)
    for row in range(width):
        for j in range(width):
            z = load(design.rows[row, j], cell)
            for s in range(terms(inputs, degrees[-1])):
                row_vector[s * width + j] = (
                    z * monomials[0, powers[s, 0]] * monomials[1, powers[s, 1]]
                )
        forward(picked, size, row_vector)
        residual, length, unknown = load(design.rows[row, width], cell), every(0.0), 0
        for d in range(len(degrees)):
            while unknown < terms(inputs, degrees[d]) * width:
                residual -= row_vector[unknown] * picked[size, unknown]
                length += row_vector[unknown] * row_vector[unknown]
                unknown += 1
            totals[0, d] += residual * residual
            totals[1, d] += length * weight
    for d in range(len(degrees)):
        store(misfit[d], cell, where(served, totals[0, d], load(misfit[d], cell)))
        store(leverage[d], cell, where(served, totals[1, d], load(leverage[d], cell)))
