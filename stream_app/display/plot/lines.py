"""Curves of one input, over their observations: keys together, and a fan of quantiles for each."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from stream_app.display.plot.panels import Drawing, Limits, Panel, column_of, label, quantity, title
from stream_app.display.text import (
    MEDIAN,
    counted,
    describe_model,
    fan_of,
    floats,
    key_order,
    level_name,
    printable,
)
from stream_app.formats.columns import Floats
from stream_app.wire.snapshot import Snapshot

MAX_LINES = 10
MAX_LEGEND_INSIDE = 4
MAX_FANS = 5
MAX_LEVELS_NAMED = 9
FAN_OPACITY = 0.35  # of all its layers together
_DASHES = ("-", "--", ":", "-.")


def line_panels(model: Drawing) -> Iterator[Panel]:
    first = model.snapshots[0]
    shown = sorted(model.snapshots[:MAX_LINES], key=lambda s: key_order(s.key))
    if model.keys > 1 or not first.quantile_curves:
        for column in range(len(first.coefficients or [None])):
            yield partial(_draw_keys, model, shown, column)
    if first.quantile_curves:
        fanned = {snapshot.key for snapshot in model.snapshots[:MAX_FANS]}
        fans = [(s, f"C{place}") for place, s in enumerate(shown) if s.key in fanned]
        limits = _frame(
            [curve for snapshot, _ in fans for curve in fan_of(snapshot).values()],
            [_observations(model, snapshot)[:, 1] for snapshot, _ in fans],
        )
        for snapshot, colour in fans:
            yield partial(_draw_fan, model, snapshot, colour, limits)


def _draw_keys(model: Drawing, shown: Sequence[Snapshot], column: int, axes: Axes) -> None:
    first, keys, lines, outlines = shown[0], model.keys, [], []
    for place, snapshot in enumerate(shown):
        line, around = _draw_curve(snapshot, column, f"C{place}", axes)
        lines.append(line)
        outlines += around
    axes.set_xlim(axes.get_xlim())
    for line, snapshot in zip(lines, shown, strict=True):
        rows = _observations(model, snapshot)
        _draw_observations(rows, str(line.get_color()) if keys > 1 else "0.5", axes)
        outlines.append(rows[:, 1])
    if keys > 1:
        heading = f"largest {len(shown)} of {keys:,}" if keys > len(shown) else None
        labels = [label(snapshot) for snapshot in shown]
        if keys <= MAX_LEGEND_INSIDE:
            axes.legend(lines, labels, loc="best")
        else:
            axes.legend(lines, labels, title=heading, loc="upper left", bbox_to_anchor=(1, 1))
    count = counted(sum(snapshot.n for snapshot in shown), "observation")
    bands = f"{'medians with ' * bool(first.quantile_curves)}95% band{'s' * (keys > 1)}"
    axes.set_title(f"{describe_model(first)}\n{count}, {bands}")
    _finish(first, column, _frame([floats(line.get_ydata()) for line in lines], outlines), axes)


def _draw_fan(
    model: Drawing, snapshot: Snapshot, colour: str, limits: Limits | None, axes: Axes
) -> None:
    """Each level is shaded up or down to the median, so the fan darkens towards it."""
    order = np.argsort(floats(snapshot.points))
    x, fan = floats(snapshot.points)[order], fan_of(snapshot)
    median, _ = _draw_curve(snapshot, 0, colour, axes)
    median.set(linewidth=2.2, label="median, with its 95% band")
    below = [level for level in reversed(fan) if float(level) < 0.5]
    above = [level for level in fan if float(level) > 0.5]
    layers, lines = max(len(below), len(above), 2), {MEDIAN: median}
    shade = {"color": colour, "alpha": max(FAN_OPACITY / layers, 0.01), "linewidth": 0}
    for depth, level in [*enumerate(below), *enumerate(above)]:
        curve = fan[level][order]
        axes.fill_between(x, fan[MEDIAN][order], curve, **shade)  # type: ignore[arg-type]
        if len(fan) <= MAX_LEVELS_NAMED or level in below[-1:] + above[-1:]:
            dashes = _DASHES[depth % len(_DASHES)]
            [lines[level]] = axes.plot(x, curve, dashes, color=colour, linewidth=0.9)
            lines[level].set_label(level_name(level))
    axes.set_xlim(axes.get_xlim())
    _draw_observations(_observations(model, snapshot), "0.45", axes)
    axes.legend(handles=[lines[level] for level in reversed(fan) if level in lines], loc="best")
    axes.set_title(title(snapshot, model.keys))
    _finish(snapshot, 0, limits, axes)


def _draw_curve(
    snapshot: Snapshot, column: int, colour: str, axes: Axes
) -> tuple[Line2D, list[Floats]]:
    """The estimate's line, and the heights of what was drawn around it."""
    order = np.argsort(floats(snapshot.points))
    x = floats(snapshot.points)[order]
    estimate, lower, upper = (
        column_of(series, column)[order]
        for series in (snapshot.estimate, snapshot.lower, snapshot.upper)
    )
    marker = "." if len(x) < 10 else None
    [line] = axes.plot(x, estimate, color=colour, linewidth=1.6, marker=marker)
    axes.fill_between(x, lower, upper, color=colour, alpha=0.2, linewidth=0)
    if not (snapshot.drift and snapshot.drift.alarm):
        return line, [lower, upper]
    recent = column_of(snapshot.drift.recent, column)[order]
    axes.plot(x, recent, "--", color=colour, linewidth=1.2)
    return line, [lower, upper, recent]


def _observations(model: Drawing, snapshot: Snapshot) -> Floats:
    """Rows of x and y, without the values that were set aside: they would flatten the curves."""
    rows = model.samples.get(snapshot.key)
    if rows is None or not snapshot.response or snapshot.coefficients:
        return np.empty((0, 2))
    codes = [each.value for each in snapshot.set_aside_values if each.field == snapshot.response]
    return rows[~np.isin(rows[:, 1], codes)]


def _draw_observations(rows: Floats, colour: str, axes: Axes) -> None:
    if len(rows):
        axes.scatter(rows[:, 0], rows[:, 1], s=8, color=colour, alpha=0.3, linewidths=0, zorder=0)


def _finish(snapshot: Snapshot, column: int, limits: Limits | None, axes: Axes) -> None:
    axes.set(xlabel=printable(snapshot.inputs[0]), ylabel=quantity(snapshot, column))
    axes.grid(alpha=0.2)
    if limits:
        axes.set_ylim(limits)


def _frame(curves: list[Floats], outlines: list[Floats]) -> Limits | None:
    """Show all of each curve, and of bands and observations as much as will not flatten it."""
    estimates = np.concatenate(curves)
    if not np.isfinite(estimates).any():
        return None
    low, high = np.nanmin(estimates), np.nanmax(estimates)
    around = np.concatenate([estimates, *outlines])
    around = around[np.isfinite(around)]
    near, far = np.quantile(around, [0.05, 0.95])
    reach = 0.3 * (max(high, far) - min(low, near))
    low = max(around.min(), min(low, near) - reach)
    high = min(around.max(), max(high, far) + reach)
    return (low - 0.04 * (high - low), high + 0.04 * (high - low)) if high > low else None
