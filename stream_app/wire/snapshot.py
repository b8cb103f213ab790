"""The value on the estimates topic. It is strict JSON: NaN and infinity are written as null."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Literal

import msgspec

Number = float | None
# One entry a point: a number, or a list for varying coefficients.
Series = list[Number | list[Number]]
Fan = Annotated[
    dict[str, list[Number]],
    msgspec.Meta(description="From a level to an entry a point; null for no data or an open end."),
]


class Drift(msgspec.Struct):
    """How the latest `n` observations differ from the long-run curve."""

    score: Number
    alarm: bool
    input: str
    low: Number
    high: Number
    difference: Number
    n: int
    recent: Series
    coefficient: int = 0


class SetAside(msgspec.Struct, frozen=True, gc=False):
    """A value for which observations were left out, as absurd or as outside `bounds`."""

    field: str
    value: float
    n: int

    def __str__(self) -> str:
        return f'"{self.field}" = {self.value:.12g}'


def commonest(values: Iterable[SetAside], most: int) -> list[SetAside]:
    """The values that were set aside most often, over several curves."""
    counts: Counter[tuple[str, float]] = Counter()
    for each in values:
        counts[each.field, each.value] += each.n
    return [SetAside(field, value, n) for (field, value), n in counts.most_common(most)]


class Snapshot(msgspec.Struct, kw_only=True, omit_defaults=True):
    """One key's curve. `lower` and `upper` bound the curve, not the observations."""

    version: Literal[1]
    model: str
    key: str
    estimator: str
    method: str
    n: int
    time: datetime | None
    inputs: list[str]
    points: list[float | list[float]]
    estimate: Series
    lower: Series
    upper: Series
    bandwidth: list[Number]
    mse: Number
    cmse: Number
    cmse_basis: Literal["measured", "estimated"]
    response: str | None = None
    residual_sd: list[Number] | None = None
    quantiles: dict[str, Number] | None = None
    quantile_curves: Fan | None = None
    quantile_lower: Fan | None = None
    quantile_upper: Fan | None = None
    coefficients: list[str] | None = None
    set_aside: int = 0
    set_aside_values: list[SetAside] = []
    drift: Drift | None = None


encode_snapshot = msgspec.json.Encoder().encode
decode_snapshot = msgspec.json.Decoder(Snapshot).decode


def curve_key(model: str, key: str) -> bytes:
    """The record key of a curve's snapshots and state. A model's name has no slash."""
    return f"{model}/{key}".encode()
