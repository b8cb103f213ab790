"""The scale on which one input is smoothed: v = asinh((x - centre) / knee).

It is linear within a knee of the centre and logarithmic beyond, so one bandwidth in v is narrow at
the peak of a skewed or heavy-tailed density and wide in its tail.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import borrowing, compiled
from estimators.numerics.vectors import sum_of

PROBES = 32
"""How many quantiles stand for the data when a scale is chosen. Fewer rows are never bent."""
KNEES = 10
"""How many knees are tried at each centre."""
WORTHWHILE = 0.04
"""The gain in log-likelihood per row that a bent scale must bring. Lower bends milder skews."""
SHARPEST = 3.0
"""A knee at the mode is at least this many times the width of the densest tenth of the data. A
sharper one would put a cusp on the peak."""
STRAIGHT = 1e3
"""A knee this many times the data's span leaves the scale linear."""


class Scale(NamedTuple):
    centre: float
    knee: float
    bulk: float
    """The length in v of the bulk of the data."""


def candidate_scales(starts: Floats, stops: Floats, weight: Floats, rows: float) -> list[Scale]:
    """The linear scale, and a bent one if the weighted ranges are skewed or heavy-tailed."""
    probes = _probe(starts, stops, weight)
    straight = probes[PROBES // 2], STRAIGHT * max(probes[-2] - probes[1], 1e-290)
    bent = _bend(probes) if rows >= PROBES else (0.0, 0.0)
    return [
        Scale(centre, knee, _bulk_length(probes, centre, knee))
        for centre, knee in (straight, bent)
        if knee
    ]


@compiled
def _probe(starts: Floats, stops: Floats, weight: Floats) -> Floats:
    """The middles of PROBES equal shares of the weight, between the 0.2% and 99.8% quantiles."""
    probes, total = np.empty(PROBES + 2), sum_of(weight)
    k, below = 0, 0.0
    for index in range(PROBES + 2):
        wanted = total * min(max((index - 0.5) / PROBES, 0.002), 0.998)
        while k < len(weight) - 1 and below + weight[k] < wanted:
            below += weight[k]
            k += 1
        probes[index] = starts[k] + (stops[k] - starts[k]) * min((wanted - below) / weight[k], 1.0)
    return probes


@compiled
def _bend(probes: Floats) -> tuple[float, float]:
    """The centre and knee that make the probes most nearly normal, as Box and Cox would choose.

    The centre is at the mode, for heavy tails, or just outside either end, for skew. The knee is 0
    if no bend is worthwhile.
    """
    mode, narrowest = 1, math.inf
    for k in range(1, PROBES - 2):
        if probes[k + 3] - probes[k] < narrowest:
            mode, narrowest = k, probes[k + 3] - probes[k]
    span = probes[-2] - probes[1]
    best_centre = best_knee = 0.0
    if not narrowest > 1e-290:
        return best_centre, best_knee
    best = _likelihood(probes, probes[mode], STRAIGHT * span) + WORTHWHILE
    for step in range(KNEES):
        knee = span * (narrowest / 50 / span) ** ((step + 1) / KNEES)
        peak = (probes[mode + 1] + probes[mode + 2]) / 2
        end = probes[0] - knee if peak - probes[1] < probes[-2] - peak else probes[-1] + knee
        for centre in (peak, end):
            if centre == end or knee > SHARPEST * narrowest:
                likelihood = _likelihood(probes, centre, knee)
                if likelihood > best:
                    best, best_centre, best_knee = likelihood, centre, knee
    return best_centre, best_knee


@borrowing
def _likelihood(probes: Floats, centre: float, knee: float) -> float:
    """The mean log-likelihood of the inner probes if v is normal, up to a constant."""
    total = squares = stretch = 0.0
    for k in range(1, PROBES + 1):
        t = (probes[k] - centre) / knee
        root = math.sqrt(1 + t * t)
        v = math.copysign(math.log(abs(t) + root), t)
        total += v / PROBES
        squares += v * v / PROBES
        stretch += math.log(root) / PROBES
    return -0.5 * math.log(squares - total * total) - stretch - math.log(knee)


@compiled
def _bulk_length(probes: Floats, centre: float, knee: float) -> float:
    """The length in v of the data between the inner probes, not counting wide gaps."""
    steps = np.empty(PROBES - 1)
    for k in range(PROBES - 1):
        steps[k] = math.asinh((probes[k + 2] - centre) / knee)
        steps[k] -= math.asinh((probes[k + 1] - centre) / knee)
    length = math.inf
    for _ in range(60):
        cap, length = length / 6, 0.0
        for k in range(PROBES - 1):
            length += min(steps[k], cap)
        if length > 5.9 * cap:
            break
    return length
