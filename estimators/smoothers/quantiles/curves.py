"""Penalised splines, each through values of known precision at the cells."""

import math
from typing import NamedTuple, Self

import numpy as np

from estimators.arrays import Floats, Integers
from estimators.numerics.compiling import borrowing, compiled, unnamed
from estimators.numerics.splines.basis import Basis, terms_at
from estimators.numerics.splines.fitting import Spline, covariances_at, pose, values_at
from estimators.numerics.splines.sparse import ONE
from estimators.numerics.splines.stiffness import even, fit_on, local, separate
from estimators.numerics.vectors import copy_into
from estimators.smoothers.regression import between
from estimators.smoothers.regression.design import Design
from estimators.smoothers.regression.knots import basis_for, even_tally
from estimators.smoothers.regression.pilot import ladder_for
from estimators.smoothers.regression.reading import ESTIMATE, SLOPE, VARIANCE
from estimators.smoothers.regression.smoother import CUBIC, averaged, bandwidth_of

FINE_KNOTS = 2.0, 0.6
COARSE_KNOTS = 3.5, 0.8
"""With one input and with two: fine knots for each strip, and coarse ones for the fifth root of the
rows. More follow sharper bends, and are slower."""
IGNORED = 8.0
"""A fit that misses a cell by this many standard errors is tried again from a rough start."""
ROUGH = 1e-6
"""That start's stiffness, where 1 weighs as much as the data. It passes through every cell."""
PRICE = 4.0
"""Of a degree of freedom, when one curve's fits are averaged. Akaike's 2 follows chance more."""


class Penalty(NamedTuple):
    """How a curve is smoothed. It is the mean of its fits under each penalty that this allows."""

    orders: Integers
    """Of the derivatives."""
    local: bool
    """Whether the stiffness may also vary along the inputs."""
    coarse: bool

    @classmethod
    def on(cls, *orders: int, local: bool = False, coarse: bool = False) -> Self:
        return cls(np.array(orders), local, coarse)


class Curves(NamedTuple):
    """n curves."""

    reading: Floats
    """At the cells, as the regression has it: values, variances, and slopes along one input."""
    splines: list[tuple[Basis, Floats, Floats]]
    """For each run of curves its basis, its coefficients and their covariances."""
    bandwidths: Floats
    """(inputs,), in spans, of the first curve."""

    @property
    def values(self) -> Floats:
        return self.reading[ESTIMATE]

    @property
    def variances(self) -> Floats:
        return self.reading[VARIANCE]


class Splines:
    """Fits and reads curves on one design."""

    def __init__(self, design: Design) -> None:
        self.design, own = design, len(design.x) - 1
        fine = FINE_KNOTS[own] * max(len(each.x) for each in design.strips)
        coarse = COARSE_KNOTS[own] * design.weight.sum() ** 0.2
        self._bases = _bases_with(design, fine, float(min(coarse, fine)))

    def fit(self, values: Floats, precisions: Floats, penalty: Penalty) -> Curves:
        """Through (m,) or (n, m) values."""
        shape, basis = (-1, values.shape[-1]), self._bases[penalty.coarse]
        data = values.reshape(shape), precisions.reshape(shape)
        varies = penalty.local and not (penalty.coarse and len(self.design.x) == 2)
        reading, *spline, bandwidths = _fit(self.design, basis, *data, penalty.orders, varies)
        return Curves(reading, [(basis, *spline)], bandwidths)

    def at(self, curves: Curves, places: Floats) -> tuple[Floats, Floats]:
        """The values and their variances at (inputs, k) places, both (n, k).

        With one input a curve only rises or only falls from cell to cell, as the regression's does.
        """
        if len(places) == 1:
            nodes = between.nodes_of(self.design, curves.reading.copy())
            reading = between.interpolate(unnamed(nodes), places[0])
        else:
            reading = np.concatenate([_read(*each, places) for each in curves.splines], axis=1)
            # In an empty corner a surface may run off.
            ends = (
                curves.values.min(axis=1, keepdims=True),
                curves.values.max(axis=1, keepdims=True),
            )
            reading[ESTIMATE] = reading[ESTIMATE].clip(*ends)
        return reading[ESTIMATE], reading[VARIANCE]


def joined(*parts: Curves) -> Curves:
    reading = np.concatenate([part.reading for part in parts], axis=1)
    return Curves(reading, [each for part in parts for each in part.splines], parts[0].bandwidths)


@compiled
def _bases_with(design: Design, fine: float, coarse: float) -> tuple[Basis, Basis]:
    tally, degree = even_tally(design), np.intp(CUBIC)
    return basis_for(design, degree, tally, fine, ONE), basis_for(
        design, degree, tally, coarse, ONE
    )


@compiled
def _fit(
    design: Design, basis: Basis, values: Floats, precisions: Floats, orders: Integers, varies: bool
) -> tuple:
    count, cells = values.shape
    terms, products = terms_at(basis, design.x, 1.0), np.ones((2, 1, cells))
    coefficients, bandwidths = np.empty((count, basis.size)), np.ones(basis.inputs)
    covariances = np.empty((count, basis.size, 2 * basis.half_band + 1))
    reading = np.zeros((SLOPE + 1, count, cells))
    for curve in range(count):
        copy_into(products[1, 0], values[curve])
        equations = pose(basis, terms, products, precisions[curve])
        candidates = []
        for order in orders:
            ladder = ladder_for(design, basis, equations, order)
            tuned = separate(ladder, even(ladder, 0.0))
            for axis in range(basis.inputs if order == 2 and not curve else 0):
                bandwidths[axis] = bandwidth_of(design, basis, ladder, tuned[0], axis)
            candidates.append(tuned[1])
            if varies:
                candidates.append(local(ladder, tuned)[1])
            if varies and len(candidates) == 2:
                fitted = values_at(candidates[1], terms, ONE)[0, 0]
                if _worst_miss(values[curve], fitted, precisions[curve]) > IGNORED:
                    rough = ladder.neutral * ROUGH
                    candidates.append(local(ladder, (rough, fit_on(ladder, rough)))[1])
        spline = averaged(equations, candidates, PRICE)[0] if len(candidates) > 1 else candidates[0]
        copy_into(coefficients[curve], spline.coefficients)
        copy_into(covariances[curve].reshape(-1), spline.covariance.reshape(-1))
        _write(values_at(spline, terms, ONE + ONE), covariances_at(spline, terms), curve, reading)
    return reading, coefficients, covariances, bandwidths


@compiled
def _read(basis: Basis, coefficients: Floats, covariances: Floats, places: Floats) -> Floats:
    terms = terms_at(basis, places, 1.0)
    reading = np.zeros((SLOPE + 1, len(coefficients), places.shape[1]))
    for curve in range(len(coefficients)):
        spline = Spline(coefficients[curve], covariances[curve], ONE)
        _write(values_at(spline, terms, ONE + ONE), covariances_at(spline, terms), curve, reading)
    return reading


@borrowing
def _worst_miss(values: Floats, fitted: Floats, precisions: Floats) -> float:
    worst = 0.0
    for cell in range(len(values)):
        worst = max(worst, (values[cell] - fitted[cell]) ** 2 * precisions[cell])
    return math.sqrt(worst)


@borrowing
def _write(values: Floats, variances: Floats, curve: int, reading: Floats) -> None:
    for k in range(reading.shape[2]):
        reading[ESTIMATE, curve, k], reading[SLOPE, curve, k] = values[0, 0, k], values[1, 0, k]
        reading[VARIANCE, curve, k] = max(variances[0, 0, k], 0.0)
