"""The tables that `watch` and `fit` print."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from stream_app.display import text
from stream_app.display.text import figure, floats
from stream_app.formats.columns import Floats, Integers
from stream_app.wire.snapshot import Snapshot

VALUES_SHOWN = 9
MAX_KEY_WIDTH = 40
MAX_KEYS_AT_THREE_POINTS = 10


def plain_table(*left: str, right: Sequence[str] = ()) -> Table:
    table = Table(box=None, header_style="dim", pad_edge=False)
    for title in left:
        table.add_column(Text(title), no_wrap=True, max_width=MAX_KEY_WIDTH)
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
    key_width = min(max(len(text.key_label(s.key)) for s in shown), MAX_KEY_WIDTH)
    alarms = []
    for snapshot in sorted(shown, key=lambda s: text.key_order(s.key)):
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
        return Group(*quantile_tables([snapshot], width))
    parts: list[RenderableType] = []
    if not snapshot.coefficients:
        fan = list(text.fan_of(snapshot).values())
        points, estimate = floats(snapshot.points), floats(snapshot.estimate)
        lines = text.chart(points, estimate, min(width - 16, 64), 8, dotted=fan[:1] + fan[-1:])
        parts += ["", Text("\n".join(lines), "cyan")]
    return Group(*parts, *(quantile_tables([snapshot], width) or ["", _values_table(snapshot)]))


def quantile_tables(snapshots: Sequence[Snapshot], width: int) -> list[RenderableType]:
    """A column for each level, and a row for each key's density or for some of its points.

    Levels that do not fit the width go on in further tables. Without quantiles there are none.
    """
    shown = sorted(snapshots, key=lambda s: text.key_order(s.key))
    targets = _targets([snapshot for snapshot in shown if snapshot.quantile_curves])
    rows = [row for snapshot in shown for row in _quantile_rows(snapshot, len(shown), targets)]
    if not rows:
        return []
    places = {name: [row.place[name] for row in rows] for name in rows[0].place}
    levels = sorted({level for row in rows for level in row.values}, key=float)
    columns = {text.level_name(p): [row.values.get(p, "-") for row in rows] for p in levels}
    parts: list[RenderableType] = []
    for titles in _fitting(columns, width - sum(map(_width, places.items()))):
        table = plain_table(*places, right=titles)
        for cells in zip(*places.values(), *(columns[title] for title in titles), strict=True):
            table.add_row(*map(Text, cells))
        parts += ["", table]
    return parts


class _QuantileRow(NamedTuple):
    place: dict[str, str]  # by the column's title
    values: dict[str, str]  # by level


def _quantile_rows(snapshot: Snapshot, keys: int, targets: Floats) -> Iterator[_QuantileRow]:
    # The space keeps the title apart from that of an input which is named "key".
    key = {"key ": text.key_label(snapshot.key)[:MAX_KEY_WIDTH]} if keys > 1 else {}
    inputs = [text.printable(name) for name in snapshot.inputs]
    if quantiles := snapshot.quantiles:
        values = text.figures(floats([*quantiles.values()]), 4, beside=floats(snapshot.points))
        yield _QuantileRow(
            key or {"quantile": inputs[0]}, dict(zip(quantiles, values, strict=True))
        )
    elif (fan := text.fan_of(snapshot)) and snapshot.points:
        points, curves = floats(snapshot.points).reshape(-1, len(inputs)), floats([*fan.values()])
        for point in _nearest(snapshot, targets):
            place = {
                name: text.figures([points[point, axis]], 4, beside=points[:, axis])[0]
                for axis, name in enumerate(inputs)
            }
            values = text.figures(curves[:, point], 4, beside=curves)
            yield _QuantileRow(key | place, dict(zip(fan, values, strict=True)))


def _known_points(snapshot: Snapshot) -> tuple[Floats, Integers]:
    """The (m, inputs) points that have an estimate, and their places among all."""
    [places] = np.isfinite(floats(snapshot.estimate)).nonzero()
    return floats(snapshot.points).reshape(-1, len(snapshot.inputs))[places], places


def _targets(fans: Sequence[Snapshot]) -> Floats:
    """Points spread along every input, near which all keys are shown. More keys get fewer."""
    points = np.concatenate([_known_points(snapshot)[0] for snapshot in fans] or [np.empty(0)])
    if len(fans) == 1:
        shares = np.linspace(0, 1, VALUES_SHOWN)
    else:
        shares = np.array([0.25, 0.5, 0.75] if len(fans) <= MAX_KEYS_AT_THREE_POINTS else [0.5])
    return np.quantile(points, shares, axis=0) if len(points) else points


def _nearest(snapshot: Snapshot, targets: Floats) -> list[int]:
    """The places of its own points that are nearest to the targets, each once."""
    points, places = _known_points(snapshot)
    if not len(places):
        return []
    spans = np.ptp(points, axis=0)
    distances = np.square((points - targets[:, None]) / np.where(spans, spans, 1)).sum(axis=2)
    return list(dict.fromkeys(places[distances.argmin(axis=1)].tolist()))


def _width(column: tuple[str, list[str]]) -> int:
    title, cells = column
    return max(map(cell_len, [title, *cells])) + 2


def _fitting(columns: dict[str, list[str]], room: int) -> Iterator[list[str]]:
    """The titles, in runs whose columns fit the room."""
    titles: list[str] = []
    used = -2  # the last column has no gap after it
    for column in columns.items():
        if titles and used + _width(column) > room:
            yield titles
            titles, used = [], -2
        titles.append(column[0])
        used += _width(column)
    yield titles


def _values_table(snapshot: Snapshot) -> Table:
    names = snapshot.coefficients or [snapshot.response or "density"]
    titles = [title for name in names for title in (text.printable(name), "95% band")]
    table = plain_table(right=[text.printable(snapshot.inputs[0]), *titles])
    size, points = len(snapshot.points), floats(snapshot.points)
    series = floats([snapshot.estimate, snapshot.lower, snapshot.upper]).reshape(3, size, -1)
    for point in np.unique(np.linspace(0, size - 1, VALUES_SHOWN).round().astype(int)):
        cells = text.figures([points[point]], 4, beside=points)
        for column, values in enumerate(series[:, point].T):
            estimate, lower, upper = text.figures(values, 4, beside=series[0, :, column])
            cells += [estimate, f"{lower} to {upper}" if np.isfinite(values[1]) else "-"]
        table.add_row(*cells)
    return table
