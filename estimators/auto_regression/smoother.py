"""From cells to a curve, step by step. See docs/regression.md."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimators.arrays import Floats
from estimators.auto_regression import choice, noise
from estimators.auto_regression.design import Design, Frame, design_of
from estimators.auto_regression.evaluate import evaluate
from estimators.auto_regression.grid import grid
from estimators.auto_regression.ladder import Ladder, descend
from estimators.auto_regression.pooling import pooled
from estimators.auto_regression.window import widest
from estimators.cells import Cells
from estimators.compiling import compiled, inlined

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
        inflation = self.inflation * (1 + self.unseen)
        return evaluate(
            design, frame, self.kernel, degrees, self.plan, self.variance, points, inflation
        )

    def grid(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        return grid(self.design, self.frame, lower, upper)

    @property
    def bandwidth(self) -> Floats:
        """The typical bandwidth, in the units of each input."""
        return self.confined(self.plan.bandwidth * self.frame.span)

    def confined(self, bandwidth: Floats) -> Floats:
        """A bandwidth in the units of each input, narrowed to fit any that is circular."""
        if not any(self.design.period.tolist()):
            return bandwidth
        most = [widest(period, self.kernel) or np.inf for period in self.design.period]
        return np.minimum(bandwidth, most * self.frame.span)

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

    # 2. Score every candidate.
    ladder = descend(design, kernel, degrees, top, _depth(design))
    chosen = _settle(design, ladder, degrees, cells.fold_weight, cells.fold_sum)
    return Smoother(design, frame, kernel, degrees, *chosen)


@compiled
def _settle(
    design: Design,
    ladder: Ladder,
    degrees: NDArray[np.int64],
    fold_weight: Floats,
    fold_sum: Floats,
) -> tuple:
    """The `Smoother` from `plan` on."""
    # 3. The pilot's residuals give the noise.
    misfit, leverage = ladder.misfit[ladder.pilot], ladder.leverage[ladder.pilot]
    variance, freedom = noise.cell_variance(design, misfit, leverage)
    folds = noise.folds_of(design, variance, fold_weight, fold_sum)

    # Serial correlation depends on the bandwidth, and the best bandwidth on it: go round.
    inputs, step, inflation = len(design.x), len(degrees), 1.0
    cubic, widths = np.empty(inputs), np.empty(inputs)
    for _ in range(3):
        risk, penalty = choice.overall_risk(design, ladder, variance, inflation)
        rung = _lowest(risk, step - 1, step) // step
        for axis in range(inputs):
            cubic[axis] = ladder.bandwidth[rung, axis] * (1.0 if degrees[-1] > 1 else CUBIC_WIDTH)
            widths[axis] = cubic[axis] / CUBIC_WIDTH
        before = inflation
        inflation = max(before, noise.inflation(design, folds, widths))
        if inflation < 1.2 * before:
            break

    # 4. Choose along the curve.
    for axis in range(inputs):
        widths[axis] = NEIGHBORHOOD * cubic[axis]
    plan = choice.choose(design, ladder, variance, inflation, penalty, widths)
    filled = 1.0
    for axis in range(inputs):
        widths[axis] = max(plan.bandwidth[axis], cubic[axis]) / CUBIC_WIDTH
        filled = min(filled, plan.bandwidth[axis] / (0.8 * WIDEST))
    if inflation > 1:
        inflation = 1 + CAUTION * (max(inflation, noise.inflation(design, folds, widths)) - 1)
    unseen = UNSEEN_ERROR[inputs - 1] * (1 - (filled if inputs == 1 else filled * filled))
    rung, degree = divmod(_lowest(risk, np.intp(0), np.intp(1)), step)
    return plan, variance, inflation, unseen, freedom, (degrees[degree], ladder.bandwidth[rung])


@inlined
def _lowest(values: Floats, start: int, step: int) -> int:
    """Where `values[start::step]` first has its minimum, as an index into `values`."""
    best = start
    for place in range(start, len(values), step):
        best = place if values[place] < values[best] else best
    return best


def _depth(design: Design) -> float:
    return min(DEPTH * len(design.weight), DEEPEST) * len(design.rows)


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
    pilot = best.bandwidth[best.pilot // len(degrees)]
    return best.bandwidth[0] * frame.span, pilot * frame.span
