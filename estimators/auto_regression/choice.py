"""The choice of bandwidth and degree, which may differ along the curve.

Each candidate's risk is Mallows' C_p: its misfit plus a penalty for its leverage, in units of the
noise variance. It is summed about a few *anchors*, and each anchor averages the candidates with
weights that fall with their risk there and, more gently, with their risk over all the data.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.auto_regression.compiled import compiled, inner
from estimators.auto_regression.design import Design
from estimators.auto_regression.ladder import Ladder, centre_on_next, shares
from estimators.auto_regression.window import new_window, offset, weighted_sum, widen

TUNE = np.array([2.8, 2.0, 1.0, 1.5, 30.0, 2.8, 8.0, 1.0, 0.0, 1.0])

LOG_SCALE, SHARE, BIAS = 0, 2, 3
"""The columns of `Plan.values`."""


class Plan(NamedTuple):
    """What to fit about each anchor. Points between anchors take a weighted mean."""

    anchors: Floats
    """(a, inputs)."""
    reach: Floats
    """(a, inputs): the bandwidth of each anchor's neighbourhood."""
    values: Floats
    """(a, 4): for each of the two degrees the log of its bandwidth over `bandwidth`; the share of
    the higher degree; and the squared bias that the residuals show."""
    bandwidth: Floats
    """(inputs,): the geometric mean over the data."""


@compiled
def overall_risk(
    design: Design, ladder: Ladder, variance: Floats, tune: Floats
) -> tuple[Floats, Floats]:
    """Each candidate's C_p over all the data, above the least, and its penalty per unit of leverage."""
    candidates, count = ladder.misfit.shape
    risk, penalty = np.empty(candidates), np.empty(candidates)
    n = noise = 0.0
    for cell in range(count):
        n += design.count[cell] * design.unit[cell]
        noise += variance[cell] * design.weight[cell] * design.unit[cell]
    least = math.inf
    for k in range(candidates):
        misfit, spent, cost = _totals(design, ladder, variance, k)
        # As in the corrected AIC, a degree of freedom costs more when few are left.
        penalty[k] = n / max(n - spent - 1, 1e-3 * n)
        risk[k] = (misfit + tune[5] * penalty[k] * cost) / max(noise / n, 1e-300)
        least = min(least, risk[k])
    for k in range(candidates):
        risk[k] -= least
    return risk, penalty


@inner
def _totals(design: Design, ladder: Ladder, variance: Floats, k: int) -> tuple[float, float, float]:
    misfit = spent = cost = 0.0
    for cell in range(len(variance)):
        misfit += ladder.misfit[k, cell]
        spent += ladder.leverage[k, cell] * design.unit[cell]
        cost += ladder.leverage[k, cell] * design.unit[cell] * variance[cell]
    return misfit, spent, cost


@compiled
def choose(
    design: Design,
    ladder: Ladder,
    variance: Floats,
    overall: Floats,
    penalty: Floats,
    neighborhood: Floats,
    tune: Floats,
) -> Plan:
    """Average the candidates about anchors that are one `neighborhood` apart."""
    candidates, count = ladder.misfit.shape
    rungs, inputs = ladder.bandwidth.shape
    window, done = new_window(design, 0), np.zeros(count, np.bool_)
    anchors, reach, values = (
        np.empty((count, inputs)),
        np.empty((count, inputs)),
        np.zeros((count, 4)),
    )
    noise, cost, rows = np.empty(count), np.empty((candidates, count)), np.empty(count)
    score, misfit = np.empty(candidates), np.empty(candidates)
    n = 0.0
    for cell in range(count):
        noise[cell] = variance[cell] * design.unit[cell]
        rows[cell] = min(design.count[cell], design.rows.shape[1])
        n += design.count[cell]
        for k in range(candidates):
            cost[k, cell] = ladder.leverage[k, cell] * noise[cell]

    best_rung = np.zeros(2, np.int64)
    for k in range(candidates):
        if overall[k] < overall[k // rungs * rungs + best_rung[k // rungs]]:
            best_rung[k // rungs] = k % rungs
    anchor, mean_scale, total = 0, 0.0, 0.0
    for first in range(count):
        if done[first]:
            continue
        for axis in range(inputs):
            window.bandwidth[axis] = neighborhood[axis]
        centre_on_next(design, window, done, first)
        widen(design, window, rows, min(tune[6], count / 3))
        start, stop = widen(design, window, design.count, min(tune[4], n / 3))
        grown = window.bandwidth[0] / neighborhood[0]
        mass = all_rows = all_noise = 0.0
        for cell in range(start, stop):
            all_rows += window.k[0, cell] * rows[cell]
            all_noise += window.k[0, cell] * rows[cell] * noise[cell]
            if shares(window, cell) and not done[cell]:
                done[cell] = True
                mass += design.weight[cell]
        usual = max(all_noise / all_rows, 1e-300)

        least = math.inf
        for k in range(candidates):
            misfit[k] = weighted_sum(window, ladder.misfit[k], start, stop)
            risk = misfit[k] + tune[0] * penalty[k] * weighted_sum(window, cost[k], start, stop)
            prior = tune[2] * math.log1p(overall[k] / tune[9])
            if k % rungs < best_rung[k // rungs]:
                prior *= tune[7] / grown ** tune[8]
            score[k] = risk / usual / tune[1] + prior
            least = min(least, score[k])

        shares_total = left = 0.0
        for d in range(candidates // rungs):
            best = math.inf
            for rung in range(rungs):
                best = min(best, score[d * rungs + rung])
            weights = scale = 0.0
            for rung in range(rungs):
                weight = math.exp(best - score[d * rungs + rung])
                weights += weight
                scale += weight * math.log(ladder.bandwidth[rung, 0])
                left += weight * math.exp(least - best) * misfit[d * rungs + rung]
            values[anchor, LOG_SCALE + d] = scale / weights
            values[anchor, SHARE] = d * weights * math.exp(least - best)
            shares_total += weights * math.exp(least - best)
        values[anchor, SHARE] /= shares_total
        unexplained = left / shares_total - all_noise - 2 * usual * math.sqrt(2 * all_rows)
        values[anchor, BIAS] = max(unexplained, 0.0) / weighted_sum(
            window, design.weight, start, stop
        )

        share = values[anchor, SHARE]
        mean_scale += mass * ((1 - share) * values[anchor, 0] + share * values[anchor, 1])
        total += mass
        for axis in range(inputs):
            anchors[anchor, axis], reach[anchor, axis] = window.point[axis], window.bandwidth[axis]
        anchor += 1

    bandwidth = np.empty(inputs)
    for axis in range(inputs):
        aspect = ladder.bandwidth[0, axis] / ladder.bandwidth[0, 0]
        bandwidth[axis] = aspect * math.exp(mean_scale / total)
    for a in range(anchor):
        for d in range(2):
            values[a, LOG_SCALE + d] -= mean_scale / total
    return Plan(anchors[:anchor], reach[:anchor], values[:anchor], bandwidth)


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
