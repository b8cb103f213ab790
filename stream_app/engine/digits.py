"""Dropping a snapshot's digits past PRECISION, which mean nothing and are half of its bytes."""

import math
from dataclasses import replace

import numpy as np

import estimators
from stream_app.formats.columns import Floats

PRECISION = 1e-7  # of a curve's range


def rounded(found: estimators.Snapshot, own_points: bool = False) -> estimators.Snapshot:
    """Points that the user gave stay exact."""
    if not len(found.points):
        return found
    digits = _digits(_range(found.estimate))
    series = {name: _round(getattr(found, name), digits) for name in ("estimate", "lower", "upper")}
    found = replace(found, **series)  # type: ignore[arg-type]
    if found.residual_sd is not None:
        found.residual_sd = _round(found.residual_sd, digits[:1])
    # All levels keep the same digits, so that rounding cannot make two curves cross.
    for name in ("quantile_curves", "quantile_lower", "quantile_upper"):
        if curves := getattr(found, name):
            setattr(found, name, {level: _round(curves[level], digits) for level in curves})
    if found.drift:
        found.drift = replace(found.drift, recent=_round(found.drift.recent, digits))
    if not own_points:
        points = _round(found.points, _digits(_range(found.points)))
        # A grid that follows a long tail may be finer than that in its body.
        if points.ndim > 1 or (points[1:] > points[:-1]).all():
            found.points = points
    return found


def _range(values: Floats) -> list[float]:
    """Of each column, where there is data."""
    columns = values.reshape(len(values), -1)
    ranges: list[float] = (np.fmax.reduce(columns) - np.fmin.reduce(columns)).tolist()
    return ranges


def _digits(ranges: list[float]) -> list[int | None]:
    """The decimal places to keep. None keeps all, where there is no range to go by."""
    return [
        -math.floor(math.log10(each * PRECISION)) if 1e-100 < each < 1e100 else None
        for each in ranges
    ]


def _round(values: Floats, digits: list[int | None]) -> Floats:
    if values.ndim > 1:
        return np.column_stack([_round(values[:, at], [each]) for at, each in enumerate(digits)])
    return values if digits[0] is None else values.round(digits[0])
