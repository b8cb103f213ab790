"""A picture of each model's curves: lines with bands for one input, heat maps for two."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stream_app.display.text import (
    counted,
    describe_model,
    floats,
    key_label,
    printable,
    prominence,
)
from stream_app.errors import UserError
from stream_app.formats.columns import Floats
from stream_app.wire.snapshot import Snapshot

FORMATS = (".png", ".svg", ".pdf")
MAX_LINES = 10
MAX_LEGEND_INSIDE = 4
MAX_MAPS = 4
MAX_PANELS = 24

_STYLE = {
    "text.parse_math": False,  # a key such as "$x$" is text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "legend.frameon": False,
    "legend.fontsize": 9,
}

Panel = Callable[[Axes], None]


class Drawing(NamedTuple):
    """What there is to draw of one model."""

    snapshots: Sequence[Snapshot]
    keys: int  # how many it has in all
    sample: Floats | None  # some of its observations, to draw behind a regression


def check_plot(path: Path, most_inputs: int) -> None:
    """Fail before the work rather than after it."""
    if path.suffix.lower() not in FORMATS:
        raise UserError(f"--plot {path}: end the name with {', '.join(FORMATS)}.")
    if not path.parent.is_dir():
        raise UserError(f"--plot {path}: there is no folder {path.parent}.")
    if most_inputs > 2:
        raise UserError("--plot draws one or two inputs; use --json for more.")


def save_plot(path: Path, models: Sequence[Drawing]) -> None:
    panels = [panel for model in models for panel in _panels(*model)][:MAX_PANELS]
    across = min(max(len(panels), 1), 2)
    down = max(-(-len(panels) // across), 1)
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(8.5 if across == 1 else 12, 4.4 * down), layout="constrained")
        for place, panel in enumerate(panels, 1):
            panel(figure.add_subplot(down, across, place))
        try:
            figure.savefig(path, dpi=120)
        except OSError as error:
            raise UserError(f"--plot {path}: {error.strerror}.") from None


def _panels(snapshots: Sequence[Snapshot], keys: int, sample: Floats | None) -> Iterator[Panel]:
    largest = sorted((s for s in snapshots if s.points), key=prominence)
    if not largest:
        return
    first = largest[0]
    for column in range(len(first.coefficients or [None])):
        if len(first.inputs) == 1:
            shown = sorted(largest[:MAX_LINES], key=lambda s: s.key)
            yield partial(_draw_lines, shown, keys, column, sample if len(shown) == keys else None)
        else:
            for snapshot in largest[:MAX_MAPS]:
                yield partial(_draw_map, snapshot, keys, column)


def _draw_lines(
    shown: list[Snapshot], keys: int, column: int, sample: Floats | None, axes: Axes
) -> None:
    lines, outlines = [], []
    for snapshot in shown:
        order = np.argsort(floats(snapshot.points))
        x = floats(snapshot.points)[order]
        estimate, lower, upper = (
            _column(series, column)[order]
            for series in (snapshot.estimate, snapshot.lower, snapshot.upper)
        )
        [line] = axes.plot(x, estimate, linewidth=1.6, marker="." if len(x) < 10 else None)
        lines.append(line)
        outlines += [lower, upper]
        axes.fill_between(x, lower, upper, color=line.get_color(), alpha=0.2, linewidth=0)
        if snapshot.drift and snapshot.drift.alarm:
            recent = _column(snapshot.drift.recent, column)[order]
            outlines.append(recent)
            axes.plot(x, recent, "--", color=line.get_color(), linewidth=1.2)
    first = shown[0]
    if sample is not None and first.response and not first.coefficients:
        codes = [v.value for s in shown for v in s.set_aside_values if v.field == first.response]
        sample = sample[~np.isin(sample[:, 1], codes)]  # They would flatten the curves.
        axes.set_xlim(axes.get_xlim())
        axes.scatter(sample[:, 0], sample[:, 1], s=8, c="0.5", alpha=0.35, linewidths=0, zorder=0)
        outlines.append(sample[:, 1])
    _frame(axes, np.concatenate([line.get_ydata() for line in lines]), outlines)
    if keys > 1:
        title = f"largest {len(shown)} of {keys:,}" if keys > len(shown) else None
        labels = [_label(snapshot) for snapshot in shown]
        if keys <= MAX_LEGEND_INSIDE:
            axes.legend(lines, labels, loc="best")
        else:
            axes.legend(lines, labels, title=title, loc="upper left", bbox_to_anchor=(1, 1))
    rows = counted(sum(snapshot.n for snapshot in shown), "observation")
    axes.set(xlabel=printable(first.inputs[0]), ylabel=_quantity(first, column))
    axes.set_title(f"{describe_model(first)}\n{rows}, 95% band{'s' * (keys > 1)}")
    axes.grid(alpha=0.2)


def _frame(axes: Axes, estimates: Floats, outlines: list[Floats]) -> None:
    """Show all of each curve, and of bands and observations as much as will not flatten it."""
    if not np.isfinite(estimates).any():
        return
    low, high = np.nanmin(estimates), np.nanmax(estimates)
    around = np.concatenate([estimates, *outlines])
    around = around[np.isfinite(around)]
    near, far = np.quantile(around, [0.05, 0.95])
    reach = 0.3 * (max(high, far) - min(low, near))
    low = max(around.min(), min(low, near) - reach)
    high = min(around.max(), max(high, far) + reach)
    if high > low:
        axes.set_ylim(low - 0.04 * (high - low), high + 0.04 * (high - low))


def _draw_map(snapshot: Snapshot, keys: int, column: int, axes: Axes) -> None:
    points, values = floats(snapshot.points), _column(snapshot.estimate, column)
    (across, x_place), (up, y_place) = (np.unique(p, return_inverse=True) for p in points.T)
    if len(across) * len(up) == len(points):
        grid = np.full((len(up), len(across)), np.nan)
        grid[y_place, x_place] = values
        colours = axes.pcolormesh(across, up, grid, shading="nearest")
        axes.figure.colorbar(colours, ax=axes, label=_quantity(snapshot, column))
    else:
        dots = axes.scatter(points[:, 0], points[:, 1], c=values)
        axes.figure.colorbar(dots, ax=axes, label=_quantity(snapshot, column))
    which = f"{_label(snapshot)} (of {keys:,} keys), " if keys > 1 else ""
    axes.set(xlabel=printable(snapshot.inputs[0]), ylabel=printable(snapshot.inputs[1]))
    axes.set_title(f"{describe_model(snapshot)}\n{which}{counted(snapshot.n, 'observation')}")


def _column(series: Sequence[object], column: int) -> Floats:
    return floats(series).reshape(len(series), -1)[:, column]


def _label(snapshot: Snapshot) -> str:
    drifted = snapshot.drift and snapshot.drift.alarm
    return key_label(snapshot.key)[:30] + (" (dashed: recent)" if drifted else "")


def _quantity(snapshot: Snapshot, column: int) -> str:
    if not snapshot.coefficients:
        return printable(snapshot.response or "density")
    return f"coefficient of {printable(snapshot.coefficients[column])}" if column else "intercept"
