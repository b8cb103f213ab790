"""From cells to a curve: a penalised spline whose smoothness and noise vary along the inputs.

docs/regression.md tells the same steps. All is in the design's standard units.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats, Integers
from estimators.numerics.compiling import compiled, inner
from estimators.numerics.splines.basis import Basis, terms_at
from estimators.numerics.splines.fitting import Equations, Spline, freedom_of, misfit, pose
from estimators.numerics.splines.stiffness import Ladder, even, fit_on, local, resolution, separate
from estimators.numerics.vectors import least_of, sum_of
from estimators.smoothers.regression.design import Design
from estimators.smoothers.regression.knots import peak_between
from estimators.smoothers.regression.pilot import Pilot, ladder_for, pilot

CUBIC = 3
"""The least degree of the splines."""
LEAN = 4.0
"""The roughest curve that the data do not rule out is found under a prior with this lean."""


class Smooth(NamedTuple):
    """All that is needed to read the curve at any point."""

    pilot: Pilot
    """Its basis is that of the curves."""
    curve: Spline
    calm: Spline
    """The candidate with an even stiffness..."""
    rough: Spline
    """...and the same with the least stiffness that the data allow."""
    freedom: float
    """The residual degrees of freedom."""
    bandwidths: Floats
    """(orders, inputs), in spans."""
    shares: Floats
    """(orders,): of the curve."""


@compiled
def smooth(design: Design, orders: Integers) -> Smooth:
    """Fit a curve, with a penalty on the derivative of each of one or more `orders`."""
    # 1. A pilot gives the noise and the knots.
    inputs, found = len(design.x), pilot(design, orders[0], max(orders[-1], CUBIC))
    basis = found.basis
    equations = pose(basis, terms_at(basis, design.x, 1.0), design.products, found.precision)

    # 2. The candidates: an even stiffness at the lowest order, and a local one at each order.
    ladders = [ladder_for(design, basis, equations, order) for order in orders]
    shared = [even(ladder, 0.0) for ladder in ladders]
    evens = [separate(ladders[k], shared[k]) for k in range(len(orders))]
    calm_stiffness, calm = evens[0]
    candidates, bandwidths = [calm], np.empty((len(orders), inputs))
    for k, ladder in enumerate(ladders):
        candidates.append(local(ladder, evens[k])[1])
        for axis in range(inputs):
            bandwidths[k, axis] = bandwidth_of(design, basis, ladder, evens[k][0], axis)
    rough = fit_on(ladders[0], _lowered(calm_stiffness, shared[0], even(ladders[0], LEAN)))

    # 3. Their average, by Akaike's weights.
    curve, shares = averaged(equations, candidates, 2.0)
    shares[1] += shares[0]  # The first two candidates are both of the lowest order.
    freedom = sum_of(design.weight) - freedom_of(equations, curve)
    return Smooth(found, curve, calm, rough, freedom, bandwidths, shares[1:])


@inner
def _lowered(stiffness: Floats, before: Floats, after: Floats) -> Floats:
    """Scale a stiffness by the ratio of two others, into the last."""
    for curve in range(len(stiffness)):
        for place in range(stiffness.shape[1]):
            after[curve, place] *= stiffness[curve, place] / before[curve, place]
    return after


@inner
def bandwidth_of(
    design: Design, basis: Basis, ladder: Ladder, stiffness: Floats, axis: int
) -> float:
    """The width of the Gaussian kernel that spends as many degrees of freedom along an input: its
    geometric mean over the data, and at most the input's range."""
    strips, (knots, slots, degree, _, _) = design.strips[axis], basis.axes[axis]
    peaks, intervals = resolution(ladder, stiffness, axis), len(slots) - degree
    logs, total, strip = 0.0, 0.0, 0
    for interval in range(intervals):
        low, high, weight = knots[degree + interval], knots[degree + interval + 1], 0.0
        while strip < len(strips.x) and (strips.x[strip] < high or interval == intervals - 1):
            weight, strip = weight + strips.weight[strip], strip + 1
        logs += weight * math.log((high - low) / peak_between(peaks, interval, intervals))
        total += weight
    return min(math.exp(logs / total) / math.sqrt(2 * math.pi), knots[len(slots)] - knots[degree])


@inner
def averaged(equations: Equations, candidates: list[Spline], price: float) -> tuple[Spline, Floats]:
    """The mean of some fits, and their weights: Akaike's, at a `price` of 2 for freedom."""
    shares, first = np.empty(len(candidates)), candidates[0]
    for k, spline in enumerate(candidates):
        shares[k] = misfit(equations, spline.coefficients, first.coefficients)
        shares[k] += price * freedom_of(equations, spline)
    least = least_of(shares)
    for k in range(len(shares)):
        shares[k] = math.exp((least - shares[k]) / 2)
    total = sum_of(shares)
    mean = Spline(np.zeros(len(first.coefficients)), np.zeros(first.covariance.shape), first.curves)
    for k, spline in enumerate(candidates):
        shares[k] /= total
        for i in range(len(mean.coefficients)):
            mean.coefficients[i] += shares[k] * spline.coefficients[i]
            for entry in range(mean.covariance.shape[1]):
                mean.covariance[i, entry] += shares[k] * spline.covariance[i, entry]
    return mean, shares
