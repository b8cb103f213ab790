"""What the API answers with. The OpenAPI description is made from these types."""

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

MissingShards = Annotated[
    list[int], Meta(description="Shards that no worker answered for. Their keys are left out.")
]


class Refusal(Exception):
    """A request that gets an error status, and one line that says what to do."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Problem(msgspec.Struct):
    """Why a request failed."""

    error: str


class Totals(msgspec.Struct):
    keys: int = 0
    observations: int = 0
    alarms: int = 0


class ModelEntry(Totals, kw_only=True):
    """A model, with its totals over all keys."""

    name: str
    estimator: str
    inputs: list[str]
    settings: dict[str, Any]


class ModelList(msgspec.Struct):
    """Every model of the deployment."""

    models: list[ModelEntry]
    missing_shards: MissingShards


class KeyEntry(msgspec.Struct):
    """A key, as of its latest snapshot."""

    key: str
    n: int
    time: datetime | None
    mse: float | None
    cmse: float | None
    cmse_basis: Literal["measured", "estimated"]
    drift: float | None
    alarm: bool


class KeyPage(msgspec.Struct):
    """One page of a model's keys."""

    keys: list[KeyEntry]
    total: Annotated[int, Meta(description="Keys that match the search, on all pages.")]
    next: Annotated[str | None, Meta(description="The next page's `after`; null on the last.")]
    missing_shards: MissingShards


class RowTable(msgspec.Struct, omit_defaults=True):
    """A snapshot as one object a point: in the order asked for, or else ascending."""

    rows: list[dict[str, float | None]]
    quantiles: Annotated[
        dict[str, float | None] | None, Meta(description="Those of a density of one input.")
    ] = None
