"""Several penalised splines on one basis, each through values of known precision at the cells."""

from typing import NamedTuple, Self

import numpy as np

from estimators.arrays import Floats, Integers
from estimators.numerics.compiling import compiled, unnamed
from estimators.numerics.splines.basis import Basis, terms_at
from estimators.numerics.splines.fitting import Spline, covariances_at, pose, values_at
from estimators.numerics.splines.sparse import ONE
from estimators.numerics.splines.stiffness import even, local, separate
from estimators.numerics.vectors import copy_into
from estimators.smoothers.regression import between
from estimators.smoothers.regression.design import Design
from estimators.smoothers.regression.knots import basis_for, even_tally
from estimators.smoothers.regression.pilot import ladder_for
from estimators.smoothers.regression.reading import ESTIMATE, SLOPE, VARIANCE
from estimators.smoothers.regression.smoother import CUBIC, averaged, bandwidth_of

KNOTS = 2.0, 0.3
"""For each strip, with one input and with two. More follows sharper bends, and is slower."""
FEWEST_KNOTS = 24, 6
"""Unless there are fewer strips."""
PRICE = 4.0
"""Of a degree of freedom, when one curve's fits are averaged. Akaike's 2 follows chance more."""


class Penalty(NamedTuple):
    """How a curve is smoothed. It is the mean of its fits under each penalty that this allows."""

    orders: Integers
    """Of the derivatives."""
    local: bool
    """Whether the stiffness may also vary along the inputs."""

    @classmethod
    def on(cls, *orders: int, local: bool = False) -> Self:
        return cls(np.array(orders), local)


class Curves(NamedTuple):
    """n curves."""

    coefficients: Floats
    """(n, basis size)."""
    covariances: Floats
    """(n, basis size, band)."""
    values: Floats
    """(n, m): at the cells..."""
    variances: Floats
    """...and their posterior variances."""
    bandwidths: Floats
    """(inputs,), in spans, of the last curve."""


class Splines:
    """The basis for one design."""

    def __init__(self, design: Design) -> None:
        self.design, own = design, len(design.x) - 1
        strips = max(len(each.x) for each in design.strips)
        knots = max(KNOTS[own] * strips, min(strips, FEWEST_KNOTS[own]))
        self._basis = _basis_with(design, float(knots))

    def fit(self, values: Floats, precisions: Floats, penalty: Penalty) -> Curves:
        """Through (m,) or (n, m) values."""
        shape = -1, values.shape[-1]
        found = _fit(
            self.design, self._basis, values.reshape(shape), precisions.reshape(shape), *penalty
        )
        return Curves._make(found)

    def at(self, curves: Curves, places: Floats) -> tuple[Floats, Floats]:
        """The values and their variances at (inputs, k) places, both (n, k)."""
        design = self.design
        if len(places) == 1:
            nodes = between.nodes_of(design, _read(self._basis, *curves[:2], design.x))
            reading = between.interpolate(unnamed(nodes), places[0])
        else:
            reading = _read(self._basis, *curves[:2], places)
        return reading[ESTIMATE], reading[VARIANCE]


def joined(*parts: Curves) -> Curves:
    return Curves._make(map(np.concatenate, zip(*parts, strict=True)))


def belief(gain: Floats) -> Floats:
    """The weight of a model against another whose deviance is higher by `gain`."""
    return (1 + np.tanh(gain / 4)) / 2


@compiled
def _basis_with(design: Design, knots: float) -> Basis:
    return basis_for(design, np.intp(CUBIC), even_tally(design), knots, ONE)


@compiled
def _fit(
    design: Design, basis: Basis, values: Floats, precisions: Floats, orders: Integers, varies: bool
) -> tuple:
    count, cells = values.shape
    terms, products = terms_at(basis, design.x, 1.0), np.ones((2, 1, cells))
    coefficients, bandwidths = np.empty((count, basis.size)), np.ones(basis.inputs)
    covariances = np.empty((count, basis.size, 2 * basis.half_band + 1))
    fitted, variances = np.empty(values.shape), np.empty(values.shape)
    for curve in range(count):
        copy_into(products[1, 0], values[curve])
        equations = pose(basis, terms, products, precisions[curve])
        candidates = []
        for order in orders:
            ladder = ladder_for(design, basis, equations, order)
            tuned = separate(ladder, even(ladder, 0.0))
            for axis in range(basis.inputs if order == 2 and curve + 1 == count else 0):
                bandwidths[axis] = bandwidth_of(design, basis, ladder, tuned[0], axis)
            candidates.append(tuned[1])
            if varies:
                candidates.append(local(ladder, tuned)[1])
        spline = averaged(equations, candidates, PRICE)[0]
        copy_into(coefficients[curve], spline.coefficients)
        copy_into(covariances[curve].reshape(-1), spline.covariance.reshape(-1))
        copy_into(fitted[curve], values_at(spline, terms, ONE)[0, 0])
        copy_into(variances[curve], covariances_at(spline, terms)[0, 0])
    return coefficients, covariances, fitted, variances, bandwidths


@compiled
def _read(basis: Basis, coefficients: Floats, covariances: Floats, places: Floats) -> Floats:
    """A reading, as the regression has them, with the slope along the first input."""
    terms = terms_at(basis, places, 1.0)
    reading = np.zeros((SLOPE + 1, len(coefficients), places.shape[1]))
    for curve in range(len(coefficients)):
        spline = Spline(coefficients[curve], covariances[curve], ONE)
        values, variances = values_at(spline, terms, ONE + ONE), covariances_at(spline, terms)[0, 0]
        for k in range(len(variances)):
            reading[ESTIMATE, curve, k], reading[SLOPE, curve, k] = values[0, 0, k], values[1, 0, k]
            reading[VARIANCE, curve, k] = max(variances[k], 0.0)
    return reading
