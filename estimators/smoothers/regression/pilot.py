"""The pilot: rough fits that find the noise, and where the curve needs its knots.

Each depends on the other, so they are found in rounds. Most curves need one or two.
"""

from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import inner, section
from estimators.numerics.splines.basis import Basis, differences_of, terms_at
from estimators.numerics.splines.fitting import (
    Equations,
    Spline,
    covariances_at,
    factored,
    pose,
    values_at,
)
from estimators.numerics.splines.sparse import ONE
from estimators.numerics.splines.stiffness import Ladder, climb, even, local, resolution, separate
from estimators.smoothers.regression import noise
from estimators.smoothers.regression.dependence import dependence_of
from estimators.smoothers.regression.design import Design
from estimators.smoothers.regression.knots import KNEE, basis_for, even_tally, spent_up_to
from estimators.smoothers.regression.residuals import are_smooth, differenced, residuals_of

FIRST_KNOTS = 0.2
"""For each strip, in the first round. More finds faster oscillations, and is slower."""
FEWEST_KNOTS = 12.0
KNOTS_PER_FREEDOM = (2.0, 3.0)
"""Later there are the fewest, and this many more for each degree of freedom of the last fit:
for one input, and for two, which start from fewer."""
SETTLED = 1.5
MOST_ROUNDS = 4
"""The rounds end once neither the number of knots nor the noise has changed by this factor."""
TEMPER = 0.4
"""Correlation is priced in at this power when smoothing, and in full in the band. Rows in a telling
order, such as by y, look correlated, and should not get a much flatter curve for that."""


class Pilot(NamedTuple):
    """What the last round found."""

    basis: Basis
    precision: Floats
    """Of a row in each cell: 1 over its variance times `priced`."""
    noise_basis: Basis
    log_variance: Spline
    dependence: float
    """What rows that are not independent multiply the variance of a mean by."""
    priced: float
    """As much of that as the smoothing should allow for."""


@section
def pilot(design: Design, order: int, degree: int) -> Pilot:
    """For splines of some `degree`, with a penalty on the derivative of some `order`."""
    inputs, curves, evenly = len(design.x), len(design.scale), even_tally(design)
    strips, fewest = evenly.shape[1], FEWEST_KNOTS / inputs
    basis = basis_for(design, degree, evenly, max(FIRST_KNOTS * strips, 2 * fewest), curves)
    noise_basis = basis_for(design, ONE, evenly, noise.KNOTS / inputs, ONE)
    noise_terms = terms_at(noise_basis, design.x, 0.0)
    squares, freedom = differenced(design)
    log_variance = noise.fit_log_variance(noise_basis, noise_terms, squares, freedom, design.unit)
    dependence = priced = 1.0
    precision = _reciprocals(noise.variance_at(log_variance, noise_terms), priced)

    for done in range(MOST_ROUNDS):
        terms = terms_at(basis, design.x, 1.0)
        ladder = ladder_for(design, basis, pose(basis, terms, design.products, precision), order)
        stiffness, curve = local(ladder, separate(ladder, even(ladder, 0.0)))
        factor = factored(ladder.equations, 1.0, ladder.differences, stiffness)[0]
        values = values_at(curve, terms, 1 + inputs)
        left = residuals_of(design, values, covariances_at(curve, terms), precision)
        if not done and inputs == 1 and basis.size < strips and are_smooth(left):
            # Too few knots, as for dozens of cycles. What they missed must not pass for noise.
            basis = basis_for(design, degree, evenly, 2.0 * strips, curves)
            continue

        squares, freedom = left.squares, left.freedom
        log_variance = noise.fit_log_variance(
            noise_basis, noise_terms, squares, freedom, design.unit
        )
        variance = noise.variance_at(log_variance, noise_terms)
        repetition, correlation = dependence_of(design, left, variance, precision, terms, factor)
        dependence, priced = max(repetition, correlation), max(repetition, correlation**TEMPER)

        axes, before, precision = basis.axes, precision, _reciprocals(variance, priced)
        tally = _tally(design, evenly, basis, ladder, stiffness)
        basis = basis_for(design, degree, tally, 1.0, curves)
        growth = max(basis.axes[0].size / axes[0].size, basis.axes[1].size / axes[1].size)
        if growth < SETTLED and _typical_ratio(before, precision) < SETTLED:
            break
    return Pilot(basis, precision, noise_basis, log_variance, dependence, priced)


@section
def ladder_for(design: Design, basis: Basis, equations: Equations, order: int) -> Ladder:
    """A few distinct values of an input fix only a polynomial of as few terms."""
    orders = np.empty(basis.inputs, np.int64)
    for axis in range(basis.inputs):
        orders[axis] = min(order, len(design.strips[axis].x))
    return climb(equations, differences_of(basis, orders, KNEE))


@inner
def _tally(
    design: Design, evenly: Floats, basis: Basis, ladder: Ladder, stiffness: Floats
) -> Floats:
    """The knots that a fit of this stiffness calls for."""
    tally = np.empty(evenly.shape)
    for axis in range(basis.inputs):
        peaks = resolution(ladder, stiffness, axis)
        spent = spent_up_to(design.strips[axis].x, basis.axes[axis], peaks)
        for strip in range(len(spent)):
            tally[axis, strip] = FEWEST_KNOTS / basis.inputs * evenly[axis, strip]
            tally[axis, strip] += KNOTS_PER_FREEDOM[basis.inputs - 1] * spent[strip]
    return tally


@inner
def _reciprocals(variance: Floats, factor: float) -> Floats:
    precision = np.empty(len(variance))
    for cell in range(len(variance)):
        precision[cell] = 1 / (factor * variance[cell])
    return precision


@inner
def _typical_ratio(before: Floats, after: Floats) -> float:
    """The harmonic mean of the larger over the smaller."""
    total = 0.0
    for cell in range(len(before)):
        total += min(before[cell], after[cell]) / max(before[cell], after[cell])
    return len(before) / total
