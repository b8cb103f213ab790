"""The stiffness of a penalty, estimated as a variance: restricted maximum likelihood.

A *ladder* gives the likelihood of each of a range of stiffnesses that are the same all along the
inputs. Fellner and Schall's update then lets the stiffness differ between curves and inputs, and
along each input.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import uintp

from estimators.arrays import Floats
from estimators.numerics.compiling import inner, section
from estimators.numerics.splines import banded, sparse
from estimators.numerics.splines.basis import Differences
from estimators.numerics.splines.fitting import Equations, Spline, factored, fit, freedom_of, misfit
from estimators.numerics.splines.sparse import FIRST
from estimators.numerics.vectors import least_of

RUNG = 1.7
"""The ratio between the bandwidths that a ladder tries. Nearer 1 is finer and slower."""
STIFFEST = 1e6
"""The most that a difference's penalty may outweigh its data. More loses digits of the data."""
FRACTION = 1e-4
"""Redundant differences make no prior that can be inverted. With this fraction of the data it
becomes proper, as in O'Hagan's fractional Bayes factor."""
NEIGHBORHOOD = 0.7
"""The degrees of freedom over which a local stiffness is averaged. More follows kinks less."""
WORTHWHILE = 1.0
MOST_STEPS = 12
"""The update is repeated while a step lowers AIC by this much. Less follows chance more closely."""

Tuned = tuple[Floats, Spline]
"""A stiffness, and the fit that it gives."""


class Ladder(NamedTuple):
    """The evidence for each of a range of even stiffnesses."""

    equations: Equations
    differences: Differences
    neutral: Floats
    """The stiffness at which each difference weighs as much as the data under it."""
    level: Floats
    """The geometric mean of that along each input."""
    scales: Floats
    """For each rung, the logarithm of its stiffness over that level..."""
    deviances: Floats
    """...and -2 log likelihood, up to a constant."""


@inner
def climb(equations: Equations, differences: Differences) -> Ladder:
    """From all but a polynomial, until the data outweigh the penalty and the likelihood falls."""
    neutral, level = _neutral(equations, differences)
    order = longest = 0
    for axis in range(len(differences.orders)):
        order = max(order, differences.orders[axis])
        longest = max(longest, differences.starts[axis + 1] - differences.starts[axis])
    # The equivalent kernel of a scale s is about s^(1 / (2 order)) / 2 knots wide.
    scale = 2 * order * math.log(1.6 * (longest + order) / order)

    scales, deviances, found = np.empty(40), np.empty(40), np.empty(len(differences.place))
    before, squares, count = equations.right, 0.0, 0
    while count < len(scales):
        stiffness = _scaled(neutral, level, scale)
        factor, deviance = factored(equations, 1.0, differences, stiffness)
        if differences.redundant:
            deviance -= factored(equations, FRACTION, differences, stiffness)[1]
        else:
            deviance -= banded.log_product(stiffness, FIRST, stiffness.shape[1])
        coefficients = equations.right.copy()
        banded.solve(factor, coefficients)
        squares += misfit(equations, coefficients, before) if count else 0.0
        deviance += squares
        for curve in range(equations.curves):
            sparse.times(differences.rows, coefficients, equations.curves, curve, found)
            for row in range(len(found)):
                deviance += stiffness[curve, uintp(differences.place[row])] * found[row] ** 2

        scales[count], deviances[count], count = scale, deviance, count + 1
        if count > 1 and scale < 2 * order and not deviance < deviances[count - 2] - 1:
            break
        before, scale = coefficients, scale - 2 * order * math.log(RUNG)
    return Ladder(equations, differences, neutral, level, scales[:count], deviances[:count])


@inner
def even(ladder: Ladder, lean: float) -> Floats:
    """The stiffness at the posterior mean of its logarithm.

    The prior on the logarithm of the bandwidth is in proportion to bandwidth^-lean.
    """
    least, total, mean = least_of(ladder.deviances), 0.0, 0.0
    for rung in range(len(ladder.scales)):
        weight = math.exp((least - ladder.deviances[rung]) / 2 + lean * rung * math.log(RUNG))
        total, mean = total + weight, mean + weight * ladder.scales[rung]
    return _scaled(ladder.neutral, ladder.level, mean / total)


@inner
def fit_on(ladder: Ladder, stiffness: Floats) -> Spline:
    return fit(ladder.equations, factored(ladder.equations, 1.0, ladder.differences, stiffness)[0])


@section
def separate(ladder: Ladder, start: Floats) -> Tuned:
    """From an even stiffness to one of its own for each curve and input, if there are several."""
    several = ladder.equations.curves * len(ladder.differences.orders) > 1
    tuned = start, fit_on(ladder, start)
    return _refined(ladder, tuned, math.inf) if several else tuned


@section
def local(ladder: Ladder, start: Tuned) -> Tuned:
    """From an even stiffness to one that varies along each input."""
    return _refined(ladder, start, NEIGHBORHOOD)


@inner
def _refined(ladder: Ladder, start: Tuned, width: float) -> Tuned:
    """Each step takes a variance to be the sum of squared differences over their freedom."""
    equations, differences = ladder.equations, ladder.differences
    curves, starts, count = equations.curves, differences.starts, len(differences.place)
    found, before, after = np.empty(count), np.empty(count), np.empty(count)
    stiffness, posterior = start[0].copy(), start[1]
    spent = freedom_of(equations, posterior)
    for _ in range(MOST_STEPS):
        prior, last, last_freedom = posterior, posterior.coefficients, spent
        if differences.redundant:
            prior = fit(equations, factored(equations, FRACTION, differences, stiffness)[0])
        for curve in range(curves):
            sparse.times(differences.rows, posterior.coefficients, curves, curve, found)
            sparse.quadratic(differences.rows, posterior.covariance, curves, curve, curve, after)
            if differences.redundant:
                sparse.quadratic(differences.rows, prior.covariance, curves, curve, curve, before)
            squares, freedom = np.zeros(starts[-1]), np.zeros(starts[-1])
            for row in range(count):
                place = uintp(differences.place[row])
                whole = stiffness[curve, place] * before[row] if differences.redundant else 1.0
                freedom[place] += max(whole - stiffness[curve, place] * after[row], 1e-9)
                squares[place] += found[row] ** 2
            for axis in range(len(starts) - 1):
                along = slice(starts[axis], starts[axis + 1])
                _pool(squares[along], freedom[along], width)
            for own in range(starts[-1]):
                wanted = freedom[own] / (squares[own] + 1e-280)
                stiffness[curve, own] = min(wanted, STIFFEST * ladder.neutral[curve, own])
        posterior = fit_on(ladder, stiffness)
        spent = freedom_of(equations, posterior)
        gain = misfit(equations, last, posterior.coefficients) + 2 * (last_freedom - spent)
        if gain < WORTHWHILE:
            break
    return stiffness, posterior


@inner
def resolution(ladder: Ladder, stiffness: Floats, axis: int) -> Floats:
    """At each place along an input, the degrees of freedom that the roughest curve spends on one
    knot: the peak of Silverman's (1984) equivalent kernel, for any order."""
    starts, order = ladder.differences.starts, ladder.differences.orders[axis]
    peaks, binomial = np.empty(starts[axis + 1] - starts[axis]), 1.0
    for k in range(1, order + 1):
        binomial *= (order + k) / k
    for k in range(len(peaks)):
        place, ratio = starts[axis] + k, 0.0
        for curve in range(len(stiffness)):
            ratio = max(ratio, ladder.neutral[curve, place] / stiffness[curve, place])
        frequency = (binomial * ratio) ** (0.5 / order)
        peaks[k] = min(frequency / (2 * order * math.sin(math.pi / 2 / order)), 1.0)
    return peaks


@inner
def _neutral(equations: Equations, differences: Differences) -> tuple[Floats, Floats]:
    (gram, _, curves), ((columns, values), place, starts, _, _) = equations, differences
    neutral, level = np.empty((curves, starts[-1])), np.empty((curves, starts[-1]))
    for curve in range(curves):
        # B-splines add up to 1, so a row of the Gram matrix adds up to the data under one of them.
        data, under = np.zeros(len(gram) // curves), np.zeros((starts[-1], columns.shape[1]))
        for column in range(len(data)):
            for entry in range(curves - 1, gram.shape[1], curves):
                data[column] += abs(gram[column * curves + curve, entry])
        copies, first = np.zeros(starts[-1]), np.empty(starts[-1], np.int64)
        for row in range(len(place)):
            copies[place[row]], first[place[row]] = copies[place[row]] + 1, row
            for a in range(columns.shape[1]):
                under[place[row], a] += data[columns[row, a]]
        for axis in range(len(starts) - 1):
            logs = 0.0
            for own in range(starts[axis], starts[axis + 1]):
                least, variance = 1e-30, 0.0  # A B-spline over a void borrows from its neighbours.
                for a in range(columns.shape[1]):
                    least += 1e-3 * under[own, a]
                for a in range(columns.shape[1]):
                    variance += values[first[own], a] ** 2 * copies[own] / (under[own, a] + least)
                neutral[curve, own] = 1 / variance
                logs -= math.log(variance)
            mean = math.exp(logs / (starts[axis + 1] - starts[axis]))
            for own in range(starts[axis], starts[axis + 1]):
                level[curve, own] = mean
    return neutral, level


@inner
def _scaled(neutral: Floats, level: Floats, log_scale: float) -> Floats:
    stiffness, scale = np.empty(level.shape), math.exp(log_scale)
    for curve in range(len(level)):
        for own in range(level.shape[1]):
            stiffness[curve, own] = min(scale * level[curve, own], STIFFEST * neutral[curve, own])
    return stiffness


@inner
def _pool(squares: Floats, freedom: Floats, width: float) -> None:
    """Replace both by their sums under one kernel: an exponential, twice, to round off its peak.

    Distance is counted in degrees of freedom, so the kernel narrows where the curve is busy.
    """
    count, shares = len(squares), freedom.copy()
    decay, behind = np.zeros(count + 1), np.empty(count)
    for own in range(1, count):
        decay[own] = math.exp(-(shares[own - 1] + shares[own]) / (2 * width))
    for sums in (squares, freedom):
        for again in range(2):
            running = 0.0
            for own in range(count):
                sums[own] *= shares[own] if again else 1.0
                behind[own] = running = running * decay[own] + sums[own]
            running = 0.0
            for own in range(count - 1, -1, -1):
                running *= decay[own + 1]
                running, sums[own] = running + sums[own], running + behind[own]
