"""The quantile curves at the fixed levels, without the atoms, in the design's standard units.

Each begins as the centre plus the scale times the pooled quantile. It then departs from that by
three steps, each believed only as far as the rows demand:

1. a *skew*, one curve for all levels;
2. a *correction* of its own;
3. a *direct* fit in place of all that, for a level that lives apart, as in a second mode.
"""

from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats, Integers
from estimators.numerics.compiling import compiled, inlined, unnamed
from estimators.smoothers.quantiles.conditional import standardised
from estimators.smoothers.quantiles.curves import Curves, Penalty, Splines, joined
from estimators.smoothers.quantiles.evidence import Evidence
from estimators.smoothers.quantiles.location import fit_location_scale
from estimators.smoothers.quantiles.shape import SHIFT, SKEW, STRETCH

SMOOTH, DIRECT = Penalty.on(2, coarse=True), Penalty.on(2, local=True)
APART = 0.2
"""A direct fit is tried for a level whose correction is typically this share of the scale..."""
FULL_CELL = 20
"""...but with two inputs, only once the cells hold this many rows on average."""

_CENTRE, _LOG_SCALE, _SKEW, _CORRECTIONS = range(4)
"""The order of the curves. The direct fits come last."""
_GAUSS_POINTS = 0.211, 0.789


class Recipe(NamedTuple):
    """How the curves make up the anchors. All but `beliefs` have an entry for each level."""

    z: Floats
    skewing: Floats
    shared: Floats
    """The variance of z's error that is the same all along x."""
    direct: Integers
    """Which curve is the level's direct fit, or 0."""
    beliefs: Floats
    """In each curve."""


class Anchors:
    """The fitted curves, and the distribution of the rows between and beyond them."""

    def __init__(self, splines: Splines, evidence: Evidence) -> None:
        self._splines, information = splines, evidence.information
        location, log_scale = fit_location_scale(splines, evidence)
        centre, scale = location.values[0], np.exp(log_scale.values[0])
        shape, self.bandwidths = evidence.shape(centre, scale), location.bandwidths
        sparsity, claims = scale / shape.density, centre + scale * shape.z

        skews = shape.measures[SKEW:] @ evidence.misses(claims, sparsity) / scale
        skew, skew_belief = _departure(splines, skews, shape.worths[SKEW] * information)
        claims += shape.moves[SKEW, :, None] * (skew_belief * skew.values * scale)
        worth = information / (evidence.levels * (1 - evidence.levels))
        misses = evidence.misses(claims, sparsity) / scale
        corrections, beliefs = _departure(splines, misses, worth * shape.density**2)

        self._curves = joined(location, log_scale, skew, corrections)
        shared = 1 / shape.worths[:SKEW] @ shape.moves[:SKEW] ** 2 / information.sum()
        sizes = beliefs * np.sqrt(corrections.values**2 @ information / information.sum())
        is_full = len(splines.design.x) == 1 or evidence.total >= FULL_CELL * len(centre)
        [apart] = ((sizes > APART) & is_full).nonzero()
        direct = np.zeros(len(beliefs), np.int64)
        beliefs = np.concatenate([(1.0, 1.0), skew_belief, beliefs])
        self._recipe = Recipe(shape.z.ravel(), shape.moves[SKEW], shared, direct, beliefs)
        anchors, variances, _ = self._made_of(self._curves.values, self._curves.variances)
        if len(apart):
            found, more = _direct(splines, evidence, apart, sparsity, anchors, variances)
            direct[apart] = len(beliefs) + np.arange(len(apart))
            self._curves = joined(self._curves, found)
            self._recipe = self._recipe._replace(beliefs=np.concatenate([beliefs, more]))
            anchors, _, _ = self._made_of(self._curves.values, self._curves.variances)

        self.z = self._recipe.z + 1e-9 * np.arange(len(direct))  # Ties must not join two anchors.
        edges = standardised(evidence.cells.edges, anchors, scale, self.z)
        values, shares = evidence.cells.mapped(edges).pooled(evidence.weight)
        # The curves have followed these rows, so the next will lie further out by their leverage.
        errors = shape.worths[SHIFT] * location.variances / scale**2
        errors += shape.worths[STRETCH] * log_scale.variances
        leverage = min(errors[0] @ information / evidence.total, 0.5)
        self.pooled = values + leverage * (values - self.z[len(self.z) // 2]), shares

    def at(self, places: Floats) -> tuple[Floats, Floats, Floats]:
        """The anchors and their variances, both (levels, k) and not yet sorted, and the scale."""
        return self._made_of(*self._splines.at(self._curves, places))

    def _made_of(self, values: Floats, variances: Floats) -> tuple[Floats, Floats, Floats]:
        scale = np.exp(values[_LOG_SCALE].clip(-40, 40))
        anchors, errors = _combined(unnamed(self._recipe), values, variances, scale)
        return anchors, errors, scale


@compiled
def _combined(recipe: Recipe, values: Floats, variances: Floats, scales: Floats) -> tuple:
    pooled, skewing, shared, direct, beliefs = recipe
    anchors, errors = np.empty((len(pooled), len(scales))), np.empty((len(pooled), len(scales)))
    for level in range(len(pooled)):
        own, apart = _CORRECTIONS + level, direct[level]
        for k in range(len(scales)):
            skew, skew_error = _believed(beliefs[_SKEW], values[_SKEW, k], variances[_SKEW, k])
            z, error = _believed(beliefs[own], values[own, k], variances[own, k])
            z += pooled[level] + skewing[level] * skew
            error += z**2 * variances[_LOG_SCALE, k] + skewing[level] ** 2 * skew_error
            anchor = values[_CENTRE, k] + scales[k] * z
            error = variances[_CENTRE, k] + scales[k] ** 2 * error
            # What is the same all along x is put right when the rows are pooled, and counted there.
            error = max(error - scales[k] ** 2 * shared[level], error / 4)
            if apart:
                change = values[apart, k] - anchor, variances[apart, k] - error
                step, more = _believed(beliefs[apart], *change)
                anchor, error = anchor + step, max(error + more, 0.0)
            anchors[level, k], errors[level, k] = anchor, error
    return anchors, errors


@inlined
def _believed(belief: float, change: float, variance: float) -> tuple[float, float]:
    """The mean and the variance of a change that is made with some chance."""
    return belief * change, belief * (variance + (1 - belief) * change**2)


def _belief(gains: Floats) -> Floats:
    """Akaike's weight of each model, against one whose AIC is higher by the gain."""
    return (1 + np.tanh(gains / 4)) / 2


def _departure(splines: Splines, misses: Floats, precision: Floats) -> tuple[Curves, Floats]:
    """Curves through the misses, and how far each is believed rather than none."""
    curves = splines.fit(misses, precision, SMOOTH)
    gains = curves.values * (2 * misses - curves.values) - 2 * curves.variances
    # The constant is free: the pooled quantiles have spent that degree of freedom already.
    return curves, _belief((gains * precision).sum(axis=1) + 2)


def _direct(
    splines: Splines,
    evidence: Evidence,
    apart: Integers,
    sparsity: Floats,
    tied: Floats,
    tied_variances: Floats,
) -> tuple[Curves, Floats]:
    """Curves for the levels `apart` from their own rows, and how far they beat the `tied` ones."""
    levels, pilot, sparsity = evidence.levels, tied.copy(), sparsity[apart]
    worth = evidence.information / (levels * (1 - levels))[apart]
    precision = worth / np.maximum(sparsity, evidence.sparsity(evidence.own, apart)) ** 2
    pilot[apart] = splines.fit(
        evidence.own[apart], precision * evidence.trust[apart], SMOOTH
    ).values

    # The pooled density does not hold for such a level. The spacing of its neighbours does.
    sparsity = evidence.sparsity(np.sort(pilot, axis=0), apart) + 0.03 * sparsity
    pilot, tied = pilot[apart], tied[apart]
    precision = worth / sparsity**2
    direct = splines.fit(pilot + evidence.misses(pilot, sparsity, apart), precision, DIRECT)

    # Twice the pinball loss that is saved, in units of its noise, is a deviance.
    step = direct.values - tied
    near, far = (evidence.shortfall(tied + along * step, apart) for along in _GAUSS_POINTS)
    saved = step * (near + far) / 2 * sparsity * (evidence.weight > 0)
    gains = 2 * precision * (saved + tied_variances[apart] - direct.variances)
    return direct, _belief(gains.sum(axis=1))
