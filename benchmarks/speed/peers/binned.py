"""The peers' estimator: a count and a sum of y in each of 32 fixed bins, and a fixed bandwidth.

An observation costs two additions, which is the least that a local linear fit can be kept with.
"""

import numpy as np

LOW, HIGH, BINS = 0.0, 25.0, 32
BANDWIDTH = 1.0
POINTS = np.linspace(2, 22, 100)

_WIDTH = (HIGH - LOW) / BINS
_GAPS = LOW + (np.arange(BINS) + 0.5) * _WIDTH - POINTS[:, None]
_KERNEL = np.exp(-((_GAPS / BANDWIDTH) ** 2) / 2)
_MOMENTS = np.stack([_KERNEL, _KERNEL * _GAPS, _KERNEL * _GAPS**2])
_POINTS = POINTS.tolist()


def empty() -> list[float]:
    return [0] * (2 * BINS)


def add(sums: list[float], x: float, y: float) -> None:
    place = int((x - LOW) / _WIDTH)
    sums[place] += 1
    sums[BINS + place] += y


def snapshot(key: str, sums: list[float]) -> dict[str, object]:
    s0, s1, s2 = _MOMENTS @ sums[:BINS]
    t0, t1 = _MOMENTS[:2] @ sums[BINS:]
    estimate = (s2 * t0 - s1 * t1) / np.maximum(s0 * s2 - s1 * s1, 1e-300)
    return {"key": key, "n": sum(sums[:BINS]), "points": _POINTS, "estimate": estimate.tolist()}
