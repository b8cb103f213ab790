"""A centre and a scale along x, about which the rows have much the same shape everywhere.

Every level of every cell has a say in both, weighted by generalised least squares. So for normal
noise the centre is about as steady as a mean, for heavy tails it is like a median, and beside a hard
edge it is read from that edge.
"""

from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.smoothers.quantiles.curves import Curves, Penalty, Splines
from estimators.smoothers.quantiles.evidence import Evidence

ROUNDS = (
    (Penalty.on(2, local=True), Penalty.on(1)),
    (Penalty.on(2, 3, local=True), Penalty.on(1, 2, local=True)),
)
"""For the centre and for the log scale. The first round's also serve for the start."""
QUIETEST = 1e-7
"""The least scale, as a share of y's standard deviation, so that rounding decides nothing."""


class LocationScale(NamedTuple):
    centre: Curves
    log_scale: Curves


def scale_from(log_scale: Floats) -> Floats:
    return np.exp(np.minimum(log_scale, 30.0)) + QUIETEST


def fit_location_scale(splines: Splines, evidence: Evidence) -> LocationScale:
    """Also lowers the evidence by what the centre's curvature adds to each cell."""
    found, information = _start(splines, evidence), evidence.information
    for done, penalties in enumerate(ROUNDS):
        if done:
            evidence.lower(_curvature(splines, found.centre))
        centre, scale = found.centre.values[0], scale_from(found.log_scale.values[0])
        shape = evidence.shape(centre, scale)
        misses = evidence.misses(centre + scale * shape.z, shape.density / scale) / scale
        precision, z = evidence.precision(shape), shape.z[:, 0]
        # The centre is moved to where its error does not depend on the scale's.
        for_centre = precision.sum(axis=0)
        centre_worth = for_centre.sum()
        origin = for_centre @ z / centre_worth
        for_scale = precision @ (z - origin)
        scale_worth = max(for_scale @ (z - origin), 1e-3)
        shift, stretch = (
            origin + for_centre @ misses / centre_worth,
            for_scale @ misses / scale_worth,
        )
        # A large cell's stretch is a ratio that can be taken at its word.
        sure = evidence.trust[len(z) // 2 - 1]
        stretch += sure * (np.log(np.maximum(1 + stretch, 0.05)) - stretch)
        found = LocationScale(
            splines.fit(
                centre + scale * shift, centre_worth * information / scale**2, penalties[0]
            ),
            splines.fit(np.log(scale) + stretch, scale_worth * information, penalties[1]),
        )
    return found


def _start(splines: Splines, evidence: Evidence) -> LocationScale:
    """From each cell's quartiles or, if it has too few rows, its distance from the next cell."""
    middle, information = len(evidence.levels) // 2, evidence.information
    low, median, high = evidence.own[middle - 1 : middle + 2]
    spread, [held] = high - low, evidence.cells.count.nonzero()
    if len(held) > 1:
        steps = np.abs(median[held[1:]] - median[held[:-1]])
        nearer = np.minimum(np.append(steps, steps[-1]), np.append(steps[0], steps))
        spread[held] = np.where(evidence.rows[held] >= 3, spread[held], 2.5 * nearer)
    spread = np.maximum(spread, 1e-3 * (spread @ information) / information.sum() + QUIETEST)
    log_scale = splines.fit(np.log(spread), 0.7 * information, ROUNDS[0][1])
    centre = splines.fit(median, information / scale_from(log_scale.values[0]) ** 2, ROUNDS[0][0])
    return LocationScale(centre, log_scale)


def _curvature(splines: Splines, centre: Curves) -> Floats:
    """A cell knows a curve's mean over its width, which at a bend is not its value in the middle."""
    design, offsets = splines.design, np.zeros(centre.values.shape[1])
    for axis in range(len(design.x)):
        reach = np.zeros(design.x.shape)
        reach[axis] = np.sqrt(design.scatter[:, axis, axis] / design.weight)
        sides = splines.at(centre, np.hstack([design.x - reach, design.x + reach]))[0].reshape(
            2, -1
        )
        offsets += (sides[0] + sides[1]) / 2 - centre.values[0]
    return offsets
