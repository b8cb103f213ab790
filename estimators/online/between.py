"""Values between the points that sums are kept at."""

import math
from functools import lru_cache
from itertools import product

import numpy as np

from estimators.arrays import Floats
from estimators.circular import DIRECTIONS, opposite_median
from estimators.intake import wrapped
from estimators.online.layout import layout_of
from estimators.settings import EstimatorSettings


@lru_cache(maxsize=256)
def grid_of(settings: EstimatorSettings) -> tuple[list[Floats], np.ndarray] | None:
    """If the points are a full grid: its axes, and the stored place of each of its nodes.

    A circular axis gains a node at each end, one period from the opposite end.
    """
    coordinates = layout_of(settings).tables.coordinates
    axes, ranks = zip(*(np.unique(c, return_inverse=True) for c in coordinates), strict=True)
    shape = [len(axis) for axis in axes]
    if math.prod(shape) > coordinates.shape[1] or len(shape) > 8:
        return None
    places = np.full(shape, -1)
    places[ranks] = np.arange(coordinates.shape[1])
    if places.min() < 0:
        return None
    closed = list(axes)
    for k in np.flatnonzero(settings.period):
        axis, period = axes[k], settings.period[k]
        closed[k] = np.concatenate([axis[-1:] - period, axis, axis[:1] + period])
        places = np.take(places, np.arange(-1, len(axis) + 1), axis=k, mode="wrap")
    return closed, places


def read_at(settings: EstimatorSettings, points: Floats, stored: list[Floats]) -> list[Floats]:
    """Each stored array at other points: linear on a grid, and NaN beyond it."""
    layout = layout_of(settings)
    if np.array_equal(points, wrapped(settings, layout.points)):
        return [values[layout.unsort] for values in stored]
    grid = grid_of(settings)
    if grid is None:
        found = _look_up(layout.tables.coordinates.T, points)
        return [values[found] for values in stored]
    corners = _corners(*grid, points)
    results = []
    for values in stored:
        total = np.zeros((len(points), *values.shape[1:]))
        for places, shares in corners:
            share = shares.reshape(-1, *[1] * (values.ndim - 1))
            total += np.where(share == 0, 0.0, share * values[places])
        results.append(total)
    return results


def _corners(
    axes: list[Floats], places: np.ndarray, points: Floats
) -> list[tuple[np.ndarray, Floats]]:
    """For each corner of the grid cell around each point: its stored place, and its share."""
    sides = []
    for axis, values in zip(axes, points.T, strict=True):
        position = np.interp(values, axis, np.arange(len(axis)), left=np.nan, right=np.nan)
        low = np.nan_to_num(position).astype(int)
        high = np.minimum(low + 1, len(axis) - 1)
        sides.append([(low, 1 - (position - low)), (high, position - low)])
    return [
        (places[tuple(node for node, _ in corner)], np.prod([share for _, share in corner], axis=0))
        for corner in product(*sides)
    ]


def _look_up(known: Floats, points: Floats) -> list[int]:
    places = {tuple(point): place for place, point in enumerate(known.tolist())}
    try:
        return [places[tuple(point)] for point in points.tolist()]
    except KeyError as error:
        raise ValueError(
            f"the point {list(error.args[0])} is not in at. Sums are kept only at those points, "
            "and can be interpolated only if they form a full grid; add the point to at"
        ) from None


def cumulative(axis: Floats, density: Floats, below: float, above: float) -> Floats:
    """The CDF along an axis, given the shares of the observations that fell off each end."""
    area = np.concatenate([[0.0], np.cumsum(np.diff(axis) * (density[1:] + density[:-1]))])
    share = area / area[-1]
    return np.maximum.accumulate(np.clip(below * (1 - share) + (1 - above) * share, 0.0, 1.0))


def circular_quantiles(axis: Floats, shares: Floats, probabilities: Floats) -> Floats:
    """Quantiles that start opposite the median, from the CDF along one whole turn."""
    lower, period = axis[0], axis[-1] - axis[0]
    places = np.linspace(lower, lower + period, DIRECTIONS + 1)
    weights = np.diff(np.interp(places, axis, shares))
    start = opposite_median((places[1:] + places[:-1]) / 2, weights, lower, period)
    return np.interp((np.interp(start, axis, shares) + probabilities) % 1, shares, axis)
