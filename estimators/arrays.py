"""The array types of the package, and grids of points."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Booleans = NDArray[np.bool_]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


def mesh(lines: Sequence[Floats]) -> Floats:
    """Every combination of one value from each line, as (m, lines). The last runs fastest."""
    if len(lines) == 1:
        return lines[0][:, None]
    points = np.empty((*map(len, lines), len(lines)))
    for axis, line in enumerate(lines):
        points[..., axis] = line.reshape(-1, *[1] * (len(lines) - 1 - axis))
    return points.reshape(-1, len(lines))
