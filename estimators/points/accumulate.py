"""The one accumulator: add rows to the sums at points, each row with its own bandwidth.

Distances and bandwidths are measured in a fixed `unit` per input, and y and the covariates from a
fixed `origin`, so that sums keep their digits whatever the scale of the data. Inner loops run over
neighbouring points with unsigned indexes, which lets the compiler vectorise them.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from estimators.arrays import Floats
from estimators.kernels import GAUSSIAN, profile
from estimators.points.layout import FOLD_ROWS, FOLDS, MAIN, PILOT, PILOT_WIDTH, SQUARED

# The tallies. Sums over rows that fade with the weights w come first: w itself, w h^2, w before
# the first and past the last point, the sum that beta_n divides, and w by fold.
WEIGHT, WIDTH, BELOW, ABOVE, BETA_TOTAL, FOLD_WEIGHT = range(6)
# Then those that fade with its square, w^2 and w^2 / h^p, and those that do not fade.
WEIGHT2, NOISE, COUNT, SET_ASIDE, TALLIES = range(FOLD_WEIGHT + FOLDS, FOLD_WEIGHT + FOLDS + 5)


class Recursion(NamedTuple):
    """The scalar settings, as floats. `beta` and `theta` are off at a = 0."""

    kernel: float
    reach: float
    alpha: float
    scaled: float
    density: float
    forgets: float
    beta_a: float
    beta_b: float
    theta_a: float
    theta_b: float


compiled = njit(cache=True, error_model="numpy", fastmath={"contract"})
inlined = njit(cache=True, error_model="numpy", fastmath={"contract"}, inline="always")


@inlined
def _decay(t: float) -> float:
    """exp(-t) for t from 0 to 300 and 0 beyond, in arithmetic that vectorises, to 9 digits."""
    r = -min(t, 300.0) / 1024
    e = 1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880)))
    e = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * e)))))
    for _ in range(10):
        e *= e
    return e if t < 300.0 else 0.0


@inlined
def _first_from(coordinates: Floats, value: float) -> int:
    """The first point whose first coordinate is at least `value`."""
    low, length = 0, coordinates.shape[1]
    while length > 1:
        half = length >> 1
        low += half * (coordinates[0, np.uint64(low + half - 1)] < value)
        length -= half
    return low + (coordinates[0, np.uint64(low)] < value)


@compiled
def fade(sums: Floats, folds: Floats, tallies: Floats, terms: np.ndarray, factor: float) -> None:
    """Multiply the weight of every row so far by `factor`."""
    for term in range(len(terms)):
        scale = factor * factor if terms[term, 0] == SQUARED else factor
        for point in range(sums.shape[1]):
            value = sums[term, point] * scale
            sums[term, point] = value if abs(value) > 1e-290 else 0.0
    flat = folds.reshape(-1)
    for index in range(len(flat)):
        flat[index] = flat[index] * factor if abs(flat[index]) > 1e-290 else 0.0
    for index in range(COUNT):
        tallies[index] *= factor if index < WEIGHT2 else factor * factor


@compiled
def shrinkage(index: float, alpha: float, theta_a: float, theta_b: float) -> float:
    """h_i / c: i^(-alpha), times the 1 - theta_i of (2.10)."""
    exponent = alpha * math.log(index) if alpha else 0.0
    if theta_a:
        exponent += theta_a * index**-theta_b
    return math.exp(-exponent)


@compiled
def _images(
    code: int, d: float, h: float, x: float, low: float, high: float, period: float
) -> float:
    """The mass that a density's kernel folds back: around a circle, or off the bounds."""
    if not period:
        return profile(code, (d + 2 * (low - x)) / h) + profile(code, (d + 2 * (high - x)) / h)
    total = 0.0
    for turns in range(1, int(min(10 * h / period + 0.5, 50.0)) + 1):
        total += profile(code, (d + turns * period) / h) + profile(code, (d - turns * period) / h)
    return total


@compiled
def accumulate(
    sums: Floats,
    folds: Floats,
    tallies: Floats,
    x: Floats,
    covariates: Floats,
    y: Floats,
    weights: Floats,
    c: Floats,
    unit: Floats,
    origin: Floats,
    limit: Floats,
    coordinates: Floats,
    support: Floats,
    monomials: np.ndarray,
    terms: np.ndarray,
    recursion: Floats,
) -> None:
    """Add rows. Those with a covariate or y further than `limit` from `origin` are set aside.

    The open fold is stored less the total, so only a change of fold touches `folds`.
    """
    kernel, reach, alpha, scaled, density, forgets, beta_a, beta_b, theta_a, theta_b = recursion
    code, (inputs, points), response = int(kernel), coordinates.shape, len(origin)
    kernels, distances = np.empty((3, points)), np.empty((inputs, points))
    powers, values = np.ones((len(monomials), points)), np.ones(response + 1)
    gains = np.empty(3)
    volume, mirrored = 1.0, False
    for k in range(inputs):
        volume *= c[k] / unit[k]
        mirrored |= density > 0 and (support[0, k] > -math.inf or support[1, k] < math.inf)
    typical = volume ** (1 / inputs)
    pilot_gain = PILOT_WIDTH**-inputs

    for row in range(len(y)):
        count = int(tallies[COUNT])
        fold = count // FOLD_ROWS % FOLDS
        tallies[COUNT] = count + 1
        weight, sane = weights[row], True
        for a in range(response):
            values[a + 1] = (covariates[row, a] if a < response - 1 else y[row]) - origin[a]
            sane &= abs(values[a + 1]) <= limit[a]
        tallies[SET_ASIDE] += not sane

        if beta_a:
            # (2.3) with the old estimate left as it is: the new row takes beta / (1 - beta) of it.
            beta = beta_a * (count + 1.0) ** -beta_b
            if beta >= 1 or tallies[BETA_TOTAL] > 1e20:
                fade(sums, folds, tallies, terms, 0.0 if beta >= 1 else 1e-20)
            share = tallies[BETA_TOTAL] * beta / (1 - beta) if tallies[BETA_TOTAL] else 1.0
            tallies[BETA_TOTAL] += share
            weight *= share

        if sane and weight > 1e-100:
            tallies[WEIGHT] += weight
            tallies[WEIGHT2] += weight * weight
            index = max(tallies[WEIGHT] ** 2 / tallies[WEIGHT2], 1.0) if forgets else count + 1.0
            shrink = shrinkage(index, alpha, theta_a, theta_b)
            gain = weight / volume
            for _ in range(inputs):
                gain /= shrink
            gains[MAIN], gains[SQUARED], gains[PILOT] = gain, gain * gain, gain * pilot_gain
            tallies[WIDTH] += weight * (typical * shrink) ** 2
            tallies[NOISE] += weight * gain
            tallies[FOLD_WEIGHT + fold] += weight
            tallies[BELOW] += weight * (x[row, 0] < coordinates[0, 0])
            tallies[ABOVE] += weight * (x[row, 0] > coordinates[0, points - 1])

            start, stop = np.uint64(0), np.uint64(points)
            if not support[2, 0]:
                radius = reach * c[0] * shrink
                start = np.uint64(_first_from(coordinates, x[row, 0] - radius))
                stop = np.uint64(_first_from(coordinates, np.nextafter(x[row, 0] + radius, np.inf)))

            # The three kernels, and the distances that the monomials are made of.
            for j in range(start, stop):
                kernels[MAIN, j] = kernels[PILOT, j] = 1.0
                kernels[SQUARED, j] = 0.0
            for k in range(inputs):
                h, here, period = c[k] * shrink, x[row, k], support[2, k]
                for j in range(start, stop):
                    distances[k, j] = here - coordinates[k, j]
                if period:
                    for j in range(start, stop):
                        distances[k, j] -= period * np.rint(distances[k, j] / period)
                if mirrored:
                    low, high, wide = support[0, k], support[1, k], h * PILOT_WIDTH
                    for j in range(start, stop):
                        d = distances[k, j]
                        own = profile(code, d / h) + _images(code, d, h, here, low, high, period)
                        kernels[MAIN, j] *= own
                        pilot = _images(code, d, wide, here, low, high, period)
                        kernels[PILOT, j] *= profile(code, d / wide) + pilot
                    continue
                per_h, stretch = 1 / h, 1.0 if scaled else h / unit[k]
                for j in range(start, stop):
                    u = min(max(distances[k, j] * per_h, -40.0), 40.0)
                    kernels[SQUARED, j] += u * u
                    distances[k, j] = u * stretch
                if code != GAUSSIAN:
                    for j in range(start, stop):
                        u = distances[k, j] / stretch
                        kernels[MAIN, j] *= profile(code, u)
                        kernels[PILOT, j] *= profile(code, u / PILOT_WIDTH)
            if code == GAUSSIAN and not mirrored:
                for j in range(start, stop):
                    pilot = _decay(kernels[SQUARED, j] / 4)
                    kernels[PILOT, j], kernels[MAIN, j] = pilot, pilot * pilot
            for j in range(start, stop):
                kernels[SQUARED, j] = kernels[MAIN, j] * kernels[MAIN, j]

            for power in range(1, len(monomials)):
                parent, k = monomials[power, 0], monomials[power, 1]
                for j in range(start, stop):
                    powers[power, j] = powers[parent, j] * distances[k, j]
            for term in range(len(terms)):
                which, power = terms[term, 0], terms[term, 1]
                size = gains[which] * values[terms[term, 2]] * values[terms[term, 3]]
                for j in range(start, stop):
                    sums[term, j] += size * kernels[which, j] * powers[power, j]

        if (count + 1) % FOLD_ROWS == 0:
            for term in range(folds.shape[1]):
                for point in range(points):
                    folds[fold, term, point] += sums[term, point]
                    folds[(fold + 1) % FOLDS, term, point] -= sums[term, point]
