"""The fit to one reading of the cells, and its quantiles and CDF at any points."""

import numpy as np

from estimators.arrays import Floats
from estimators.cells import Cells
from estimators.cells.histograms.grain import PARTS, rounded_to
from estimators.cells.histograms.record import ATOMS, SLOPES, HistogramArrays
from estimators.cells.store import FADED
from estimators.smoothers.quantiles.anchors import Anchors
from estimators.smoothers.quantiles.chances import fit_log_odds
from estimators.smoothers.quantiles.conditional import Conditional, Mixture, cdf_at, quantiles_at
from estimators.smoothers.quantiles.curves import Splines
from estimators.smoothers.quantiles.dependence import dependence_of
from estimators.smoothers.quantiles.distributions import Distributions, unpacked
from estimators.smoothers.quantiles.evidence import Evidence
from estimators.smoothers.regression.design import design_of
from estimators.smoothers.regression.pilot import TEMPER


class QuantileFit:
    """The distribution of y at every x."""

    def __init__(self, cells: Cells, histograms: HistogramArrays, period: Floats) -> None:
        # 1. Each cell's weight at each atom, and the distribution of the rest at its centroid.
        self.design = design = design_of(cells, period)
        (records, atoms, support), inputs = histograms, len(period)
        (least, greatest, self._grain), middle = support.tolist(), design.middle[0]
        records = records[cells.slot[:, 0], cells.slot[:, 1] if inputs == 2 else 0]
        rises = records[:, SLOPES : SLOPES + inputs] * (cells.mean[:, :inputs] - cells.low)
        *arrays, rest = unpacked(records, rises.sum(axis=1) - middle, design.scale[0])
        weights = np.concatenate([records[:, ATOMS : ATOMS + len(atoms)].T, rest[None]])
        weights *= design.weight / np.maximum(weights.sum(axis=0), 1e-300)
        present = weights.sum(axis=1) > FADED
        atoms, weights = atoms[present[:-1]], weights[present]

        # 2. The curves, which allow for serial correlation as the regression's do.
        dependence = dependence_of(cells, records)
        priced = dependence**TEMPER
        self._splines = splines = Splines(design)
        self._odds = fit_log_odds(splines, weights, priced) if len(weights) > 1 else None
        self._rest = None
        if present[-1]:
            evidence = Evidence(Distributions(*arrays), weights[-1], design.unit, priced)
            self._rest = Anchors(splines, evidence)
        leading = self._rest or self._odds
        self.bandwidth = design.spans * (leading.bandwidths if leading else 1.0)

        # 3. What all points share. A rounded row stands for its whole step.
        step, (z, values, shares) = 0.499 * self._grain / PARTS, np.zeros((3, 1))
        if self._rest:
            z, (values, shares) = self._rest.z, self._rest.pooled
        self._mixture = Mixture(
            z,
            values,
            shares,
            least - step if self._rest else np.inf,
            greatest + step if self._rest else -np.inf,
            atoms,
            middle,
            design.scale[0],
            design.weight.sum() / dependence,
            dependence / priced,
        )

    def quantiles(self, points: Floats, levels: Floats, bands: bool = False) -> Floats:
        """(3, levels, points), as `quantiles_at` gives them, before they are `rounded`."""
        return quantiles_at(self._mixture, self._at(points), levels, bands)

    def rounded(self, y: Floats) -> Floats:
        """To the values that the rows take."""
        if not self._grain:
            return y
        is_atom = (y[..., None] == self._mixture.atoms).any(axis=-1)
        return np.where(is_atom, y, rounded_to(self._grain, y))

    def cdf(self, points: Floats, y: Floats) -> Floats:
        limits, step = y, self._grain / PARTS
        if step:
            limits = rounded_to(self._grain, y.clip(-1e100, 1e100))
            limits += np.where(limits > y + 1e-9 * step, -step, step) / 2
        return cdf_at(self._mixture, self._at(points), y, limits)

    def _at(self, points: Floats) -> Conditional:
        places, zeros = self.design.placed(points), np.zeros((1, len(points)))
        rest = self._rest.at(places) if self._rest else (zeros, zeros, zeros[0] + 1)
        odds = self._splines.at(self._odds, places) if self._odds else (zeros[:0], zeros[:0])
        return Conditional._make(rest + odds)
