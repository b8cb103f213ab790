"""The default fit: the spline of `smoother.py`, read directly or through its nodes."""

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import unnamed
from estimators.smoothers.regression import between
from estimators.smoothers.regression.design import Design
from estimators.smoothers.regression.misfit import misfit_at, misfits_of
from estimators.smoothers.regression.reading import SLOPE, SQUARED_BIAS, keep_in_range, read
from estimators.smoothers.regression.smoother import smooth

PENALISED = np.array([2, 3])
"""The derivatives whose penalties are tried, unless `degree` fixes one."""
ORDER = 2.4
"""The MSE is taken to have fallen as n^(-2 ORDER / (2 ORDER + inputs)). A smooth curve's order is
3, but kinks and early counts hold it back."""


def spline_rates(inputs: int) -> tuple[float, ...]:
    """The powers of n by which the variance and the squared bias fall."""
    return (2 * ORDER / (2 * ORDER + inputs),) * 2


class SplineFit:
    """The curve through a design. `degree` is that of the polynomials that go unpenalised."""

    def __init__(self, design: Design, degree: int | None) -> None:
        inputs = len(design.x)
        self.design, self._degree = design, degree
        self.smooth = smooth(design, PENALISED if degree is None else np.array([degree + 1]))
        self.bandwidth, self.rates = self.smooth.bandwidths[0] * design.spans, spline_rates(inputs)
        self.errors: tuple[float, float] | None = None
        self._nodes = self._misfits = None
        if inputs == 1:
            reading = read(design, self.smooth, design.x)
            if len(design.scale) == 1:
                between.heed_cells(reading, design)
            self._nodes = between.nodes_of(design, reading)
            self.errors = between.mean_variance(self._nodes, design.weight, design.extent), 0.0
        elif len(design.scale) == 1:
            self._misfits = misfits_of(design, self.smooth)

    def at(self, points: Floats, slope: bool = False) -> Floats:
        if slope and self._degree == 0:  # It is too rough to have a slope, so degree 1 stands in.
            return SplineFit(self.design, 1).at(points, slope)
        design, places = self.design, self.design.placed(points)
        if self._nodes is None:
            reading = read(design, self.smooth, places)
        else:
            reading = between.interpolate(unnamed(self._nodes), places[0])
        if self._misfits:
            reading[SQUARED_BIAS] = misfit_at(design, self._misfits, places)
        if len(design.scale) == 1:
            units = design.middle[0], design.scale[0]
            keep_in_range(reading, design.mean, design.scatter, design.weight, units)
        if slope:
            reading[SLOPE:] /= design.spans[:, None, None]
        return reading
