"""The fitted distribution of y at some points, as a quantile function and as a CDF.

At each point it is a mixture: the atoms with their chances, and a continuous rest. The rest is one
pooled distribution of z, which each point stretches in its own way: linearly between its *anchors*,
and beyond them as on that whole side. Since the anchors are sorted, no two quantile curves can cross.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import borrowing, compiled
from estimators.numerics.search import rank

NARROWEST = 0.2
"""Of the scale, added to the width of a side, which ties can make 0."""


class Conditional(NamedTuple):
    """At k points, in the user's units."""

    anchors: Floats
    """(k, anchors): y at each of `z`, sorted."""
    scales: Floats
    """(k,)."""
    z: Floats
    pooled_values: Floats
    pooled_shares: Floats
    extremes: Floats
    """The least and the greatest value that the rest was seen to take."""
    atoms: Floats
    chances: Floats
    """(k, atoms + 1): of each atom, and of the rest."""


@compiled
def quantiles_at(found: Conditional, levels: Floats) -> Floats:
    """At (k, n) levels."""
    anchors, scales, z, values, shares, (low, high), atoms, chances = found
    result = np.empty(levels.shape)
    for point in range(len(levels)):
        rest = chances[point, len(atoms)]
        for k in range(levels.shape[1]):
            level, ceiling = levels[point, k], math.inf
            for atom in range(len(atoms)):
                before = rest * _rest_below(found, point, atoms[atom])
                if level <= before + chances[point, atom] or not (rest or atom + 1 < len(atoms)):
                    ceiling = atoms[atom]
                    level = level if level < before else math.inf
                    break
                level -= chances[point, atom]
            if level < math.inf:
                own = _between(level / rest, shares, values)
                own = across(own, z, anchors[point], 1.0, scales[point])
                ceiling = min(max(own, low), high, ceiling)
            result[point, k] = ceiling
    return result


@compiled
def cdf_at(found: Conditional, y: Floats, limits: Floats) -> Floats:
    """At each point, the chance of an atom up to its y, or of the rest up to its limit."""
    result = np.empty(len(y))
    for point in range(len(y)):
        share = found.chances[point, len(found.atoms)] * _rest_below(found, point, limits[point])
        for atom in range(len(found.atoms)):
            share += found.chances[point, atom] * (found.atoms[atom] <= y[point])
        result[point] = min(share, 1.0)
    return result


@compiled
def standardised(y: Floats, anchors: Floats, scales: Floats, z: Floats) -> Floats:
    """The z of (k, n) values of y."""
    result = np.empty(y.shape)
    for point in range(len(y)):
        for k in range(y.shape[1]):
            result[point, k] = across(y[point, k], anchors[point], z, scales[point], 1.0)
    return result


@borrowing
def _rest_below(found: Conditional, point: int, y: float) -> float:
    if not found.extremes[0] <= y < found.extremes[1]:
        return 1.0 * (y >= found.extremes[1])
    z = across(y, found.anchors[point], found.z, found.scales[point], 1.0)
    if not found.pooled_values[0] <= z <= found.pooled_values[-1]:
        return 1.0 * (z > found.pooled_values[0])
    return _between(z, found.pooled_values, found.pooled_shares)


@borrowing
def across(value: float, known: Floats, wanted: Floats, unit: float, wanted_unit: float) -> float:
    """Linear between sorted known values. Past an end, as from the middle to that end."""
    middle, end = len(known) // 2, 0 if value < known[0] else len(known) - 1
    rise = abs(wanted[end] - wanted[middle]) + NARROWEST * wanted_unit
    run = abs(known[end] - known[middle]) + NARROWEST * unit
    inside = min(max(value, known[0]), known[-1])
    return _between(value, known, wanted) + (value - inside) / run * rise


@borrowing
def _between(value: float, known: Floats, wanted: Floats) -> float:
    k = rank(known, value, True)
    if not 0 < k < len(known):
        return wanted[max(k - 1, 0)]
    along = (value - known[k - 1]) / (known[k] - known[k - 1])
    return min(wanted[k - 1] + along * (wanted[k] - wanted[k - 1]), wanted[k])
