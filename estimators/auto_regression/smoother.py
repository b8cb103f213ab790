"""From cells to a curve, step by step. See docs/regression.md."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimators.arrays import Floats
from estimators.auto_regression import choice, noise
from estimators.auto_regression.design import Design, Frame, design_of
from estimators.auto_regression.evaluate import evaluate
from estimators.auto_regression.ladder import Ladder, descend
from estimators.auto_regression.pooling import pooled
from estimators.auto_regression.window import widest
from estimators.cells import Cells

WIDEST = 0.6
"""The top rung's bandwidth over the data's range. The fit there is all but one polynomial."""
STRETCH = 2.0
"""The step between the ratios of two inputs' bandwidths that are tried."""
MOST_STRETCHES = 6
ROUGH_CELLS = 16
"""Cells to a span while that ratio is sought. More is slower."""
CELLS_PER_BANDWIDTH = 4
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
    freedom: float
    """The residual degrees of freedom."""

    def at(self, points: Floats) -> Floats:
        """See `evaluate`."""
        return evaluate(*self[:6], points)

    @property
    def bandwidth(self) -> Floats:
        """The typical bandwidth, in the units of each input."""
        bandwidth = self.plan.bandwidth.copy()
        for axis, period in enumerate(self.design.period):
            if period:
                bandwidth[axis] = min(bandwidth[axis], widest(period, self.kernel))
        return bandwidth * self.frame.span


def smoother_for(cells: Cells, period: Floats, kernel: int, degrees: NDArray[np.int64]) -> Smoother:
    """Choose how to smooth one or more cells, with one or two candidate degrees."""
    # 1. Restate the cells. With two inputs, find the ratio of their bandwidths first.
    design, frame = design_of(cells, period)
    top = _top_rung(design, kernel)
    if len(period) == 2:
        rough, rough_frame = design_of(pooled(cells, frame.span / ROUGH_CELLS), period)
        top, pilot = _stretched(rough, kernel, degrees)
        top, widths = top * rough_frame.span, pilot * rough_frame.span / CELLS_PER_BANDWIDTH
        cells = pooled(cells, widths)
        design, frame = design_of(cells, period)
        top /= frame.span

    # 2. Score every candidate. The pilot's residuals give the noise.
    ladder = descend(design, kernel, degrees, top, min(len(design.weight) / 4, 100.0))
    variance, freedom = noise.cell_variance(
        design, ladder.misfit[ladder.pilot], ladder.leverage[ladder.pilot]
    )

    # 3. Serial correlation depends on the bandwidth, and the best bandwidth on it: go round.
    folds = noise.fold_residuals(design, cells.fold_weight, cells.fold_sum)
    rungs, inflation, tune = len(ladder.bandwidth), 1.0, choice.TUNE
    for _ in range(3):
        risk, penalty = choice.overall_risk(design, ladder, variance * inflation, tune)
        best = ladder.bandwidth[risk[-rungs:].argmin()] * (1.0 if degrees[-1] > 1 else 1.7)
        before, inflation = inflation, noise.inflation(design, variance, *folds, 0.6 * best)
        if inflation < 1.2 * before:
            break

    # 4. Choose along the curve.
    plan = choice.choose(design, ladder, variance * inflation, risk, penalty, tune[3] * best, tune)
    return Smoother(design, frame, kernel, degrees, plan, variance, inflation, freedom)


def _top_rung(design: Design, kernel: int) -> Floats:
    return np.array(
        [
            widest(period, kernel) if period else WIDEST * max(min(x.max() - x.min(), 30.0), 1.0)
            for x, period in zip(design.x, design.period, strict=True)
        ]
    )


def _stretched(design: Design, kernel: int, degrees: NDArray[np.int64]) -> tuple[Floats, Floats]:
    """The top rung whose ladder has the best pilot, and that pilot's bandwidths."""
    even = _top_rung(design, kernel)
    even[:] = even.max()

    def ladder_from(top: Floats) -> Ladder:
        return descend(design, kernel, degrees, top, 0.0)

    best = descend(design, kernel, degrees, even, len(design.weight) / 4)
    for axis in range(2):
        stretch = np.where(np.arange(2) == axis, STRETCH, 1.0)
        for _ in range(MOST_STRETCHES):
            ladder = ladder_from(best.bandwidth[0] * stretch)
            if not ladder.score < best.score:
                break
            best = ladder
        if best.bandwidth[0, axis] > even[axis]:
            break
    return best.bandwidth[0], best.bandwidth[best.pilot % len(best.bandwidth)]
