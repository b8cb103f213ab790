"""The four kernels, each scaled to unit variance, so that a bandwidth is a standard deviation."""

import math
from typing import NamedTuple

from estimators.numerics.compiling import formula

GAUSSIAN, EPANECHNIKOV, BIWEIGHT, TRIANGULAR = range(4)


class Kernel(NamedTuple):
    """The constants of a kernel in one dimension. Several inputs use the product kernel."""

    code: int
    reach: float
    """K(u) is 0 from |u| = reach on. The Gaussian is cut where it is 2e-22 of its peak."""
    peak: float
    """K(0)."""
    roughness: float
    """R_2(K), the integral of K^2."""


KERNELS = {
    "gaussian": Kernel(GAUSSIAN, 10.0, 1 / math.sqrt(2 * math.pi), 1 / math.sqrt(4 * math.pi)),
    "epanechnikov": Kernel(EPANECHNIKOV, 5**0.5, 3 / 4 / 5**0.5, 3 / 5 / 5**0.5),
    "biweight": Kernel(BIWEIGHT, 7**0.5, 15 / 16 / 7**0.5, 5 / 7 / 7**0.5),
    "triangular": Kernel(TRIANGULAR, 6**0.5, 1 / 6**0.5, 2 / 3 / 6**0.5),
}


@formula
def compact_profile(code: int, u: float) -> float:
    """`profile` for any kernel but the Gaussian, in arithmetic that vectorises."""
    if code == TRIANGULAR:
        return max(0.0, 1.0 - abs(u) * (1 / math.sqrt(6.0)))
    arch = max(0.0, 1.0 - u * u * (1 / 5 if code == EPANECHNIKOV else 1 / 7))
    return arch if code == EPANECHNIKOV else arch * arch


@formula
def profile(code: int, u: float) -> float:
    """K(u) / K(0)."""
    return math.exp(-0.5 * u * u) if code == GAUSSIAN else compact_profile(code, u)
