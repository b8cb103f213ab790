"""The fitted distribution of y at some points: its quantiles, their bands, and its CDF.

At each point it is a mixture: the atoms with their chances, and a continuous *rest*. The rest is
one pooled distribution of z, which each point stretches in its own way: linearly between its
*anchors*, and beyond them as on that whole side. The anchors are sorted, so no two curves cross.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import borrowing, compiled, inner
from estimators.smoothers.quantiles.distributions import between
from estimators.uncertainty import Z_95

NARROWEST = 0.2
"""Of the scale, added to the width of a side, which ties can make 0."""


class Mixture(NamedTuple):
    """What all points share, in the user's units."""

    z: Floats
    """The anchors' places in the pooled distribution."""
    pooled_values: Floats
    pooled_shares: Floats
    least: float
    greatest: float
    """With `least`, the range that the rest was seen to take. It is empty if there is no rest."""
    atoms: Floats
    middle: float
    unit: float
    """With `middle`, what turns the design's units into the user's."""
    rows: float
    """How many independent rows the fit is worth."""
    widening: float
    """What serial correlation multiplies the fitted variances by."""


class Conditional(NamedTuple):
    """What differs between k points, in the design's units."""

    anchors: Floats
    """(anchors, k), not yet sorted."""
    anchor_variances: Floats
    scales: Floats
    log_odds: Floats
    """(n, k): of each atom among the rows that are no lower one. The last kind has what is left."""
    odds_variances: Floats


class _Point(NamedTuple):
    """One point's distribution."""

    anchors: Floats
    """Sorted, and then the scale."""
    chances: Floats
    """Of each atom, and of the rest."""


@compiled
def quantiles_at(mixture: Mixture, found: Conditional, levels: Floats, bands: bool) -> Floats:
    """(3, levels, k): the quantiles and, with `bands`, the ends of their 95% bands.

    Three errors add up in a band: of the pooled distribution, the anchors and the atoms' chances.
    """
    result, point = np.zeros((3, len(levels), len(found.scales))), _blank(mixture)
    for place in range(len(found.scales)):
        estimate, squares = result[0, :, place], result[1:, :, place]
        _take(mixture, found, place, 0.0, 0.0, point)
        for k in range(len(levels)):
            estimate[k] = _quantile(mixture, point, levels[k])
        for error in range((6 if len(found.log_odds) else 4) if bands else 0):
            side = 2.0 * (error % 2) - 1
            if error >= 2:
                _take(mixture, found, place, side * (error < 4), side * (error >= 4), point)
            for k in range(len(levels)):
                level = levels[k]
                if error < 2:
                    level += side * Z_95 * math.sqrt(level * (1 - level) / mixture.rows)
                # With too few rows beyond a level, nothing limits it on that side.
                miss = side * math.inf
                if 0 < level < 1:
                    miss = _quantile(mixture, point, level) - estimate[k]
                squares[int(miss > 0), k] += miss * miss
        for k in range(len(levels)):
            squares[0, k] = estimate[k] - math.sqrt(squares[0, k])
            squares[1, k] = estimate[k] + math.sqrt(squares[1, k])
    return result


@compiled
def cdf_at(mixture: Mixture, found: Conditional, y: Floats, limits: Floats) -> Floats:
    """At each point, the chance of an atom up to its y, or of the rest up to its limit."""
    result, point = np.empty(len(y)), _blank(mixture)
    for place in range(len(y)):
        _take(mixture, found, place, 0.0, 0.0, point)
        share = point.chances[-1] * _rest_below(mixture, point, limits[place])
        for atom in range(len(mixture.atoms)):
            share += point.chances[atom] * (mixture.atoms[atom] <= y[place])
        result[place] = min(share, 1.0)
    return result


@compiled
def standardised(y: Floats, anchors: Floats, scales: Floats, z: Floats) -> Floats:
    """The z of (k, n) values of y, each finite or infinitely large."""
    result, own = y.copy(), np.empty(len(z))
    for place in range(len(y)):
        for k in range(len(z)):
            _insert(own, k, anchors[k, place])
        for k in range(y.shape[1]):
            if y[place, k] < math.inf:
                result[place, k] = _across(y[place, k], own, z, scales[place], 1.0)
    return result


@inner
def _blank(mixture: Mixture) -> _Point:
    return _Point(np.empty(len(mixture.z) + 1), np.zeros(len(mixture.atoms) + 1))


@borrowing
def _take(
    mixture: Mixture,
    found: Conditional,
    place: int,
    by_anchors: float,
    by_odds: float,
    into: _Point,
) -> None:
    """A point's distribution, moved to one side or the other of the errors in its fit."""
    count, left = len(mixture.z), 1.0
    for k in range(count):
        reach = Z_95 * math.sqrt(mixture.widening * found.anchor_variances[k, place])
        _insert(into.anchors, k, found.anchors[k, place] + by_anchors * reach)
    into.anchors[count] = found.scales[place]
    middle = mixture.middle + mixture.unit * found.anchors[count // 2, place]
    for atom in range(len(found.log_odds)):
        log_odds = found.log_odds[atom, place]
        if by_odds:
            # Wilson's interval, which stays short where an atom is never seen.
            error = math.sqrt(mixture.widening * found.odds_variances[atom, place])
            raises = mixture.least <= mixture.greatest and mixture.atoms[atom] > middle
            log_odds += (by_odds if raises else -by_odds) * 2 * math.asinh(Z_95 / 2 * error)
        into.chances[atom] = left / (1 + math.exp(-log_odds))
        left -= into.chances[atom]
    into.chances[len(found.log_odds)] = left


@borrowing
def _insert(ordered: Floats, count: int, value: float) -> None:
    while count and ordered[count - 1] > value:
        ordered[count], count = ordered[count - 1], count - 1
    ordered[count] = value


@borrowing
def _quantile(mixture: Mixture, point: _Point, level: float) -> float:
    atoms, chances, ceiling = mixture.atoms, point.chances, mixture.greatest
    floor, rest = mixture.least, chances[len(atoms)]
    for atom in range(len(atoms)):
        before = rest * _rest_below(mixture, point, atoms[atom])
        if level < before:
            ceiling = min(ceiling, atoms[atom])
            break
        if level <= before + chances[atom] or not (rest or atom + 1 < len(atoms)):
            return atoms[atom]
        level, floor = level - chances[atom], max(floor, atoms[atom])
    z = between(level / rest, mixture.pooled_shares, mixture.pooled_values)
    y = _across(z, mixture.z, point.anchors[:-1], 1.0, point.anchors[-1])
    return max(min(mixture.middle + mixture.unit * y, ceiling), floor)


@borrowing
def _rest_below(mixture: Mixture, point: _Point, y: float) -> float:
    if not mixture.least < y < mixture.greatest:
        return 1.0 * (y >= mixture.greatest)
    y = (y - mixture.middle) / mixture.unit
    z = _across(y, point.anchors[:-1], mixture.z, point.anchors[-1], 1.0)
    if not mixture.pooled_values[0] <= z <= mixture.pooled_values[-1]:
        return 1.0 * (z > mixture.pooled_values[0])
    return between(z, mixture.pooled_values, mixture.pooled_shares)


@borrowing
def _across(value: float, known: Floats, wanted: Floats, unit: float, wanted_unit: float) -> float:
    """Linear between sorted known values. Past an end, as from the middle to that end."""
    if known[0] <= value <= known[-1]:
        return between(value, known, wanted)
    middle, end = len(known) // 2, 0 if value < known[0] else len(known) - 1
    rise = abs(wanted[end] - wanted[middle]) + NARROWEST * wanted_unit
    run = abs(known[end] - known[middle]) + NARROWEST * unit
    return wanted[end] + (value - known[end]) / run * rise
