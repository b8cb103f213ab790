"""From cells to a curve, step by step. See docs/regression.md."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimators.arrays import Floats
from estimators.auto_regression import choice, noise
from estimators.auto_regression.compiled import compiled
from estimators.auto_regression.design import Design, Frame, design_of
from estimators.auto_regression.evaluate import VARIANCE, evaluate
from estimators.auto_regression.grid import grid
from estimators.auto_regression.ladder import descend
from estimators.auto_regression.pooling import pooled
from estimators.auto_regression.support import locate
from estimators.auto_regression.window import widest
from estimators.cells import Cells

WIDEST = 0.5
"""The top rung's bandwidth over the data's range. The fit there is all but one polynomial."""
LONGEST = 30.0
"""The most spans that count as that range, or rungs would be spent on the void before a stray."""
DEPTH = 0.2
DEEPEST = 80.0
"""The ladder goes down at least to this share of a degree of freedom for each cell, or to this many
in all. Deeper finds faster oscillations that wide fits show no sign of, and is slower."""
NEIGHBORHOOD = 1.4
"""The bandwidth within which risks are summed, over the best single bandwidth for a cubic. Wider
is steadier on smooth curves; narrower follows kinks and bumps."""
CUBIC_WIDTH = 27 / 16
"""A cubic's bandwidth over that of a line or a mean with the same variance."""
UNSEEN_ERROR = (0.45, 0.65)
"""For one input and for two, what is added to a narrow fit's variance for the bias that a good
bandwidth leaves and the noise in choosing it. It falls to 0 as the fit nears one polynomial."""
CAUTION = 1.2
"""What serial correlation adds to the bands is taken this many times, since five folds measure it
only roughly. Less gives narrower bands that miss more often."""
ORDER = 2.4
"""The MSE is taken to have fallen as n^(-2 ORDER / (2 ORDER + inputs)). A line's order is 2 and a
cubic's 4, but kinks and early counts hold both back."""

STRETCH = 2.0
"""With two inputs, the step between the ratios of their bandwidths that are tried."""
MOST_STRETCHES = 6
ROUGH_CELLS = 14
"""Cells to a span while that ratio is sought. More is slower."""
CELLS_PER_BANDWIDTH = 3
"""Cells to a bandwidth after that. Fewer is quicker, and blurs curvature within a cell."""


class Smoother(NamedTuple):
    """All that is needed to estimate at any point."""

    design: Design
    frame: Frame
    kernel: int
    degrees: NDArray[np.int64]
    plan: choice.Plan
    variance: Floats
    """(m,): of the noise in each cell."""
    inflation: float
    """What serial correlation multiplies a fit's variance by."""
    unseen: float
    """The share that is added to it for errors that the residuals do not show."""
    freedom: float
    """The residual degrees of freedom."""
    best: tuple[int, Floats]
    """The one degree and bandwidth, in the design's units, that serve the whole curve best."""

    def at(self, points: Floats, slope: bool = False) -> Floats:
        """As `evaluate`. A local constant has no slope, so a line stands in where one is wanted."""
        design, frame = self.design, self.frame
        degrees = np.maximum(self.degrees, 1) if slope else self.degrees
        places = locate(design, frame, points)
        results = evaluate(design, frame, self.kernel, degrees, self.plan, self.variance, *places)
        results[VARIANCE] *= self.inflation * (1 + self.unseen)
        return results

    def grid(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        return grid(self.design, self.frame, lower, upper)

    @property
    def bandwidth(self) -> Floats:
        """The typical bandwidth, in the units of each input."""
        return np.minimum(self.plan.bandwidth, self.widest) * self.frame.span

    @property
    def widest(self) -> list[float]:
        """The most that each input's bandwidth can be, in the design's units."""
        return [widest(period, self.kernel) if period else np.inf for period in self.design.period]

    @property
    def rates(self) -> tuple[float, float]:
        rate = 2 * ORDER / (2 * ORDER + len(self.frame.span))
        return rate, rate


def smoother_for(
    cells: Cells,
    period: Floats,
    kernel: int,
    degrees: NDArray[np.int64],
    finest: Floats | float = np.inf,
) -> Smoother:
    """Choose how to smooth one or more cells, with one or two candidate degrees.

    The design keeps enough detail for the bandwidths `finest` too, should the caller want them.
    """
    # 1. Restate the cells. With two inputs, first find the ratio of their bandwidths.
    design, frame = design_of(cells, period)
    if len(period) == 1:
        top = _top_rung(design.x, design.period, kernel)
    else:
        top, pilot = _stretched(pooled(cells, frame.span / ROUGH_CELLS), period, kernel, degrees)
        cells = pooled(cells, np.minimum(pilot, finest / 2) / CELLS_PER_BANDWIDTH)
        design, frame = design_of(cells, period)
        top /= frame.span

    # 2. Score every candidate. The pilot's residuals give the noise.
    ladder = descend(design, kernel, degrees, top, _depth(design))
    pilot_fit = ladder.misfit[ladder.pilot], ladder.leverage[ladder.pilot]
    variance, freedom = noise.cell_variance(design, *pilot_fit)

    # 3. Serial correlation depends on the bandwidth, and the best bandwidth on it: go round.
    folds = noise.fold_residuals(design, cells.fold_weight, cells.fold_sum)
    rungs, inflation = len(ladder.bandwidth), 1.0
    for _ in range(3):
        risk, penalty = choice.overall_risk(design, ladder, variance * inflation)
        cubic = ladder.bandwidth[risk[-rungs:].argmin()] * (1.0 if degrees[-1] > 1 else CUBIC_WIDTH)
        before = inflation
        inflation = max(before, noise.inflation(design, variance, *folds, cubic / CUBIC_WIDTH))
        if inflation < 1.2 * before:
            break

    # 4. Choose along the curve.
    plan = choice.choose(design, ladder, variance * inflation, penalty, NEIGHBORHOOD * cubic)
    if inflation > 1:
        widths = np.maximum(plan.bandwidth, cubic) / CUBIC_WIDTH
        inflation = max(inflation, noise.inflation(design, variance, *folds, widths))
        inflation = 1 + CAUTION * (inflation - 1)
    degree, rung = divmod(int(risk.argmin()), rungs)
    best = int(degrees[degree]), ladder.bandwidth[rung]
    filled = min(min(plan.bandwidth) / (0.8 * WIDEST), 1.0) ** len(period)
    unseen = UNSEEN_ERROR[len(period) - 1] * (1 - filled)
    return Smoother(
        design, frame, kernel, degrees, plan, variance, inflation, unseen, freedom, best
    )


def _depth(design: Design) -> float:
    return min(DEPTH * len(design.weight), DEEPEST) * design.rows.shape[1]


@compiled
def _top_rung(x: Floats, period: Floats, kernel: int) -> Floats:
    top = np.empty(len(x))
    for axis in range(len(x)):
        lowest = highest = 0.0
        for value in x[axis]:
            lowest, highest = min(lowest, value), max(highest, value)
        extent = min(max(highest - lowest, 1.0), LONGEST)
        top[axis] = widest(period[axis], kernel) if period[axis] else WIDEST * extent
    return top


def _stretched(
    cells: Cells, period: Floats, kernel: int, degrees: NDArray[np.int64]
) -> tuple[Floats, Floats]:
    """The top rung whose ladder has the best pilot, and that pilot's bandwidths, in user units."""
    design, frame = design_of(cells, period)
    even = np.full(2, _top_rung(design.x, design.period, kernel).max())
    best = start = descend(design, kernel, degrees, even, _depth(design))
    for stretch in ([STRETCH, 1.0], [1.0, STRETCH]):
        for _ in range(MOST_STRETCHES):
            ladder = descend(design, kernel, degrees, best.bandwidth[0] * stretch, 0.0)
            if not ladder.score < best.score:
                break
            best = ladder
        if best is not start:
            break
    pilot = best.bandwidth[best.pilot % len(best.bandwidth)]
    return best.bandwidth[0] * frame.span, pilot * frame.span
