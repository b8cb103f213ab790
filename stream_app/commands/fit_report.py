"""What `livecurve fit` prints. Results go to standard output, remarks to standard error."""

import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from rich.console import Console, Group

from stream_app.display.reading import (
    explain_lookalikes,
    explain_set_aside,
    explain_skip,
    file_remarks,
)
from stream_app.display.tables import curve_detail, curves_table, quantile_tables
from stream_app.display.text import counted, key_label, key_order, printable, prominence
from stream_app.errors import UserError
from stream_app.files import Table
from stream_app.files.fitting import FileCurves
from stream_app.wire.snapshot import Snapshot, encode_snapshot

MAX_KEYS_SHOWN = 40
MAX_EMPTY_KEYS_NAMED = 5


class Report:
    def __init__(
        self, table: Table, fits: Sequence[FileCurves], rows: int, unfed: Sequence[str]
    ) -> None:
        """`unfed` says of each model that was left out which field the file lacks."""
        self._unfed = unfed
        self._table = table
        self._fits = fits
        self._rows = rows + sum(skips.count for skips in table.skipped.values())

    def require_curves(self) -> None:
        if not any(fit.curves for fit in self._fits):
            causes = " ".join(self._remarks()) or "It has no rows."
            raise UserError(f"{self._table.source.name} gives no curve. {causes}")

    def print_json(self, output: BinaryIO) -> None:
        for fit in self._fits:
            for key in sorted(fit.curves, key=key_order):
                output.write(encode_snapshot(fit.curves[key].snapshot()) + b"\n")
        output.flush()
        for remark in self._remarks():
            print(remark, file=sys.stderr)

    def print_summary(self) -> None:
        console = Console(highlight=False, markup=False, emoji=False)
        for fit, snapshots in zip(self._fits, self._largest, strict=True):
            if snapshots:
                console.print(
                    curves_table(snapshots, MAX_KEYS_SHOWN, console.width, len(fit.curves))
                )
                if len(snapshots) == 1:
                    console.print(curve_detail(snapshots[0], console.width))
                else:
                    shown = sorted(snapshots, key=prominence)[:MAX_KEYS_SHOWN]
                    console.print(Group(*quantile_tables(shown, console.width)), end="")
                console.print()
        source = printable(self._table.source.name)
        for remark in (f"Read {counted(self._rows, 'row')} from {source}.", *self._remarks()):
            console.print(remark, soft_wrap=True)

    def save_plot(self, path: Path) -> None:
        from stream_app.display.plot import Drawing, save_plot

        pairs = zip(self._fits, self._largest, strict=True)
        drawings = [Drawing(shown, len(fit.curves), fit.sample.by_key()) for fit, shown in pairs]
        save_plot(path, drawings)
        print(f"Drew {path}.", file=sys.stderr)

    @cached_property
    def _largest(self) -> list[list[Snapshot]]:
        """For each model, the keys worth showing: any that drifted, and those with most rows."""
        shown = []
        for fit in self._fits:
            curves = sorted(fit.curves.values(), key=lambda curve: -curve.estimator.n)
            largest = [curve.snapshot() for curve in curves[:MAX_KEYS_SHOWN]]
            others = curves[MAX_KEYS_SHOWN:] if largest and largest[0].drift else []
            snapshots = (curve.snapshot() for curve in others)
            shown.append(largest + [s for s in snapshots if s.drift and s.drift.alarm])
        return shown

    def _remarks(self) -> list[str]:
        remarks = file_remarks(self._table)
        remarks += [printable(f"Left out: {cause}") for cause in self._unfed]
        # Models that share a key would all say the same.
        remarks += filter(None, dict.fromkeys(explain_lookalikes(f.curves) for f in self._fits))
        for fit in self._fits:
            who = f'Model "{fit.model.name}" skipped' if len(self._fits) > 1 else "Skipped"
            remarks += [f"{who} {explain_skip(*skip)}." for skip in fit.skipped.most_common()]
            if fit.curves and (empty := sorted(fit.empty_keys, key=key_order)):
                names = ", ".join(map(key_label, empty[:MAX_EMPTY_KEYS_NAMED]))
                more = len(empty) - MAX_EMPTY_KEYS_NAMED
                remarks.append(f"{who} every row of {names}{f' and {more:,} more' * (more > 0)}.")
            if aside := explain_set_aside(fit.curves.values()):
                who = f'Model "{fit.model.name}" set' if len(self._fits) > 1 else "Set"
                remarks.append(f"{who} aside {aside}.")
        return remarks
