"""A snapshot as a table with one row a point, for tools such as Grafana that want columns."""

from collections.abc import Sequence
from typing import Any

from stream_app.web.replies import RowTable
from stream_app.wire.snapshot import Snapshot

Columns = dict[str, Sequence[Any] | None]


def as_rows(snapshot: Snapshot, coefficient: int, ascending: bool) -> RowTable:
    columns = _values(snapshot)
    columns = _coordinates(snapshot, set(columns)) | columns
    places = list(range(len(snapshot.points)))
    if ascending:
        places.sort(key=snapshot.points.__getitem__)

    def cell(values: Sequence[Any] | None, place: int) -> Any:
        value = values[place] if values else None
        return value[coefficient] if isinstance(value, list) else value

    rows = [{name: cell(values, place) for name, values in columns.items()} for place in places]
    return RowTable(rows, snapshot.quantiles)


def _values(snapshot: Snapshot) -> Columns:
    """Every model has the columns that name no level, so that one dashboard serves all."""
    curves = snapshot.quantile_curves or {}
    fan: Columns = {"0.5": snapshot.estimate, **curves} if curves else {}
    columns: Columns = {
        "estimate": snapshot.estimate,
        "lower": snapshot.lower,
        "upper": snapshot.upper,
        "residual_sd": snapshot.residual_sd,
        "recent": snapshot.drift.recent if snapshot.drift else None,
        "fan_lower": fan[min(fan, key=float)] if fan else None,
        "fan_upper": fan[max(fan, key=float)] if fan else None,
    }
    for level, curve in curves.items():
        columns[f"quantile_{level}"] = curve
        columns[f"quantile_lower_{level}"] = (snapshot.quantile_lower or {})[level]
        columns[f"quantile_upper_{level}"] = (snapshot.quantile_upper or {})[level]
    return columns


def _coordinates(snapshot: Snapshot, taken: set[str]) -> Columns:
    """Each input under its own name, and a single one as `x` too."""
    columns: Columns = {}
    for axis, name in enumerate(snapshot.inputs):
        while name in taken or name in columns:
            name = f"input_{name}"
        columns[name] = [p[axis] if isinstance(p, list) else p for p in snapshot.points]
    return {"x": snapshot.points} | columns if len(columns) == 1 else columns
