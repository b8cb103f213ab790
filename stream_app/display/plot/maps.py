"""Curves of two inputs as heat maps. Maps of one quantity share their axes and their colours."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from stream_app.display.plot.panels import Drawing, Panel, column_of, quantity, title
from stream_app.display.text import MEDIAN, fan_of, floats, key_order, level_name, printable
from stream_app.formats.columns import Floats
from stream_app.wire.snapshot import Snapshot

MAX_MAPS = 4


class _Map(NamedTuple):
    snapshot: Snapshot
    values: Floats
    title: str


def map_panels(model: Drawing) -> Iterator[Panel]:
    shown = sorted(model.snapshots[:MAX_MAPS], key=lambda s: key_order(s.key))
    for column in range(len(shown[0].coefficients or [None])):
        maps = [each for snapshot in shown for each in _maps(snapshot, model.keys, column)]
        values = np.concatenate([each.values for each in maps])
        known = values[np.isfinite(values)]
        scale = Normalize(known.min(), known.max()) if len(known) else Normalize()
        drawn: list[Axes] = []
        for each in maps:
            yield partial(_draw_map, each, quantity(each.snapshot, column), scale, drawn)


def _maps(snapshot: Snapshot, keys: int, column: int) -> list[_Map]:
    """Of quantile curves: the lowest level, the median and the highest."""
    heading = title(snapshot, keys)
    if not (fan := fan_of(snapshot)):
        return [_Map(snapshot, column_of(snapshot.estimate, column), heading)]
    levels = sorted({min(fan, key=float), MEDIAN, max(fan, key=float)}, key=float)
    return [_Map(snapshot, fan[level], f"{heading}: {level_name(level)}") for level in levels]


def _draw_map(shown: _Map, meaning: str, scale: Normalize, drawn: list[Axes], axes: Axes) -> None:
    snapshot, points = shown.snapshot, floats(shown.snapshot.points)
    if drawn:
        axes.sharex(drawn[0])
        axes.sharey(drawn[0])
    drawn.append(axes)
    (across, x_place), (up, y_place) = (np.unique(p, return_inverse=True) for p in points.T)
    if len(across) * len(up) == len(points):
        grid = np.full((len(up), len(across)), np.nan)
        grid[y_place, x_place] = shown.values
        colours = axes.pcolormesh(across, up, grid, shading="nearest", norm=scale)
        axes.figure.colorbar(colours, ax=axes, label=meaning)
    else:
        dots = axes.scatter(points[:, 0], points[:, 1], c=shown.values, norm=scale)
        axes.figure.colorbar(dots, ax=axes, label=meaning)
    axes.set(xlabel=printable(snapshot.inputs[0]), ylabel=printable(snapshot.inputs[1]))
    axes.set_title(shown.title)
