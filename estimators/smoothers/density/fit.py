"""A density fitted to cells: a mass for each bin and spike, and how to read it at any point."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats, mesh
from estimators.cells import Cells
from estimators.numerics.compiling import unnamed
from estimators.settings import EstimatorSettings
from estimators.smoothers.density.axis import SLIGHT, BinnedAxis, build_axis
from estimators.smoothers.density.bins import rebin
from estimators.smoothers.density.filters import Ends, Heaping, smooth
from estimators.smoothers.density.margins import tabulate

GRID_POINTS = {1: 101, 2: 32}
GRID_TAIL = 0.0005
"""The default grid leaves out this much mass at each end."""
GRID_MISFIT = 0.02
"""If lines between evenly spaced points would misplace this much, the points follow the bends."""


class DensityFit(NamedTuple):
    axes: list[BinnedAxis]
    mass: Floats
    """(bins + spikes of each input...), adding up to 1."""
    error: Floats
    """The expected squared error of each mass, over that mass."""
    bandwidth: Floats
    rows: float
    """The size of an independent sample that would be as noisy as the bins; endless with none."""
    rate: float
    """The squared error falls as n to minus this."""

    def at(self, points: Floats) -> tuple[Floats, Floats]:
        """The density at (m, inputs) points, and its expected squared error over itself."""
        index, factors = self.axes[0].basis(points[:, 0])
        where: tuple[np.ndarray, ...] = (index,)
        if len(self.axes) == 2:
            index1, factors1 = self.axes[1].basis(points[:, 1])
            where = np.repeat(index, 3, axis=1), np.tile(index1, 3)
            factors = np.repeat(factors, 3, axis=2) * np.tile(factors1, 3)
        ones = np.ones(factors.shape[2])
        return (self.mass[where] * factors[0]) @ ones, (self.error[where] * factors[1]) @ ones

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
        ticks, steps = zip(*lines, strict=True)
        return mesh(ticks), steps[0] if inputs == 1 else np.outer(*steps).reshape(-1)


def fit_density(cells: Cells, settings: EstimatorSettings, bins: int) -> DensityFit:
    """Fit to one or more cells, on `bins` bins for each input."""
    table, margins = tabulate(cells)
    shares = table.reshape(len(table), -1).sum(axis=1)
    supports = zip(
        settings.lower.tolist(), settings.upper.tolist(), settings.period.tolist(), strict=True
    )
    axes = [
        build_axis(strips, *support, bins)
        for strips, support in zip(margins, supports, strict=True)
    ]

    shape = [axis.bins + axis.spikes.shape[1] for axis in axes]
    mass, error, widths = np.zeros(shape), np.zeros(shape), [0.0] * len(axes)
    detail = 1.0
    # Bins and spikes of two inputs make up to four blocks, and each is smoothed on its own.
    for ends in itertools.product(*map(_parts, axes)):
        block, where = table, []
        for number, (axis, end) in enumerate(zip(axes, ends, strict=True)):
            block = _binned(block, 1 + number, axis, end)
            where.append(slice(axis.bins, None) if end == "spikes" else slice(axis.bins))
        if set(ends) == {"spikes"}:
            mass[*where] = block.sum(axis=0)
            error[*where] = np.maximum(1 - mass[*where], 0.0) * margins[0].weight2.sum()
        elif len(axes) == 1 or block.any():
            rows = _rows(axes, ends)
            heaping = [
                Heaping() if end == "spikes" else axis.heaping()
                for axis, end in zip(axes, ends, strict=True)
            ]
            found = smooth(block, ends, shares, rows, heaping)
            # A scale that was fitted is one more degree of freedom, with its share of error.
            bent = sum(axis.bent for axis in axes)
            mass[*where], error[*where] = found.mass, found.error * (1 + bent / found.freedom)
            widths = [old or new for old, new in zip(widths, found.bandwidth, strict=True)]
            detail = max(detail, found.detail)
    bandwidth = [
        _in_units(axis, _marginal(mass, number), widths[number]) for number, axis in enumerate(axes)
    ]
    rows = min((axis.rows for axis in axes if axis.bins), default=math.inf)
    # The error is about the degrees of freedom over n, and they have grown as a power of n.
    rate = 1 - math.log(detail) / math.log(max(rows, detail * detail, 2.0))
    return DensityFit(axes, mass, error, np.array(bandwidth), rows, rate)


def _parts(axis: BinnedAxis) -> list[Ends]:
    parts: list[Ends] = ["circular" if axis.period else "reflected"] if axis.bins else []
    return [*parts, "spikes"] if axis.spikes.size else parts


def _binned(table: Floats, dimension: int, axis: BinnedAxis, ends: Ends) -> Floats:
    """Turn one dimension of the table from strips into bins, or into spikes."""
    if axis.spikes.size:
        shares = axis.spiked if ends == "spikes" else 1 - axis.spiked
        lined_up = shares[shares > 0].reshape(-1, *[1] * (table.ndim - 1 - dimension))
        table = table.compress(shares > 0, dimension) * lined_up
    if ends == "spikes":
        return table
    before, after = table.shape[:dimension], table.shape[dimension + 1 :]
    lines = table.reshape(math.prod(before), -1, math.prod(after))
    return rebin(lines, unnamed(axis.intervals), axis.edges).reshape(*before, axis.bins, *after)


def _rows(axes: list[BinnedAxis], ends: tuple[Ends, ...]) -> float:
    """The size of the whole sample, were all of it as noisy as the noisier input of a block."""
    return min(
        axis.rows / axis.share for axis, end in zip(axes, ends, strict=True) if end != "spikes"
    )


def _marginal(mass: Floats, axis: int) -> Floats:
    return mass if mass.ndim == 1 else mass.sum(axis=1 - axis)


def _in_units(axis: BinnedAxis, mass: Floats, bins: float) -> float:
    """A bandwidth of so many bins at the median, or with no bins the spikes' standard deviation."""
    if not axis.bins:
        return float((axis.spikes[2] - axis.spikes[0]).min() / 24**0.5)
    below = mass[: axis.bins].cumsum()
    middle = below.searchsorted(below[-1] / 2)
    return float(bins * (axis.edges[middle + 1] - axis.edges[middle]))


def _grid_line(axis: BinnedAxis, mass: Floats, count: int) -> tuple[Floats, Floats]:
    """One input's grid points, and the length that each stands for."""
    x, edges, binned = np.empty(0), axis.edges, mass[: axis.bins]
    if axis.bins:
        if axis.period:
            turn = axis.lower - axis.seam
            edges, binned = edges + turn, np.roll(binned, -round(turn / axis.period * axis.bins))
            first, last = 0, axis.bins - 1
        else:
            below = binned.cumsum()
            first, last = below.searchsorted([GRID_TAIL * below[-1], (1 - GRID_TAIL) * below[-1]])
        places = first + np.arange(count) * ((last + 1 - first) / (count - 1))
        if count == GRID_POINTS[1]:
            places = _resolving(places, binned)
        x = np.interp(places, np.arange(axis.bins + 1), edges)
    if axis.spikes.size:
        corners = axis.spikes[:, mass[axis.bins :] >= min(SLIGHT, mass.max())]
        if axis.period:
            corners = axis.lower + (corners - axis.lower) % axis.period
        x = np.unique(np.append(x, corners))
    steps = np.concatenate([[0.0], x[1:] - x[:-1], [0.0]])
    return x + axis.origin, (steps[1:] + steps[:-1]) / 2


def _resolving(places: Floats, mass: Floats) -> Floats:
    """Evenly spaced places among the bins, or as many that resolve a peak those would miss."""
    first, stop = round(float(places[0])), round(float(places[-1]))
    centres, mass = np.arange(first + 0.5, stop), mass[first:stop]
    drawn = np.interp(centres, places, np.interp(places, centres, mass))
    if np.abs(drawn - mass).sum() <= GRID_MISFIT * mass.sum():
        return places
    padded = np.concatenate([mass[:1], mass, mass[-1:]])
    bend = np.sqrt(np.abs(padded[2:] + padded[:-2] - 2 * mass))
    need = np.append(0.0, np.cumsum(bend + bend.mean() / 2))
    return np.interp(np.linspace(0, need[-1], len(places)), need, np.arange(first, stop + 1))
