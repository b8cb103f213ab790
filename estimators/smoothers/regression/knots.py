"""Where the knots go: on the strips' centroids, and closest where the curve does most.

A *tally* says, for each input and each of its strips, how many knots are wanted up to that strip.
"""

import math

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import inner
from estimators.numerics.splines.basis import Basis, SplineAxis, axis_on, basis_of
from estimators.smoothers.regression.design import Design

KNEE = 0.4
"""Beyond this many spans from the median, an input is thought of on a log scale: the curve is
expected to be as smooth in log x there as it is in x over the bulk."""
CLOSEST = 1e-6
"""Knots are at least this many spans apart, so that rounding errors in x make none."""
MOST_WORK = 2e6
"""Knots are thinned until a factorisation takes this many steps for each curve. More is finer and
slower, with two inputs or many covariates."""


@inner
def even_tally(design: Design) -> Floats:
    """A tally from 0 to 1. Half follows the strips, and half the distance, for thin tails."""
    tally = np.zeros((len(design.x), max(len(design.strips[0].x), len(design.strips[1].x))))
    for axis in range(len(tally)):
        x = design.strips[axis].x
        first = _bent(x[0])
        length = max(_bent(x[-1]) - first, CLOSEST)
        for strip in range(1, len(x)):
            tally[axis, strip] = (strip / (len(x) - 1) + (_bent(x[strip]) - first) / length) / 2
    return tally


@inner
def _bent(x: float) -> float:
    return math.copysign(math.log(abs(x) / KNEE + math.sqrt(1 + (x / KNEE) ** 2)), x)


@inner
def spent_up_to(x: Floats, axis: SplineAxis, peaks: Floats) -> Floats:
    """The degrees of freedom spent up to each of some sorted x, given the `resolution` there."""
    intervals, spent = len(axis.slots) - axis.degree, np.empty(len(x))
    interval, total = np.intp(0), 0.0
    for k in range(len(x)):
        while True:
            low, high = axis.knots[axis.degree + interval], axis.knots[axis.degree + interval + 1]
            peak = peak_between(peaks, interval, intervals)
            if x[k] <= high or interval == intervals - 1:
                break
            interval, total = interval + 1, total + peak
        spent[k] = total + peak * (x[k] - low) / (high - low)
    return spent


@inner
def peak_between(peaks: Floats, interval: int, intervals: int) -> float:
    """The resolution between two knots. There are a few more or fewer places than intervals."""
    twice = 2 * interval + len(peaks) - intervals
    before, after = twice // 2, (twice + 1) // 2
    return (
        peaks[min(max(before, 0), len(peaks) - 1)] + peaks[min(max(after, 0), len(peaks) - 1)]
    ) / 2


@inner
def basis_for(design: Design, degree: int, tally: Floats, share: float, curves: int) -> Basis:
    """A basis with a `share` of the knots in the tally, or fewer if so many curves need that."""
    inputs = len(design.x)
    while True:
        first = last = _axis(design.strips[0].x, design.period[0], tally[0], share, degree)
        if inputs == 2:
            last = _axis(design.strips[1].x, design.period[1], tally[1], share, degree)
        basis = basis_of(inputs, first, last)
        work = basis.size * ((basis.half_band + 1) * curves) ** 2
        if work <= MOST_WORK or max(first.size, last.size) <= degree + 1:
            return basis
        share *= 0.8


@inner
def _axis(x: Floats, period: float, tally: Floats, share: float, degree: int) -> SplineAxis:
    """Knots at both ends, and at the centroids nearest to where the tally passes a whole number."""
    knots, size, last = np.empty(len(x) + 1), 1, len(x) - 1
    if x[last] - x[0] < CLOSEST:
        knots[0], knots[1] = x[0] - 1, x[0] + 1
        return axis_on(knots[: 1 if period else 2], degree, period)
    total = tally[last] - tally[0]
    pace, placed, knots[0] = math.ceil(share * total) / total, 0.0, x[0]
    for strip in range(1, last):
        reached = np.floor(pace * ((tally[strip] + tally[strip + 1]) / 2 - tally[0]))
        if reached > placed and min(x[strip] - knots[size - 1], x[last] - x[strip]) >= CLOSEST:
            knots[size], size, placed = x[strip], size + 1, reached
    knots[size] = x[last]
    apart = not period or x[0] + period - x[last] >= CLOSEST
    return axis_on(knots[: size + apart], degree, period)
