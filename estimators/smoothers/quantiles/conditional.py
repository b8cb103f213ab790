"""The fitted distribution of y at some points, as a quantile function and as a CDF.

At each point it is a mixture: the atoms with their chances, and a continuous rest. The rest is one
pooled distribution of z, which each point stretches in its own way: linearly between its *anchors*,
and by its scale beyond them. Since the anchors are sorted, no two quantile curves can cross.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import borrowing, compiled
from estimators.numerics.search import rank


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
                own = across(
                    _between(level / rest, shares, values), z, anchors[point], scales[point]
                )
                ceiling = min(max(own, low), high, ceiling)
            result[point, k] = ceiling
    return result


@compiled
def cdf_at(found: Conditional, y: Floats) -> Floats:
    """The chance of a value up to y, one for each point."""
    result = np.empty(len(y))
    for point in range(len(y)):
        share = found.chances[point, len(found.atoms)] * _rest_below(found, point, y[point])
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
            result[point, k] = across(y[point, k], anchors[point], z, 1 / scales[point])
    return result


@borrowing
def _rest_below(found: Conditional, point: int, y: float) -> float:
    if not found.extremes[0] <= y < found.extremes[1]:
        return 1.0 * (y >= found.extremes[1])
    z = across(y, found.anchors[point], found.z, 1 / found.scales[point])
    if not found.pooled_values[0] <= z <= found.pooled_values[-1]:
        return 1.0 * (z > found.pooled_values[0])
    return _between(z, found.pooled_values, found.pooled_shares)


@borrowing
def across(value: float, known: Floats, wanted: Floats, slope: float) -> float:
    """Linear between sorted known values, and with this slope beyond them."""
    return _between(value, known, wanted) + slope * (value - min(max(value, known[0]), known[-1]))


@borrowing
def _between(value: float, known: Floats, wanted: Floats) -> float:
    k = rank(known, value, True)
    if not 0 < k < len(known):
        return wanted[max(k - 1, 0)]
    along = (value - known[k - 1]) / (known[k] - known[k - 1])
    return min(wanted[k - 1] + along * (wanted[k] - wanted[k - 1]), wanted[k])
