"""The fit to one reading of the cells, and its quantiles and bands at any points."""

import numpy as np

from estimators.arrays import Floats
from estimators.cells import Cells
from estimators.cells.histograms.grain import PARTS, rounded_to
from estimators.cells.histograms.record import ATOMS, SLOPES, HistogramArrays
from estimators.smoothers.quantiles.anchors import Anchors
from estimators.smoothers.quantiles.chances import chances_from, fit_log_odds
from estimators.smoothers.quantiles.conditional import Conditional, cdf_at, quantiles_at
from estimators.smoothers.quantiles.curves import Splines
from estimators.smoothers.quantiles.dependence import dependence_of
from estimators.smoothers.quantiles.distributions import Distributions, unpacked
from estimators.smoothers.quantiles.evidence import Evidence
from estimators.smoothers.regression.design import design_of
from estimators.smoothers.regression.pilot import TEMPER
from estimators.uncertainty import Z_95

_NOTHING = np.zeros(1)


class QuantileFit:
    """The distribution of y at every x."""

    def __init__(self, cells: Cells, histograms: HistogramArrays, period: Floats) -> None:
        self.design = design = design_of(cells, period)
        records, atoms, (low, high, grain) = histograms
        inputs, self._grain = len(period), float(grain)
        self._extremes = np.array([low, high]) + grain / PARTS * np.array([-0.499, 0.499])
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
        self._splines = splines = Splines(design)
        self._odds = fit_log_odds(splines, weights, priced) if len(weights) > 1 else None
        self._rest = None
        if present[-1]:
            evidence = Evidence(Distributions(*arrays), weights[-1], design.unit, priced)
            self._rest = Anchors(splines, evidence)
        leading = self._rest.centre if self._rest else self._odds
        self.bandwidth = design.spans * (leading.bandwidths if leading else 1.0)

    def quantiles(self, points: Floats, levels: Floats) -> Floats:
        """(points, levels), before they are `rounded`."""
        return quantiles_at(self._at(points)[0], np.tile(levels, (len(points), 1)))

    def rounded(self, y: Floats) -> Floats:
        """To the values that the rows take."""
        return (
            np.where(np.isin(y, self._atoms), y, rounded_to(self._grain, y)) if self._grain else y
        )

    def cdf(self, points: Floats, y: Floats) -> Floats:
        limits, step = y, self._grain / PARTS
        if step:
            limits = rounded_to(self._grain, y.clip(*(self._extremes + step * np.array([-1, 1]))))
            limits += np.where(limits > y + 1e-9 * step, -step, step) / 2
        return cdf_at(self._at(points)[0], y, limits)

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
        return self.rounded(np.array([estimate, estimate - below, estimate + above]))

    def _at(self, points: Floats) -> tuple[Conditional, Floats, Floats, Floats]:
        """The distribution; how far its anchors may be out; its log odds; how far those may be."""
        design, rest, places = self.design, self._rest, self.design.placed(points)
        log_odds = odds_variance = np.empty((0, len(points)))
        if odds := self._odds:
            log_odds, odds_variance = self._splines.at(odds, places)
        chances = chances_from(log_odds, len(self._atoms) + 1)
        if rest:
            (anchors, variance, scales), shape = rest.at(places), (rest.z, *rest.pooled)
        else:
            anchors = variance = np.zeros((1, len(points)))
            scales, shape = np.ones(len(points)), (_NOTHING,) * 3
        middle, unit = design.middle[0], design.scale[0]
        anchors = np.ascontiguousarray(middle + unit * anchors.T)
        found = Conditional(
            np.sort(anchors), unit * scales, *shape, self._extremes, self._atoms, chances
        )
        reach = np.ascontiguousarray(Z_95 * unit * np.sqrt(self._widening * variance).T)
        odds_reach = 2 * np.arcsinh(Z_95 / 2 * np.sqrt(self._widening * odds_variance))  # Wilson's
        # An atom above the rest raises the quantiles where the others lower them.
        sides = np.where(self._atoms[: len(log_odds), None] > anchors.mean(axis=1), -1, 1)
        sides = sides if rest else 1
        return found, reach, log_odds, sides * odds_reach
