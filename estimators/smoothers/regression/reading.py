"""A fitted spline at given points, in the user's units: its value, its slopes and its errors."""

import math

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import compiled, inner
from estimators.numerics.splines.basis import Terms, terms_at
from estimators.numerics.splines.fitting import Spline, covariances_at, values_at
from estimators.numerics.splines.sparse import ONE
from estimators.smoothers.regression import noise
from estimators.smoothers.regression.design import Design
from estimators.smoothers.regression.smoother import Smooth
from estimators.smoothers.regression.support import OVERHANG

ESTIMATE, VARIANCE, SQUARED_BIAS, NOISE, FREEDOM, SLOPE = range(6)
"""The first axis of a reading, which is (5 + inputs, curves, points).

VARIANCE and SQUARED_BIAS add up to the expected squared error of the ESTIMATE; a spline's posterior
variance holds most of its bias. NOISE is the variance of y about the curve, and FREEDOM the degrees
of freedom behind that, or NaN if there is not one. There is a SLOPE for each input.
"""

VOUCHING_ROWS = 200.0
"""The band allows for the roughest curve that the data do not rule out. Half of that allowance is
gone where the estimate is as steady as a mean of this many rows."""


@compiled
def read(design: Design, smooth: Smooth, places: Floats) -> Floats:
    """At (inputs, n) places in the design's units. Slopes are for each span."""
    pilot = smooth.pilot
    terms, units = terms_at(pilot.basis, places, 1.0), _units(design)
    inputs, curves, count = len(places), len(units), places.shape[1]
    values, variance, plain = _in_units(smooth.curve, terms, 1 + inputs, units)
    calm, calm_variance, _ = _in_units(smooth.calm, terms, ONE, units)
    rough, rough_variance, _ = _in_units(smooth.rough, terms, ONE, units)
    terms = terms_at(pilot.noise_basis, places, 0.0)
    level = noise.variance_at(pilot.log_variance, terms)
    doubt = covariances_at(pilot.log_variance, terms)[0, 0]

    reading = np.zeros((SLOPE + inputs, curves, count))
    widening = pilot.dependence / pilot.priced  # The part that the fits have left out.
    most = smooth.freedom if smooth.freedom > 0.5 else np.nan
    for j in range(curves):
        for k in range(count):
            reading[ESTIMATE, j, k] = values[0, j, k] + (0.0 if j else design.middle[-1])
            excess = widening * (rough_variance[j, k] - calm_variance[j, k])
            excess = max(excess + (rough[0, j, k] - calm[0, j, k]) ** 2, 0.0)
            rows = level[k] / (widening * plain[k])
            reading[VARIANCE, j, k] = widening * variance[j, k] + excess / (
                1 + rows / VOUCHING_ROWS
            )
            reading[NOISE, j, k] = level[k] * design.scale[-1] ** 2
            # Satterthwaite: the log of a variance with f degrees of freedom has variance 2 / f.
            freedom = max(2 / doubt[k], 2.0)
            reading[FREEDOM, j, k] = freedom if freedom < most else most
            for axis in range(inputs):
                reading[SLOPE + axis, j, k] = values[1 + axis, j, k]
    return reading


@compiled
def fitted_at(smooth: Smooth, places: Floats) -> tuple[Floats, Floats]:
    """The first curve and the noise's variance alone, in standard units."""
    pilot = smooth.pilot
    curve = values_at(smooth.curve, terms_at(pilot.basis, places, 1.0), ONE)[0, 0]
    return curve, noise.variance_at(pilot.log_variance, terms_at(pilot.noise_basis, places, 0.0))


@compiled
def keep_in_range(
    reading: Floats, mean: Floats, scatter: Floats, weight: Floats, units: tuple
) -> None:
    """Keep a reading of one curve near the range of y, as the cells' means and scatters show it.

    Where the data weigh little, as in an empty corner or a faded past, a spline may run off.
    `units` are y's middle and scale.
    """
    (middle, scale), low, high = units, math.inf, -math.inf
    for cell in range(len(weight)):
        reach = math.sqrt(3 * scatter[cell, -1, -1] / weight[cell])  # As if y were uniform there.
        low, high = min(low, mean[-1, cell] - reach), max(high, mean[-1, cell] + reach)
    margin = OVERHANG * (high - low)
    low, high = middle + scale * (low - margin), middle + scale * (high + margin)
    for k in range(reading.shape[2]):
        estimate = reading[ESTIMATE, 0, k]
        if estimate < low or estimate > high:
            reading[ESTIMATE, 0, k] = held = min(max(estimate, low), high)
            reading[VARIANCE, 0, k] += (held - estimate) ** 2
            for part in range(SLOPE, len(reading)):
                reading[part, 0, k] = 0.0


@inner
def _units(design: Design) -> Floats:
    """Row j makes the user's coefficient j of the standard ones. The user's intercept is the fit
    where the covariates are 0, not at their mean."""
    middle, scale = design.middle, design.scale
    units = np.zeros((len(scale), len(scale)))
    units[0, 0] = scale[-1]
    for j in range(1, len(scale)):
        units[j, j] = scale[-1] / scale[j - 1]
        units[0, j] = -middle[j - 1] * units[j, j]
    return units


@inner
def _in_units(spline: Spline, terms: Terms, parts: int, units: Floats) -> tuple:
    """A spline's values and variances in the user's units, and its first standard variance."""
    own, covariances = values_at(spline, terms, parts), covariances_at(spline, terms)
    curves, count = own.shape[1:]
    values, variance = np.zeros(own.shape), np.zeros((curves, count))
    for j in range(curves):
        for a in range(curves):
            for part in range(parts if units[j, a] else 0):
                for k in range(count):
                    values[part, j, k] += units[j, a] * own[part, a, k]
            for b in range(curves if units[j, a] else 0):
                for k in range(count if units[j, b] else 0):
                    variance[j, k] += units[j, a] * covariances[a, b, k] * units[j, b]
        for k in range(count):
            variance[j, k] = max(variance[j, k], 0.0)
    return values, variance, covariances[0, 0]
