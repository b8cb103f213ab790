"""The choice of bandwidth and degree, which may differ along the curve.

A candidate's risk is Mallows' C_p: its misfit, plus a penalty on its leverage times the noise. The
risk is summed about a few *anchors*, and each anchor averages the candidates' log bandwidths with
weights that fall exponentially with their risk there.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.auto_regression.compiled import compiled, inner
from estimators.auto_regression.design import Design
from estimators.auto_regression.ladder import Ladder, centre_on_next, shares
from estimators.auto_regression.window import new_window, offset, weighted_sum, widen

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


@compiled
def overall_risk(design: Design, ladder: Ladder, variance: Floats) -> tuple[Floats, Floats]:
    """Each candidate's risk over all the data, and what it pays for a degree of freedom."""
    candidates, count = ladder.misfit.shape
    risk, penalty, n = np.empty(candidates), np.empty(candidates), 0.0
    for cell in range(count):
        n += design.observations[cell] * design.unit[cell]
    usual = max(PENALTY[len(design.x) - 1] * math.log(math.log(n + 2)), 2.0)
    for k in range(candidates):
        misfit = spent = cost = 0.0
        for cell in range(count):
            misfit += ladder.misfit[k, cell]
            spent += ladder.leverage[k, cell] * design.unit[cell]
            cost += ladder.leverage[k, cell] * design.unit[cell] * variance[cell]
        # As in the corrected AIC, a degree of freedom costs more when few are left.
        penalty[k] = usual * n / max(n - spent - 1, 1e-3 * n)
        risk[k] = misfit + penalty[k] * cost
    return risk, penalty


@compiled
def choose(
    design: Design, ladder: Ladder, variance: Floats, penalty: Floats, neighborhood: Floats
) -> Plan:
    """Average the candidates about anchors that lie a `neighborhood` apart."""
    candidates, count = ladder.misfit.shape
    inputs = len(neighborhood)
    window, done = new_window(design, 0), np.zeros(count, np.bool_)
    anchors, reach = np.empty((count, inputs)), np.empty((count, inputs))
    values, risk, misfit = np.zeros((count, 4)), np.empty(candidates), np.empty(candidates)
    rows, expected, cost = np.empty(count), np.empty(count), np.empty((candidates, count))
    n = 0.0
    for cell in range(count):
        n += design.observations[cell]
        rows[cell] = min(design.observations[cell], design.rows.shape[1])
        expected[cell] = rows[cell] * variance[cell] * design.unit[cell]
    for k in range(candidates):
        for cell in range(count):
            cost[k, cell] = ladder.leverage[k, cell] * variance[cell] * design.unit[cell]

    anchor, log_scale, total = 0, 0.0, 0.0
    for first in range(count):
        if done[first]:
            continue
        for axis in range(inputs):
            window.bandwidth[axis] = neighborhood[axis]
        centre_on_next(design, window, done, first)
        widen(design, window, rows, min(FEWEST_ROWS, count / 3))
        start, stop = widen(design, window, design.observations, min(FEWEST_OBSERVATIONS, n / 3))
        held = weighted_sum(window, rows, start, stop)
        noise = weighted_sum(window, expected, start, stop) / held
        for k in range(candidates):
            misfit[k] = weighted_sum(window, ladder.misfit[k], start, stop) / noise
            risk[k] = misfit[k] + penalty[k] * weighted_sum(window, cost[k], start, stop) / noise
        planned = values[anchor]
        left = _average(risk, misfit, ladder.bandwidth, planned)
        # Noise alone leaves a misfit of 1 a row. What is well over that is bias.
        bias = max(left - held - 2 * math.sqrt(2 * held), 0.0) * noise
        planned[BIAS] = bias / weighted_sum(window, design.weight, start, stop)

        scale = planned[LOG_SCALE] + planned[SHARE] * (planned[LOG_SCALE + 1] - planned[LOG_SCALE])
        for cell in range(start, stop):
            if shares(window, cell) and not done[cell]:
                done[cell] = True
                log_scale += design.weight[cell] * scale
                total += design.weight[cell]
        for axis in range(inputs):
            anchors[anchor, axis], reach[anchor, axis] = window.point[axis], window.bandwidth[axis]
        anchor += 1

    bandwidth = np.empty(inputs)
    for axis in range(inputs):
        bandwidth[axis] = ladder.bandwidth[0, axis] * math.exp(log_scale / total)
    for a in range(anchor):
        for d in range(2):
            values[a, LOG_SCALE + d] -= log_scale / total
    return Plan(anchors[:anchor], reach[:anchor], values[:anchor], bandwidth)


@inner
def _average(risk: Floats, misfit: Floats, bandwidth: Floats, planned: Floats) -> float:
    """Set each degree's mean log bandwidth over the top rung's, and the higher degree's share.

    Return the mean misfit.
    """
    rungs, least = len(bandwidth), math.inf
    log_step = math.log(bandwidth[-1, 0] / bandwidth[0, 0]) / max(rungs - 1, 1)
    for k in range(len(risk)):
        least = min(least, risk[k])
    total = left = 0.0
    for d in range(len(risk) // rungs):
        best = math.inf
        for k in range(d * rungs, (d + 1) * rungs):
            best = min(best, risk[k])
        weights = steps = misfits = 0.0
        for rung in range(rungs):
            excess = (risk[d * rungs + rung] - best) / TEMPERATURE
            if excess < 12:
                weight = math.exp(-excess)
                weights += weight
                steps += weight * rung
                misfits += weight * misfit[d * rungs + rung]
        share = math.exp((least - best) / TEMPERATURE)
        planned[LOG_SCALE + d] = log_step * steps / weights
        planned[SHARE] = d * share * weights
        total += share * weights
        left += share * misfits
    planned[SHARE] /= total
    return left / total


@inner
def plan_at(plan: Plan, period: Floats, point: Floats, values: Floats) -> None:
    """Set `values` to the anchors' mean at `point`, weighted steeply by nearness."""
    total = low = high = share = bias = 0.0
    for anchor in range(len(plan.anchors)):
        distance = 1.0
        for axis in range(len(point)):
            apart = offset(point[axis] - plan.anchors[anchor, axis], period[axis])
            distance += (apart / plan.reach[anchor, axis]) ** 2
        weight = max(1 / distance**4, 1e-290)
        total += weight
        low += weight * plan.values[anchor, LOG_SCALE]
        high += weight * plan.values[anchor, LOG_SCALE + 1]
        share += weight * plan.values[anchor, SHARE]
        bias += weight * plan.values[anchor, BIAS]
    values[LOG_SCALE], values[LOG_SCALE + 1] = low / total, high / total
    values[SHARE], values[BIAS] = share / total, bias / total
