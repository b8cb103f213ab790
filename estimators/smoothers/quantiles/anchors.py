"""The quantile curves at the fixed levels, without the atoms, in the design's standard units.

Each begins as the centre plus the scale times the pooled quantile. It then departs from that by
three steps, each believed only as far as the rows demand:

1. a *skew*, one curve for all levels;
2. a *correction* of its own;
3. a *direct* fit in place of all that, for a level that lives apart, as in a second mode.
"""

from statistics import NormalDist

import numpy as np

from estimators.arrays import Floats
from estimators.smoothers.quantiles.conditional import standardised
from estimators.smoothers.quantiles.curves import Curves, Penalty, Splines, belief, joined
from estimators.smoothers.quantiles.distributions import pool, shares_at
from estimators.smoothers.quantiles.evidence import LEVELS, Evidence, Shape
from estimators.smoothers.quantiles.location import fit_location_scale, scale_from

SKEW, CORRECTION = Penalty.on(2), Penalty.on(2)
PILOT, DIRECT = Penalty.on(2), Penalty.on(2, local=True)
APART = 0.9
"""A direct fit is tried for a level whose correction is believed this far."""

_NORMAL_SCORES = np.array([NormalDist().inv_cdf(level) for level in LEVELS])
_GAUSS_POINTS = 0.211, 0.789


class Anchors:
    def __init__(self, splines: Splines, evidence: Evidence) -> None:
        self._splines = splines
        self.centre, log_scale = fit_location_scale(splines, evidence)
        centre, scale = self.centre.values[0], scale_from(log_scale.values[0])
        self._shape = shape = evidence.shape(centre, scale)
        density, information = shape.density / scale, evidence.information

        def misses(z: Floats) -> Floats:
            return evidence.misses(centre + scale * z, density) / scale

        self._skewing, measure, self._shared = _skew_direction(evidence, shape)
        skew, self._skew_belief = _departure(
            splines, measure @ misses(shape.z), information[None], SKEW
        )
        z = shape.z + self._skewing * (self._skew_belief * skew.values)
        precision = information * (shape.density**2 / evidence.binomial)
        corrections, self._beliefs = _departure(splines, misses(z), precision, CORRECTION)

        self._curves = joined(self.centre, log_scale, skew, corrections)
        self._apart = self._beliefs[:0, 0].astype(np.intp)
        self._direct_beliefs = self._beliefs[:0]
        if len(apart := (self._beliefs[:, 0] > APART).nonzero()[0]):
            tied = self._combine(self._curves.values, self._curves.variances)
            direct, self._direct_beliefs = _direct(splines, evidence, apart, density, *tied[:2])
            self._curves, self._apart = joined(self._curves, direct), apart

        self.z = shape.z[:, 0] + 1e-9 * np.arange(len(shape.z))
        anchors = np.sort(self._combine(self._curves.values, self._curves.variances)[0].T)
        edges = standardised(evidence.cells.edges, np.ascontiguousarray(anchors), scale, self.z)
        self.pooled = pool(evidence.cells.mapped(edges), evidence.weight)

    def at(self, places: Floats) -> tuple[Floats, Floats, Floats]:
        """The anchors and their variances, both (levels, k) and not yet sorted, and the scale."""
        return self._combine(*self._splines.at(self._curves, places))

    def _combine(self, values: Floats, variances: Floats) -> tuple[Floats, Floats, Floats]:
        own = slice(3, 3 + len(self._beliefs))
        skew, skew_variance = _believed(self._skew_belief, values[2], variances[2])
        correction, variance = _believed(self._beliefs, values[own], variances[own])
        scale, z = scale_from(values[1]), self._shape.z + self._skewing * skew + correction
        variance += z**2 * variances[1] + self._skewing**2 * skew_variance
        variance = scale**2 * variance + variances[0]
        # What is the same all along x is put right when the rows are pooled, and counted there.
        variance = np.maximum(variance - scale**2 * self._shared, variance / 4)
        anchors = values[0] + scale * z
        if len(apart := self._apart):
            change = values[own.stop :] - anchors[apart], variances[own.stop :] - variance[apart]
            change = _believed(self._direct_beliefs, *change)
            anchors[apart] += change[0]
            variance[apart] += change[1]
        return anchors, variance, scale


def _believed(weight: Floats, change: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """The mean and the variance of a change that is made with some chance."""
    return weight * change, weight * (variance + (1 - weight) * change**2)


def _departure(
    splines: Splines, misses: Floats, precision: Floats, penalty: Penalty
) -> tuple[Curves, Floats]:
    """Curves through the misses, and (n, 1) how far each is believed rather than none."""
    curves = splines.fit(misses, precision, penalty)
    gains = curves.values * (2 * misses - curves.values) - 2 * curves.variances
    # By AIC, but for the constant: the pooled quantiles have spent that freedom already.
    return curves, belief((gains * precision).sum(axis=1, keepdims=True) + 2)


def _skew_direction(evidence: Evidence, shape: Shape) -> tuple[Floats, Floats, Floats]:
    """How skew moves each level, as in Cornish and Fisher's series, less what a centre and a scale
    can do. Also the weights that measure it, and the variance of the fit of those two constants."""
    score = _NORMAL_SCORES[LEVELS.searchsorted(evidence.levels)]
    moves = np.hstack(
        [np.ones_like(score), shape.z, score**2 * np.exp(-(score**2) / 2) / shape.density]
    )
    precision = evidence.precision(shape)
    gram = moves.T @ precision @ moves
    # With few levels nothing is left for a skew, and the ridge then makes it 0.
    gram.flat[::4] = gram.diagonal() * np.array([1, 1 + 1e-6, 1.001]) + 1e-9
    moves = np.linalg.solve(np.linalg.cholesky(gram), moves.T)
    shared = (moves[0] ** 2 + moves[1] ** 2) / evidence.information.sum()
    return moves[2:].T, moves[2:] @ precision, shared[:, None]


def _direct(
    splines: Splines,
    evidence: Evidence,
    apart: np.ndarray,
    density: Floats,
    tied: Floats,
    variance: Floats,
) -> tuple[Curves, Floats]:
    """Curves for the levels `apart` from their own rows, and how far they beat the `tied` ones."""
    worth, levels = evidence.information / evidence.binomial[apart], evidence.levels[:, 0]
    pilot = tied.copy()
    precision = worth * density[apart] ** 2 * evidence.trust[apart]
    pilot[apart] = splines.fit(evidence.own[apart], precision, PILOT).values
    # The pooled density does not hold for such a level. The spacing of its neighbours does.
    below, above, ordered = (
        np.maximum(apart - 1, 0),
        np.minimum(apart + 1, len(levels) - 1),
        np.sort(pilot, axis=0),
    )
    spacing = (ordered[above] - ordered[below]) / (levels[above] - levels[below])[:, None]
    density = 1 / (spacing + 0.03 / density[apart])
    precision, pilot, tied = worth * density**2, pilot[apart], tied[apart]
    direct = splines.fit(pilot + evidence.misses(pilot, density, apart), precision, DIRECT)
    # Twice the pinball loss that is saved, in units of its noise, is a deviance.
    step = direct.values - tied
    shares = sum(shares_at(evidence.cells, tied + along * step) for along in _GAUSS_POINTS) / 2
    saved = step * (evidence.levels[apart] - shares) / density * (evidence.weight > 0)
    gains = 2 * precision * (saved + variance[apart] - direct.variances)
    return direct, belief(gains.sum(axis=1, keepdims=True))
