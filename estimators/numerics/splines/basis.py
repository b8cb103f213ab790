"""B-splines on given knots, their products for two inputs, and the differences to penalise."""

import math
from typing import NamedTuple

import numpy as np
from numpy import uintp

from estimators.arrays import Floats, Integers
from estimators.numerics.compiling import inlined, inner
from estimators.numerics.splines.banded import USUAL
from estimators.numerics.splines.sparse import ONE, Sparse


class SplineAxis(NamedTuple):
    """The B-splines along one input."""

    knots: Floats
    """With `degree` more at each end: repeated, or taken from round the circle."""
    slots: Integers
    """The coefficient that each B-spline takes."""
    degree: int
    period: float
    size: int
    """The number of coefficients."""


class Basis(NamedTuple):
    """The B-splines of one axis, or the products of those of two."""

    inputs: int
    axes: tuple[SplineAxis, SplineAxis]
    strides: tuple[int, int]
    """What a step along each axis adds to a column's number."""
    size: int
    half_band: int


class Terms(NamedTuple):
    """The k basis functions that are not 0 at each of n points."""

    columns: Integers
    """(n, k): which they are."""
    values: Floats
    """(1 + inputs, n, k): their values, then their slopes along each input."""


class Differences(NamedTuple):
    """Sums of neighbouring coefficients that are 0 for a polynomial, and so measure roughness."""

    rows: Sparse
    place: Integers
    """For each row. Rows that lie side by side across the other input share a place."""
    starts: Integers
    """(inputs + 1,): the first place along each input, then the number of places."""
    orders: Integers
    """(inputs,): of the derivative that they stand for."""
    redundant: bool
    """Whether some rows follow from others, as they do round a circle or over a plane."""


@inner
def axis_on(knots: Floats, degree: int, period: float) -> SplineAxis:
    """Round a circle the coefficients are numbered from both ends in turn, so that neighbours on
    the circle stay near each other in the Gram matrix."""
    count = len(knots)
    extended = np.empty(count + 2 * degree + (period > 0))
    for k in range(len(extended)):
        turns, own = divmod(k - degree, count)
        beyond = knots[0] if turns < 0 else knots[-1]
        extended[k] = knots[own] + turns * period if period or not turns else beyond
    slots = np.empty(len(extended) - degree - 1, np.int64)
    for k in range(len(slots)):
        slots[k] = min(2 * (k % count), 2 * (count - k % count) - 1) if period else k
    return SplineAxis(extended, slots, degree, period, count if period else len(slots))


@inner
def basis_of(inputs: int, first: SplineAxis, last: SplineAxis) -> Basis:
    """The shorter axis runs fastest, which keeps the band narrow. One input ignores `last`."""
    axes, across = (first, last), last.size if inputs == 2 else 1
    strides, half_band = (across, ONE) if first.size >= across else (1, first.size), 0
    for own in range(inputs):
        reach = axes[own].degree * (2 if axes[own].period else 1)
        half_band += strides[own] * min(reach, axes[own].size - 1)
    return Basis(inputs, axes, strides, first.size * across, half_band)


@inner
def terms_at(basis: Basis, places: Floats, extension: float) -> Terms:
    """At (inputs, n) places. Past its ends a curve goes on with `extension` times its slope."""
    first = _splines(basis.axes[0], places[0], extension)
    if basis.inputs == 1:
        return first
    last = _splines(basis.axes[1], places[1], extension)
    count, terms = first.columns.shape
    columns, values = np.empty((count, terms**2), np.int64), np.empty((3, count, terms**2))
    for point in range(count):
        for a in range(terms):
            for b in range(terms):
                k, column = uintp(a * terms + b), basis.strides[0] * first.columns[point, a]
                columns[point, k] = column + basis.strides[1] * last.columns[point, b]
                values[0, point, k] = first.values[0, point, a] * last.values[0, point, b]
                values[1, point, k] = first.values[1, point, a] * last.values[0, point, b]
                values[2, point, k] = first.values[0, point, a] * last.values[1, point, b]
    return Terms(columns, values)


@inner
def _splines(axis: SplineAxis, x: Floats, extension: float) -> Terms:
    """Quickest if x is sorted."""
    knots, slots, degree, period, _ = axis
    columns, values = np.empty((len(x), degree + 1), np.int64), np.empty((2, len(x), degree + 1))
    low, high, interval = knots[degree], knots[len(slots)], degree
    for point in range(len(x)):
        place = low + (x[point] - low) % period if period else x[point]
        inside = min(max(place, low), high)
        while interval > degree and inside < knots[uintp(interval)]:
            interval -= 1
        while interval < len(slots) - 1 and inside >= knots[uintp(interval + 1)]:
            interval += 1
        if degree == USUAL:
            _cox_de_boor(knots, interval, USUAL, inside, values, point)
        else:
            _cox_de_boor(knots, interval, degree, inside, values, point)
        for k in range(degree + 1):
            columns[point, k] = slots[uintp(interval - degree + k)]
            values[0, point, k] += extension * (place - inside) * values[1, point, k]
    return Terms(columns, values)


@inlined
def _cox_de_boor(
    knots: Floats, interval: int, degree: int, x: float, values: Floats, point: int
) -> None:
    """Raise the degree of the B-splines at x step by step, and note their slopes."""
    own = uintp(point)
    values[0, own, 0] = 1.0
    for level in range(1, degree + 1):
        carried = rising = 0.0
        for k in range(level):
            start, end = knots[uintp(interval + k + 1 - level)], knots[uintp(interval + k + 1)]
            share = values[0, own, k] / (end - start)
            values[0, own, k], carried = carried + (end - x) * share, (x - start) * share
            values[1, own, k], rising = rising - level * share, level * share
        values[0, own, uintp(level)], values[1, own, uintp(level)] = carried, rising


@inner
def differences_of(basis: Basis, orders: Integers, knee: float) -> Differences:
    """Rows whose squares add up to about the integral of a squared derivative along each input.

    Along an open axis that integral is weighted by (1 + (x / knee)^2)^(order - 1/2), which far
    from 0 makes it a measure of roughness in log x.
    """
    starts, count, terms = np.zeros(basis.inputs + 1, np.int64), 0, 0
    for own in range(basis.inputs):
        axis = basis.axes[own]
        places = axis.size - (0 if axis.period else orders[own])
        starts[own + 1], terms = starts[own] + places, max(terms, orders[own] + 1)
        count += places * (basis.size // axis.size)

    columns, values = np.empty((count, terms), np.int64), np.empty((count, terms))
    place, weights, row = np.empty(count, np.int64), np.empty(terms), 0
    for own in range(basis.inputs):
        axis, order = basis.axes[own], orders[own]
        for first in range(starts[own + 1] - starts[own]):
            _difference(axis, first, order, knee, weights)
            for across in range(basis.size // axis.size):
                for k in range(terms):
                    along = basis.strides[own] * axis.slots[first + min(k, order)]
                    columns[row, k] = along + basis.strides[1 - own] * across
                    values[row, k] = weights[k] if k <= order else 0.0
                place[row], row = starts[own] + first, row + 1
    redundant = basis.inputs == 2 or basis.axes[0].period > 0
    return Differences(Sparse(columns, values), place, starts, orders, redundant)


@inlined
def _difference(axis: SplineAxis, first: int, order: int, knee: float, weights: Floats) -> None:
    """A spline's derivative is a spline whose coefficients are scaled differences of its own."""
    knots, end = axis.knots, first + axis.degree + 1
    low, high = knots[first + order], knots[end]
    # Weighted where it is nearest to 0, a long void lets the curves on its two sides go apart.
    nearest = 0.0 if axis.period else min(max(0.0, low), high) / knee
    weights[0] = math.sqrt((high - low) * math.sqrt(1 + nearest * nearest) ** (2 * order - 1))
    for level in range(order, 0, -1):
        carried = 0.0
        for k in range(order - level + 1):
            share = weights[k] / (knots[end + k] - knots[first + k + level])
            weights[k], carried = carried - share, share
        weights[order - level + 1] = carried
