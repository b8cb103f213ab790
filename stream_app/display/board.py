"""The live view of `watch`: every curve's latest snapshot, fitted to the terminal."""

from collections import defaultdict
from collections.abc import Mapping

from rich.console import Group, RenderableType
from rich.table import Table

from stream_app.display import text
from stream_app.display.tables import curve_detail, curves_table, quantile_tables
from stream_app.wire.snapshot import Snapshot

_LINES_PER_MODEL = 5  # heading, column titles, "and more", an alarm and a gap


class Board:
    def __init__(self) -> None:
        self.models: dict[str, dict[str, Snapshot]] = defaultdict(dict)

    def apply(self, changes: Mapping[tuple[str, str], Snapshot | None]) -> None:
        for (model, key), snapshot in changes.items():
            if snapshot:
                self.models[model][key] = snapshot
            else:
                self.models[model].pop(key, None)
                if not self.models[model]:
                    del self.models[model]

    def render(self, width: int, height: int) -> RenderableType:
        parts: list[RenderableType] = []
        rows = max(height // max(len(self.models), 1) - _LINES_PER_MODEL, 1)
        for _, curves in sorted(self.models.items()):
            parts.append(curves_table([*curves.values()], rows, width, len(curves)))
            if len(self.models) == len(curves) == 1:
                parts.append(curve_detail(next(iter(curves.values())), width))
            else:
                tables = quantile_tables([*curves.values()], width) if len(curves) < rows else []
                lines = sum(part.row_count + 1 if isinstance(part, Table) else 1 for part in tables)
                parts += tables if len(curves) + lines <= rows else []
            parts.append("")
        return Group(*parts)


def log_line(name: tuple[str, str], snapshot: Snapshot | None) -> str:
    """A change as one line, for output that is not a terminal."""
    label = f"{text.printable(name[0])}/{text.key_label(name[1])}"
    if snapshot is None:
        return f"{label}  deleted"
    errors = f"mse={text.figure(snapshot.mse)}  cmse={text.figure(snapshot.cmse)}"
    drift = text.describe_drift(snapshot)
    line = f"{label}  n={snapshot.n}  {errors}  {text.sparkline(snapshot, 24)}"
    if quantiles := snapshot.quantiles:
        values = text.figures(text.floats([*quantiles.values()]), 4)
        line += "".join(f"  q{p}={value}" for p, value in zip(quantiles, values, strict=True))
    return f"{line}  drifted: {drift}" if drift else line
