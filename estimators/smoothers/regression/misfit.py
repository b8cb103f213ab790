"""What a surface misses for want of knots, as at a jump: the cells show it, strip by strip."""

import numpy as np

from estimators.arrays import Floats
from estimators.smoothers.regression.design import Design
from estimators.smoothers.regression.reading import fitted_at
from estimators.smoothers.regression.smoother import Smooth


def misfits_of(design: Design, smooth: Smooth) -> list[Floats]:
    """For each input and strip, the cells' mean squared residual that noise cannot explain."""
    curve, noise = fitted_at(smooth, design.x)
    squares = design.weight * (design.mean[-1] - curve) ** 2
    expected = smooth.pilot.dependence * design.unit * noise
    misfits = []
    for strips, x in zip(design.strips, design.x, strict=True):
        strip = ((strips.x[1:] + strips.x[:-1]) / 2).searchsorted(x)
        weight, excess, variance = (
            np.bincount(strip, values, len(strips.x))
            for values in (design.weight, squares - expected, 2 * expected**2)
        )
        own = np.maximum(excess - 3 * np.sqrt(variance), 0.0) / np.maximum(weight, 1e-300)
        # The strip that holds a jump may be fitted well on average. Its neighbours are not.
        misfits.append(np.convolve(own, np.ones(3))[1:-1] * design.scale[-1] ** 2)
    return misfits


def misfit_at(design: Design, misfits: list[Floats], places: Floats) -> Floats:
    """The squared bias at (inputs, n) places."""
    inputs = zip(design.strips, misfits, places, strict=True)
    return np.maximum(*(np.interp(x, strips.x, misfit) for strips, misfit, x in inputs))
