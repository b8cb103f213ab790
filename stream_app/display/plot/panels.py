"""What the kinds of panel share: what they are given, and their labels."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes

from stream_app.display.text import counted, describe_model, floats, key_label, printable
from stream_app.formats.columns import Floats
from stream_app.wire.snapshot import Snapshot

Panel = Callable[[Axes], None]
Limits = tuple[float, float]


class Drawing(NamedTuple):
    """What there is to draw of one model."""

    snapshots: Sequence[Snapshot]
    keys: int  # how many it has in all
    samples: Mapping[str, Floats]  # by key: some observations, to draw behind a regression


def column_of(series: Sequence[object], column: int) -> Floats:
    return floats(series).reshape(len(series), -1)[:, column]


def label(snapshot: Snapshot) -> str:
    drifted = snapshot.drift and snapshot.drift.alarm
    return key_label(snapshot.key)[:30] + (" (dashed: recent)" if drifted else "")


def title(snapshot: Snapshot, keys: int) -> str:
    """Of a panel that shows one key."""
    which = f"{label(snapshot)} (of {keys:,} keys), " if keys > 1 else ""
    return f"{describe_model(snapshot)}\n{which}{counted(snapshot.n, 'observation')}"


def quantity(snapshot: Snapshot, column: int) -> str:
    if not snapshot.coefficients:
        return printable(snapshot.response or "density")
    return f"coefficient of {printable(snapshot.coefficients[column])}" if column else "intercept"
