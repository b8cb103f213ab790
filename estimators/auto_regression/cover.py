"""Few windows in place of one for each cell: a cell takes the result of a window near it.

Going through the cells in order, the first that has no window gets one, as far ahead as will still
serve it. `owners` holds each cell's window by number, eight cells to an element.
"""

import math

import numpy as np

from estimators.arrays import Floats
from estimators.auto_regression.design import Design
from estimators.auto_regression.window import Window, offset
from estimators.compiling import inlined, inner
from estimators.lanes import (
    LANES,
    LaneArray,
    Lanes,
    Mask,
    as_lanes,
    counting,
    every,
    false_at_end,
    first_true,
    load,
    some,
    total_of,
    where,
)

SHARED = 0.6
"""Cells within this many bandwidths share one polynomial. More is quicker and less exact."""

FREE, ABSENT = -1.0, -2.0
"""In `owners`, a cell with no window yet, and a place past the last cell."""


@inner
def no_owners(count: int) -> LaneArray:
    owners = as_lanes(np.empty((-(-count // LANES), LANES)))
    for block in range(len(owners)):
        owners[block] = where(counting(block * LANES) < count, FREE, ABSENT)
    return owners


@inlined
def next_free(owners: LaneArray, cell: int) -> int:
    """The first cell with no window, given that none before `cell` is. If none, past the last."""
    for block in range(cell // LANES, len(owners)):
        if some(owners[block] == FREE):
            return block * LANES + first_true(owners[block] == FREE)
    return len(owners) * LANES


@inlined
def _near(design: Design, window: Window, block: int, cell: int, limit: float) -> Mask:
    """Which cells of a block are within `limit` bandwidths of `cell`."""
    near = every(True)
    for axis in range(len(design.x)):
        x = design.x[axis]
        distance = offset(load(x, block * LANES) - x[cell], design.period[axis])
        near &= abs(distance) < limit * window.bandwidth[axis]
    return near


@inlined
def centre_for(design: Design, window: Window, owners: LaneArray, first: int) -> int:
    """The furthest free cell that can share with cell `first`."""
    low, centre = design.extent[0, 0], first
    end = design.x[0, first] + SHARED * window.bandwidth[0][0]
    for block in range(first // LANES, len(owners)):
        if low[block * LANES] > end:
            break
        near = _near(design, window, block, first, 0.999 * SHARED) & (owners[block] == FREE)
        near &= load(low, block * LANES) <= end
        centre = (block + 1) * LANES - 1 - false_at_end(near) if some(near) else centre
    return centre


@inlined
def claim(
    design: Design,
    window: Window,
    owners: LaneArray,
    first: int,
    centre: int,
    number: int,
    values: Floats,
) -> tuple[int, float]:
    """Give cell `first`, and the free cells near `centre`, to window `number`.

    Return the block after the last that could hold one, and the sum of their `values`.
    """
    end = design.x[0, centre] + SHARED * window.bandwidth[0][0]
    total = every(0.0)
    for block in range(first // LANES, len(owners)):
        start = block * LANES
        if start > first and design.extent[0, 0, start] > end and not design.period[0]:
            return block, total_of(total)
        near = _near(design, window, block, centre, SHARED) | (counting(start) == first)
        near &= owners[block] == FREE
        owners[block] = where(near, number, owners[block])
        total += where(near, load(values, start), 0.0)
    return len(owners), total_of(total)


@inlined
def cover(
    design: Design, window: Window, owners: LaneArray, first: int, values: Floats
) -> tuple[int, int, Lanes]:
    """Place up to eight windows of one bandwidth, numbered from `first`, the first free cell.

    Return the next free cell, and as `claim` does a block and each window's sum of `values`.
    """
    inputs, count = design.x.shape
    for axis in range(inputs):
        window.point[axis] = every(math.nan)
    free, stop, totals = first, 0, every(0.0)
    for lane in range(LANES):
        centre = centre_for(design, window, owners, free)
        block, total = claim(design, window, owners, free, centre, first + lane, values)
        here = counting(0.0) == lane
        stop, totals = max(stop, block), where(here, total, totals)
        for axis in range(inputs):
            window.point[axis] = where(here, design.x[axis, centre], window.point[axis])
        free = next_free(owners, free)
        if free >= count:
            break
    return free, stop, totals
