"""The fit to one reading of the cells, and its quantiles and bands at any points."""

import numpy as np

from estimators.arrays import Floats
from estimators.cells import Cells
from estimators.cells.histograms.record import ATOMS, SLOPES, HistogramArrays
from estimators.smoothers.quantiles.chances import chances_from, fit_log_odds
from estimators.smoothers.quantiles.conditional import Conditional, cdf_at, quantiles_at
from estimators.smoothers.quantiles.continuous import Continuous, P
from estimators.smoothers.quantiles.curves import basis_with, curves_at
from estimators.smoothers.quantiles.dependence import dependence_of
from estimators.smoothers.quantiles.distributions import Distributions, unpacked
from estimators.smoothers.regression.design import design_of
from estimators.smoothers.regression.pilot import TEMPER
from estimators.uncertainty import Z_95

KNOTS = 0.7, 0.3
"""For each strip, with one input and with two. More follows sharper bends, and is slower."""
_NOTHING = np.zeros(1)


class QuantileFit:
    """The distribution of y at every x."""

    def __init__(self, cells: Cells, histograms: HistogramArrays, period: Floats) -> None:
        self.design = design = design_of(cells, period)
        records, atoms, extremes = histograms
        inputs, self._extremes = len(period), extremes.copy()
        records = records[cells.slot[:, 0], cells.slot[:, 1] if inputs == 2 else 0]
        rises = records[:, SLOPES : SLOPES + inputs] * (cells.mean[:, :inputs] - cells.low)
        *arrays, rest = unpacked(records, rises.sum(axis=1) - design.middle[0], design.scale[0])
        weights = np.vstack([records[:, ATOMS : ATOMS + len(atoms)].T, rest])
        weights *= design.weight / np.maximum(weights.sum(axis=0), 1e-300)
        present = weights.any(axis=1)
        self._atoms, weights = atoms[present[:-1]], weights[present]

        dependence = dependence_of(cells, records)
        priced = dependence**TEMPER
        self._widening, self._rows = dependence / priced, design.weight.sum() / dependence
        strips = max(len(each.x) for each in design.strips)
        self._basis = basis = basis_with(
            design, max(P.get("knots", KNOTS[inputs - 1]) * strips, min(strips, 24 / inputs**2))
        )
        self._odds = fit_log_odds(design, basis, weights, priced) if len(weights) > 1 else None
        self._rest = None
        if present[-1]:
            self._rest = Continuous(design, basis, Distributions(*arrays), weights[-1], priced)
        leading = self._rest.location if self._rest else self._odds
        self.bandwidth = design.spans * (leading.bandwidths if leading else 1.0)

    def quantiles(self, points: Floats, levels: Floats) -> Floats:
        """(points, levels)."""
        return quantiles_at(self._at(points)[0], np.tile(levels, (len(points), 1)))

    def cdf(self, points: Floats, y: Floats) -> Floats:
        return cdf_at(self._at(points)[0], y)

    def fan(self, points: Floats, levels: Floats) -> Floats:
        """(3, points, levels): the quantiles, and the lower and upper ends of their 95% bands.

        Three errors add up: of the anchors, of the atoms' chances, and of the pooled distribution.
        """
        found, anchors_reach, log_odds, odds_reach = self._at(points)
        reach = Z_95 * np.sqrt(levels * (1 - levels) / self._rows)
        trios = np.concatenate([levels, levels - reach, levels + reach]).clip(0, 1)
        trios = quantiles_at(found, np.tile(trios, (len(points), 1)))
        estimate, *varied = trios.reshape(len(points), 3, -1).swapaxes(0, 1)
        others, tiled = [], np.tile(levels, (len(points), 1))
        for side in (-1, 1):
            others.append(found._replace(anchors=np.sort(found.anchors + side * anchors_reach)))
            if len(log_odds):
                chances = chances_from(log_odds + side * odds_reach, len(self._atoms) + 1)
                others.append(found._replace(chances=chances))
        misses = np.array([*varied, *(quantiles_at(other, tiled) for other in others)]) - estimate
        below = np.hypot.reduce(np.minimum(misses, 0.0))
        above = np.hypot.reduce(np.maximum(misses, 0.0))
        # With too few rows beyond a level, nothing limits it on that side.
        below[:, levels <= reach], above[:, levels + reach >= 1] = np.inf, np.inf
        return np.array([estimate, estimate - below, estimate + above])

    def _at(self, points: Floats) -> tuple[Conditional, Floats, Floats, Floats]:
        """The distribution; how far its anchors may be out; its log odds; how far those may be."""
        design, rest, places = self.design, self._rest, self.design.placed(points)
        log_odds = odds_variance = np.empty((0, len(points)))
        if odds := self._odds:
            log_odds, odds_variance = curves_at(self._basis, *odds[:2], places)
        chances = chances_from(log_odds, len(self._atoms) + 1)
        if rest:
            (anchors, variance, scales), shape = rest.at(places), (rest.z, *rest.pooled)
        else:
            anchors = variance = np.zeros((1, len(points)))
            scales, shape = np.ones(len(points)), (_NOTHING,) * 3
        middle, unit = design.middle[0], design.scale[0]
        anchors = np.ascontiguousarray(middle + unit * anchors.T)
        found = Conditional(anchors, unit * scales, *shape, self._extremes, self._atoms, chances)
        reach = np.ascontiguousarray(Z_95 * unit * np.sqrt(self._widening * variance).T)
        # An atom above the rest raises the quantiles where the others lower them.
        sides = np.where(self._atoms[: len(log_odds), None] > anchors.mean(axis=1), -1, 1)
        sides = sides if rest else 1
        return found, reach, log_odds, sides * Z_95 * np.sqrt(self._widening * odds_variance)
