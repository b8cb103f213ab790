"""A density fitted to cells: a mass for each bin and spike, and how to read it at any point."""

import itertools
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.auto_density.axis import Axis, Strips, build_axis
from estimators.auto_density.bins import rebin
from estimators.auto_density.filters import Ends, smooth
from estimators.cells import FOLDS, Cells
from estimators.settings import Settings

GRID_POINTS = {1: 101, 2: 32}
GRID_TAIL = 0.0005
"""The default grid leaves out this much mass at each end."""
GRID_SPIKE = 0.01
"""It takes in the spikes that have at least this much."""


class Fit(NamedTuple):
    axes: list[Axis]
    mass: Floats
    """(bins + spikes of each input...), adding up to 1."""
    error: Floats
    """The expected squared error of each mass, over that mass."""
    bandwidth: Floats

    def at(self, points: Floats) -> tuple[Floats, Floats]:
        """The density at (m, inputs) points, and its expected squared error over itself."""
        index, density = self.axes[0].basis(points[:, 0])
        where: tuple[np.ndarray, ...] = (index,)
        if len(self.axes) == 2:
            index1, density1 = self.axes[1].basis(points[:, 1])
            where = np.repeat(index, 3, axis=1), np.tile(index1, 3)
            density = np.repeat(density, 3, axis=1) * np.tile(density1, 3)
        ones = np.ones(density.shape[1])
        return (self.mass[where] * density) @ ones, (self.error[where] * density) @ ones

    def integrated_error(self) -> float:
        """The expected integral of the squared error."""
        errors = self.mass * self.error
        for axis in self.axes:
            widths = axis.widths()
            errors = (1 / np.where(widths > 0, widths, np.inf)) @ errors
        return float(errors)

    def grid(self) -> tuple[Floats, Floats]:
        """Points that follow the data, (m, inputs), and the volume that each stands for."""
        inputs = len(self.axes)
        lines = [
            _grid_line(axis, _marginal(self.mass, number), GRID_POINTS[inputs])
            for number, axis in enumerate(self.axes)
        ]
        if inputs == 1:
            return lines[0][0][:, None], lines[0][1]
        (x0, steps0), (x1, steps1) = lines
        points = np.column_stack([np.repeat(x0, len(x1)), np.tile(x1, len(x0))])
        return points, np.outer(steps0, steps1).reshape(-1)


def fit_density(cells: Cells, settings: Settings, bins: int) -> Fit:
    """Fit to one or more cells, on `bins` bins for each input."""
    total = cells.weight.sum()
    rows = max(total * (total / cells.weight2.sum()), 1.0)
    table, strips = _tabulate(cells, total, rows)
    axes = [
        build_axis(*arguments, bins)
        for arguments in zip(
            strips,
            settings.lower.tolist(),
            settings.upper.tolist(),
            settings.period.tolist(),
            strict=True,
        )
    ]
    shares = np.ones(len(cells.weight)) @ cells.fold_weight / total

    shape = [axis.bins + axis.spikes.shape[1] for axis in axes]
    mass, error, widths = np.zeros(shape), np.zeros(shape), np.zeros(len(axes))
    # Bins and spikes of two inputs make up to four blocks, and each is smoothed on its own.
    for ends in itertools.product(*map(_parts, axes)):
        block, where = table, []
        for number, (axis, end) in enumerate(zip(axes, ends, strict=True)):
            block = _binned(block.swapaxes(0, number), axis, end).swapaxes(0, number)
            where.append(slice(axis.bins, None) if end == "spikes" else slice(axis.bins))
        if block.any():
            mass[*where], error[*where], bandwidth = smooth(block, ends, shares, rows)
            widths = np.where(widths > 0, widths, bandwidth)
    bandwidth = [
        _in_units(axis, _marginal(mass, number), widths[number]) for number, axis in enumerate(axes)
    ]
    return Fit(axes, mass, error, np.array(bandwidth))


def _tabulate(cells: Cells, total: float, rows: float) -> tuple[Floats, list[Strips]]:
    """Each cell's share in each fold, (strips of each input..., folds), and each input's strips."""
    if cells.low.shape[1] == 1:
        strips = Strips(cells.low[:, 0], cells.high[:, 0], cells.weight / total, rows)
        return cells.fold_weight / total, [strips]
    margins, slots = [], []
    for axis in range(2):
        _, first, slot = np.unique(cells.slot[:, axis], return_index=True, return_inverse=True)
        weight = np.bincount(slot, cells.weight / total)
        margins.append(Strips(cells.low[first, axis], cells.high[first, axis], weight, rows))
        slots.append(slot)
    table = np.zeros((len(margins[0].low), len(margins[1].low), FOLDS))
    table[*slots] = cells.fold_weight / total
    return table, margins


def _parts(axis: Axis) -> list[Ends]:
    parts: list[Ends] = ["circular" if axis.period else "reflected"] if axis.bins else []
    return [*parts, "spikes"] if axis.spikes.size else parts


def _binned(table: Floats, axis: Axis, ends: Ends) -> Floats:
    """Turn the first dimension of the table from strips into bins, or into spikes."""
    if ends == "spikes":
        return table[~axis.smooth]
    flat = table.compress(axis.smooth, axis=0).reshape(len(axis.weight), -1)
    binned = rebin(np.ascontiguousarray(flat), axis.starts, axis.stops, axis.weight, axis.edges)
    return binned.reshape(axis.bins, *table.shape[1:])


def _marginal(mass: Floats, axis: int) -> Floats:
    return mass if mass.ndim == 1 else mass.sum(axis=1 - axis)


def _in_units(axis: Axis, mass: Floats, bins: float) -> float:
    """A bandwidth of so many bins at the median, or with no bins the spikes' standard deviation."""
    if not axis.bins:
        return float((axis.spikes[2] - axis.spikes[0]).min() / 24**0.5)
    below = mass[: axis.bins].cumsum()
    middle = below.searchsorted(below[-1] / 2)
    return float(bins * (axis.edges[middle + 1] - axis.edges[middle]))


def _grid_line(axis: Axis, mass: Floats, count: int) -> tuple[Floats, Floats]:
    """One input's grid points, and the length that each stands for."""
    x = np.empty(0)
    if axis.bins:
        below = mass[: axis.bins].cumsum()
        first, last = below.searchsorted([GRID_TAIL * below[-1], (1 - GRID_TAIL) * below[-1]])
        if axis.period:
            first, last = 0, axis.bins - 1
        places = first + np.arange(count) * ((last + 1 - first) / (count - 1))
        x = np.interp(places, np.arange(axis.bins + 1), axis.edges)
    if axis.spikes.size:
        shown = mass[axis.bins :] >= min(GRID_SPIKE, mass.max())
        x = np.unique(np.append(x, axis.spikes[:, shown]))
    steps = np.concatenate([[0.0], x[1:] - x[:-1], [0.0]])
    return x + axis.origin, (steps[1:] + steps[:-1]) / 2
