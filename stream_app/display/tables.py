"""The tables that `watch` and `fit` print."""

from collections.abc import Sequence

import numpy as np
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from stream_app.display import text
from stream_app.display.text import figure, floats
from stream_app.wire.snapshot import Snapshot

VALUES_SHOWN = 9


def plain_table(*left: str, right: Sequence[str] = ()) -> Table:
    table = Table(box=None, header_style="dim", pad_edge=False)
    for title in left:
        table.add_column(Text(title), no_wrap=True, max_width=40)
    for title in right:
        table.add_column(Text(title), justify="right", no_wrap=True)
    return table


def heading(snapshot: Snapshot, keys: int) -> Text:
    about = f"{text.describe_model(snapshot)} ({snapshot.method}), {text.counted(keys, 'key')}"
    return Text.assemble((text.printable(snapshot.model), "bold"), ": ", about)


def curves_table(
    snapshots: Sequence[Snapshot], most_rows: int, width: int, keys: int
) -> RenderableType:
    """A row for each of a model's curves, or for the most prominent if not all `keys` fit."""
    shown = sorted(snapshots, key=text.prominence)[:most_rows]
    table = plain_table("key", "curve", right=("n", "bandwidth", "MSE", "CMSE"))
    key_width = min(max(len(text.key_label(s.key)) for s in shown), 40)
    alarms = []
    for snapshot in sorted(shown, key=lambda s: s.key):
        label, drift = text.key_label(snapshot.key), text.describe_drift(snapshot)
        table.add_row(
            Text(label),
            Text(text.sparkline(snapshot, min(max(width - key_width - 52, 8), 32)), "cyan"),
            f"{snapshot.n:,}",
            ", ".join(map(figure, snapshot.bandwidth)),
            figure(snapshot.mse),
            figure(snapshot.cmse),
            style="red" if drift else None,
        )
        if drift:
            alarms.append(Text(f"{label} has drifted: {drift}", "bold red"))
    hidden = keys - len(shown)
    rest = [Text(f"and {text.counted(hidden, 'more key')}", "dim")] if hidden else []
    return Group(heading(snapshots[0], keys), table, *rest, *alarms)


def curve_detail(snapshot: Snapshot, width: int) -> RenderableType:
    """A chart of a one-input curve, and its quantiles or some of its values."""
    if len(snapshot.inputs) > 1 or not snapshot.points:
        return Group()
    parts: list[RenderableType] = []
    if not snapshot.coefficients:
        lines = text.chart(
            floats(snapshot.points), floats(snapshot.estimate), min(width - 16, 64), 8
        )
        parts += ["", Text("\n".join(lines), "cyan")]
    if snapshot.quantiles:
        table = plain_table("quantile", right=list(snapshot.quantiles))
        values = (figure(value, 4) for value in snapshot.quantiles.values())
        table.add_row(Text(text.printable(snapshot.inputs[0])), *values)
    else:
        table = _values_table(snapshot)
    return Group(*parts, "", table)


def _values_table(snapshot: Snapshot) -> Table:
    names = snapshot.coefficients or [snapshot.response or "density"]
    titles = [title for name in names for title in (text.printable(name), "95% band")]
    table = plain_table(right=[text.printable(snapshot.inputs[0]), *titles])
    size = len(snapshot.points)
    series = floats([snapshot.estimate, snapshot.lower, snapshot.upper]).reshape(3, size, -1)
    for point in np.unique(np.linspace(0, size - 1, VALUES_SHOWN).round().astype(int)):
        cells = [figure(floats(snapshot.points[point]).item(), 4)]
        for estimate, lower, upper in series[:, point].T:
            band = f"{figure(lower, 4)} to {figure(upper, 4)}" if np.isfinite(lower) else "-"
            cells += [figure(estimate, 4), band]
        table.add_row(*cells)
    return table
