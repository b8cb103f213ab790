"""Local polynomials with one bandwidth, through weighted means at known places."""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats, Integers
from estimators.numerics.compiling import compiled, inlined
from estimators.numerics.kernels import profile
from estimators.numerics.solver import factor, solve
from estimators.numerics.vectors import dot

POWERS = np.zeros((2, 10, 2), np.int64)
"""By inputs - 1 and term, the powers of the two offsets: 1, u, u^2, u^3, or 1, u, v, u^2, uv..."""
POWERS[0, :4, 0] = range(4)
POWERS[1] = [(degree - b, b) for degree in range(4) for b in range(degree + 1)]

STEADY = 1.1
"""A neighbourhood is widened while its fit has over this many times one observation's variance."""
WIDENING, MOST_WIDENINGS = 1.3, 20

WEIGHT, NOISE, RESPONSE = range(3)
"""The rows of the data: each place's weight, the variance of its mean, and one or more means."""

Weighting = tuple[int, float, Floats]
"""A kernel's code and reach, and each input's period, which is 0 or 1."""


class Neighborhood(NamedTuple):
    """The first so many entries hold the places under the kernel about one point."""

    places: Integers
    terms: Floats
    """(size, m): the powers of their offsets, in bandwidths."""
    weighted: Floats
    """The same, times their weights under the kernel."""


@compiled
def local_fits(
    x: Floats,
    data: Floats,
    points: Floats,
    bandwidth: Floats,
    kernel: Weighting,
    degree: int,
    parts: int,
) -> tuple[Floats, Floats, Floats]:
    """Fit about each of (n, inputs) points, from (m, inputs) places.

    Return the value and then, if `parts` allows, the slopes, as (parts, responses, n); the value's
    variance; and the sum of the weights under a kernel whose peak is 1.
    """
    size = degree + 1 if x.shape[1] == 1 else (degree + 1) * (degree + 2) // 2
    fits = np.zeros((parts, len(data) - RESPONSE, len(points)))
    variance, mass = np.zeros(len(points)), np.zeros(len(points))
    terms = np.empty((size, len(x)))
    near = Neighborhood(np.empty(len(x), np.int64), terms, np.empty(terms.shape))
    gram, row, shares = np.empty((size, size)), np.empty(size), np.empty(len(x))
    for point in range(len(points)):
        widths = bandwidth.copy()
        for widenings in range(MOST_WIDENINGS):
            count = _gather(x, data[WEIGHT], points[point], widths, kernel, near)
            for a in range(size):
                for b in range(a + 1):
                    gram[a, b] = dot(near.weighted[a, :count], near.terms[b])
            mass[point] = mass[point] if widenings else gram[0, 0]
            determined = factor(gram, size) or count == len(x)
            _equivalent_kernel(gram, near, np.intp(0), row, shares[:count])
            plain = variance[point] = 0.0
            for k in range(count):
                variance[point] += shares[k] ** 2 * data[NOISE, near.places[k]]
                plain += shares[k] ** 2 / data[WEIGHT, near.places[k]]
            if (determined and plain <= STEADY) or widenings == MOST_WIDENINGS - 1:
                break
            for axis in range(len(widths)):
                widths[axis] *= WIDENING

        for part in range(parts):
            if part:
                _equivalent_kernel(gram, near, part, row, shares[:count])
            for response in range(fits.shape[1]):
                total = 0.0 if count else math.nan
                for k in range(count):
                    total += shares[k] * data[RESPONSE + response, near.places[k]]
                fits[part, response, point] = total / widths[part - 1] if part else total
    return fits, variance, mass


@inlined
def _gather(
    x: Floats, weights: Floats, point: Floats, widths: Floats, kernel: Weighting, near: Neighborhood
) -> int:
    """Fill `near`, and return how many places are in it."""
    (code, reach, period), two, count = kernel, len(point) == 2, 0
    across, along = 1 / widths[0], 1 / widths[-1]
    for place in range(len(x)):
        u, v = x[place, 0] - point[0], x[place, -1] - point[-1]
        u, v = (u - period[0] * np.rint(u)) * across, (v - period[-1] * np.rint(v)) * along
        if max(abs(u), abs(v)) < reach:
            weight = weights[place] * profile(code, u) * (profile(code, v) if two else 1.0)
            first, last = (1.0, u, u * u, u * u * u), (1.0, v, v * v, v * v * v)
            for a in range(len(near.terms)):
                term = first[POWERS[int(two), a, 0]] * last[POWERS[int(two), a, 1]]
                near.terms[a, count], near.weighted[a, count] = term, weight * term
            near.places[count], count = place, count + 1
    return count


@inlined
def _equivalent_kernel(
    factored: Floats, near: Neighborhood, term: int, row: Floats, shares: Floats
) -> None:
    """The weights with which the responses make up one term's coefficient."""
    for a in range(len(row)):
        row[a] = a == term
    solve(factored, len(row), row)
    for k in range(len(shares)):
        shares[k] = 0.0
    for a in range(len(row)):
        for k in range(len(shares)):
            shares[k] += row[a] * near.weighted[a, k]
