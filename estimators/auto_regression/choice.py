"""The choice of bandwidth and degree, which may differ along the curve.

A candidate's risk is Mallows' C_p: its misfit, plus a penalty on its leverage times the noise. The
risk is summed about a few *anchors*, and each anchor averages the candidates' log bandwidths with
weights that fall exponentially with their risk there.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.auto_regression.cover import centre_for, claim, next_free, no_owners
from estimators.auto_regression.design import Design
from estimators.auto_regression.ladder import STEP, Ladder
from estimators.auto_regression.window import (
    REACH,
    TRIWEIGHT,
    new_window,
    offset,
    reached,
    weigh,
    widen,
)
from estimators.compiling import section
from estimators.lanes import LANES, LaneArray, Lanes, every, load, store
from estimators.solver import dot, total

PENALTY = (1.3, 0.9)
"""A degree of freedom costs this times log log n, for one input and for two, and at least C_p's
2. More gives calmer curves; less finds fainter features and leaves less bias."""
TEMPERATURE = 1.5
"""The rise in risk, in noise variances, that divides a candidate's weight by e. Higher averages
more candidates, which is steadier and blurs sharp features."""
FEWEST_ROWS = 8.0
FEWEST_OBSERVATIONS = 30.0
"""A neighbourhood grows to hold this many of each. More calms the tails and follows them less."""

LOG_SCALE, SHARE, BIAS = 0, 2, 3
"""The columns of `Plan.values`."""


class Plan(NamedTuple):
    """What to fit about each of a anchors. Other points take a weighted mean."""

    anchors: Floats
    """(a, inputs)."""
    reach: Floats
    """(a, inputs): the bandwidth of each anchor's neighbourhood."""
    values: Floats
    """(a, 4): for each of the two degrees the log of its bandwidth over `bandwidth`; the share of
    the higher degree; and the squared bias that the residuals show."""
    bandwidth: Floats
    """(inputs,): the geometric mean over the data."""


def fixed_plan(bandwidth: Floats) -> Plan:
    """The same bandwidth and the first degree everywhere."""
    shape = 1, len(bandwidth)
    return Plan(np.zeros(shape), np.ones(shape), np.zeros((1, 4)), bandwidth)


@section
def overall_risk(
    design: Design, ladder: Ladder, variance: Floats, inflation: float
) -> tuple[Floats, Floats]:
    """Each candidate's risk over all the data, and what it pays for a degree of freedom."""
    candidates, count = ladder.misfit.shape
    risk, penalty, noise = np.empty(candidates), np.empty(candidates), np.empty(count)
    for cell in range(0, count, LANES):
        store(noise, cell, inflation * load(variance, cell) * load(design.unit, cell))
    n = dot(design.observations, design.unit)
    usual = max(PENALTY[len(design.x) - 1] * math.log(math.log(n + 2)), 2.0)
    for k in range(candidates):
        # As in the corrected AIC, a degree of freedom costs more when few are left.
        penalty[k] = usual * n / max(n - dot(ladder.leverage[k], design.unit) - 1, 1e-3 * n)
        risk[k] = total(ladder.misfit[k]) + penalty[k] * dot(ladder.leverage[k], noise)
    return risk, penalty


@section
def choose(
    design: Design,
    ladder: Ladder,
    variance: Floats,
    inflation: float,
    penalty: Floats,
    neighborhood: Floats,
) -> Plan:
    """Average the candidates about anchors that lie a `neighborhood` apart."""
    candidates, count = ladder.misfit.shape
    inputs = len(neighborhood)
    window, owners = new_window(design, np.intp(0)), no_owners(count)
    anchors, reach = np.empty((count, inputs)), np.empty((count, inputs))
    values, risk, misfit = np.empty((count, BIAS + 1)), np.empty(candidates), np.empty(candidates)
    rows, near, near_noise = np.empty(count), np.empty(count), np.empty(count)
    for cell in range(0, count, LANES):
        store(rows, cell, min(load(design.observations, cell), len(design.rows)))
    n = total(design.observations)

    anchor, first, log_scale = np.intp(0), np.intp(0), 0.0
    while first < count:
        # An anchor's reach decides where the next one goes, so all lanes hold the same window.
        for axis in range(inputs):
            window.bandwidth[axis] = every(neighborhood[axis])
        centre = centre_for(design, window, owners, first)
        for axis in range(inputs):
            window.point[axis] = every(design.x[axis, centre])
        slots = weigh(design, TRIWEIGHT, window)
        slots, _ = widen(design, window, slots, rows, min(FEWEST_ROWS, count / 3))
        slots, _ = widen(
            design, window, slots, design.observations, min(FEWEST_OBSERVATIONS, n / 3)
        )
        start, stop = reached(design, window.point[0], REACH[TRIWEIGHT] * window.bandwidth[0])
        for cell in range(start, stop):
            near[cell] = near_noise[cell] = 0.0
        for slot in range(slots):
            cell = window.cells[slot]
            near[cell] = window.k[slot][0]
            near_noise[cell] = near[cell] * inflation * variance[cell] * design.unit[cell]
        kernel, noisy = near[start:stop], near_noise[start:stop]

        held = dot(kernel, rows[start:])
        noise = dot(noisy, rows[start:]) / held
        for k in range(candidates):
            misfit[k] = dot(kernel, ladder.misfit[k][start:]) * (1 / noise)
            cost = dot(noisy, ladder.leverage[k][start:]) * (1 / noise)
            risk[k] = misfit[k] + penalty[k] * cost
        planned = values[anchor]
        planned[LOG_SCALE + 1] = 0.0
        left = _average(risk, misfit, len(ladder.bandwidth), planned)
        # Noise alone leaves a misfit of 1 a row. What is well over that is bias.
        bias = max(left - held - 2 * math.sqrt(2 * held), 0.0) * noise
        planned[BIAS] = bias / dot(kernel, design.weight[start:])

        scale = planned[LOG_SCALE] + planned[SHARE] * (planned[LOG_SCALE + 1] - planned[LOG_SCALE])
        log_scale += scale * claim(design, window, owners, first, centre, anchor, design.weight)[1]
        for axis in range(inputs):
            anchors[anchor, axis] = design.x[axis, centre]
            reach[anchor, axis] = window.bandwidth[axis][0]
        anchor, first = anchor + 1, next_free(owners, first)

    log_scale /= total(design.weight)
    bandwidth = np.empty(inputs)
    for axis in range(inputs):
        bandwidth[axis] = ladder.bandwidth[0, axis] * math.exp(log_scale)
    for a in range(anchor):
        for d in range(2):
            values[a, LOG_SCALE + d] -= log_scale
    return Plan(anchors[:anchor], reach[:anchor], values[:anchor], bandwidth)


@section
def _average(risk: Floats, misfit: Floats, rungs: int, planned: Floats) -> float:
    """Set each degree's mean log bandwidth over the top rung's, and the higher degree's share.

    Return the mean misfit.
    """
    degrees, least = len(risk) // rungs, math.inf
    for k in range(len(risk)):
        least = min(least, risk[k])
    whole = left = 0.0
    for d in range(degrees):
        best = math.inf
        for rung in range(rungs):
            best = min(best, risk[rung * degrees + d])
        weights = steps = misfits = 0.0
        for rung in range(rungs):
            excess = (risk[rung * degrees + d] - best) / TEMPERATURE
            if excess < 12:
                weight = math.exp(-excess)
                weights += weight
                steps += weight * rung
                misfits += weight * misfit[rung * degrees + d]
        share = math.exp((least - best) / TEMPERATURE)
        planned[LOG_SCALE + d] = math.log(STEP) * steps / weights
        planned[SHARE] = d * share * weights
        whole += share * weights
        left += share * misfits
    planned[SHARE] /= whole
    return left / whole


@section
def plan_at(plan: Plan, period: Floats, point: LaneArray) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The anchors' mean `values` at `point`, weighted steeply by nearness."""
    whole = low = high = share = bias = every(0.0)
    for anchor in range(len(plan.anchors)):
        distance = every(1.0)
        for axis in range(len(point)):
            apart = offset(point[axis] - plan.anchors[anchor, axis], period[axis])
            apart *= 1 / plan.reach[anchor, axis]
            distance += apart * apart
        distance *= distance
        weight = max(1.0 / (distance * distance), 1e-290)
        whole += weight
        low += weight * plan.values[anchor, LOG_SCALE]
        high += weight * plan.values[anchor, LOG_SCALE + 1]
        share += weight * plan.values[anchor, SHARE]
        bias += weight * plan.values[anchor, BIAS]
    return low / whole, high / whole, share / whole, bias / whole
