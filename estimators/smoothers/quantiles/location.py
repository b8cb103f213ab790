"""A centre and a scale along x, about which the rows have much the same shape everywhere.

Every level of every cell has a say in both. So for normal noise the centre is about as steady as a
mean, for heavy tails it is like a median, and beside a hard edge it is read from that edge.
"""

import math

import numpy as np

from estimators.arrays import Floats
from estimators.smoothers.quantiles.curves import Curves, Penalty, Splines
from estimators.smoothers.quantiles.evidence import Evidence
from estimators.smoothers.quantiles.shape import SHIFT, STRETCH
from estimators.smoothers.regression.reading import SLOPE

ROUNDS = (
    (Penalty.on(2, local=True), Penalty.on(1, coarse=True)),
    (Penalty.on(2, 3, local=True), Penalty.on(1, 2, local=True, coarse=True)),
)
"""For the centre and for the log scale. The first round's also serve for the start."""

LONGEST_STEP = 3.0
"""In a cell's log scale. Rows without noise make steps of any size."""
FEW_ROWS = 12
"""The median of fewer may be an outlier, which a curve that began by following it would keep."""
QUIETEST = 1e-7
"""The least scale, beside the spread of the cells' medians, so that rounding decides nothing."""


def fit_location_scale(splines: Splines, evidence: Evidence) -> tuple[Curves, Curves]:
    """The centre and the log scale. Takes out of the evidence what curvature adds to each cell."""
    medians = np.sort(evidence.own[len(evidence.own) // 2, evidence.weight > 0])
    least = QUIETEST * (medians[len(medians) * 3 // 4] - medians[len(medians) // 4]) + 1e-14
    (location, log_scale), information = _start(splines, evidence, least), evidence.information
    for done, (for_centre, for_scale) in enumerate(ROUNDS):
        if done:
            evidence.lower(_curvature(splines, location))
        centre, scale = location.values[0], np.exp(log_scale.values[0])
        shape = evidence.shape(centre, scale)
        misses = evidence.misses(centre + scale * shape.z, scale / shape.density)
        shift, stretch, _ = shape.measures @ misses
        # The centre goes to the z that a stretch does not move, so their errors are independent.
        centre = centre + shift + scale * (shape.z[0, 0] - shape.moves[STRETCH, 0])
        # A large cell's stretch is a ratio that can be taken at its word.
        stretch, sure = stretch / scale, evidence.trust[len(shape.z) // 2 - 1]
        stretch += sure * (np.log1p(np.maximum(stretch, -0.95)) - stretch)
        stretch = stretch.clip(-LONGEST_STEP, LONGEST_STEP)
        location = splines.fit(centre, shape.worths[SHIFT] * information / scale**2, for_centre)
        precision = shape.worths[STRETCH] * information
        log_scale = splines.fit(np.log(scale) + stretch, precision, for_scale)
        _restrain(log_scale, evidence, least)
    return location, log_scale


def _restrain(log_scale: Curves, evidence: Evidence, least: float) -> None:
    """Where all rows are atoms the scale would run off, so it keeps to its range elsewhere."""
    known, floor = log_scale.values[0, evidence.weight > 0], math.log(least)
    kept = log_scale.values.clip(max(known.min(), floor), min(max(known.max(), floor), 30.0))
    log_scale.reading[SLOPE] *= kept == log_scale.values
    log_scale.values[:] = kept


def _start(splines: Splines, evidence: Evidence, least: float) -> tuple[Curves, Curves]:
    """From each cell's quartiles or, if it has few rows, from the cells around it."""
    middle, information = len(evidence.levels) // 2, evidence.information
    low, median, high = evidence.own[middle - 1 : middle + 2]
    # The shorter half, since the other may reach into a second mode.
    spread = 2 * np.minimum(median - low, high - median)
    median, [held] = median.copy(), evidence.cells.used.nonzero()
    if len(held) > 2 and evidence.rows[held].min() < FEW_ROWS:
        own, rows = median[held], evidence.rows[held]
        # Each end goes on as the line through the next two cells.
        padded = np.concatenate([[2 * own[1] - own[2]] * 2, own, [2 * own[-2] - own[-3]] * 2])
        around = padded[np.arange(len(held))[:, None] + np.arange(5)]
        nearer = np.abs(around[:, 1:4:2] - own[:, None]).min(axis=1)
        spread[held] = np.where(rows >= 3, spread[held], 2.5 * nearer)
        median[held] = np.where(rows >= FEW_ROWS, own, np.sort(around)[:, 2])
    if len(held) < len(median):  # Cells of atoms alone count for next to nothing, but not nothing.
        cells = np.arange(len(median))
        median, spread = (np.interp(cells, held, each[held]) for each in (median, spread))
    spread = np.maximum(spread, 1e-3 * (spread @ information) / information.sum() + least)
    for_centre, for_scale = ROUNDS[0]
    log_scale = splines.fit(np.log(spread), 0.3 * information, for_scale)
    _restrain(log_scale, evidence, least)
    precision = information / np.exp(log_scale.values[0]) ** 2
    return splines.fit(median, precision, for_centre), log_scale


def _curvature(splines: Splines, centre: Curves) -> Floats:
    """A cell knows a curve's mean over its width, which at a bend is not its middle value."""
    design, offsets = splines.design, np.zeros(centre.values.shape[1])
    for axis in range(len(design.x)):
        reach = np.zeros(design.x.shape)
        reach[axis] = np.sqrt(design.scatter[:, axis, axis] / design.weight)
        places = np.concatenate([design.x - reach, design.x + reach], axis=1)
        before, after = splines.at(centre, places)[0].reshape(2, -1)
        offsets += (before + after) / 2 - centre.values[0]
    return offsets
