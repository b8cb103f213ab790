"""What the API answers with. The OpenAPI description is made from these types."""

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

MissingShards = Annotated[
    list[int], Meta(description="Shards that no worker answered for. Their keys are left out.")
]
WorkerState = Literal["ready", "recovering", "no-kafka"]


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
    idle_seconds: Annotated[
        float | None, Meta(description="Since any key last took an observation.")
    ] = None


class ModelEntry(Totals, kw_only=True):
    """A model, with its totals over all keys."""

    name: str
    estimator: str
    inputs: list[str]
    settings: dict[str, Any]


class Notice(msgspec.Struct):
    """Why records or rows are left out or wait, as a worker's log says it."""

    model: Annotated[str | None, Meta(description="Null if it concerns every model.")]
    subject: str
    detail: str
    age_seconds: Annotated[float, Meta(description="Since it last happened.")]


class ModelList(msgspec.Struct):
    """Every model of the deployment."""

    models: list[ModelEntry]
    missing_shards: MissingShards
    state: Annotated[WorkerState, Meta(description="Of the worker that was asked.")]
    notices: list[Notice]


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
    updated: Annotated[
        datetime | None,
        Meta(description="When it last took an observation, by the worker's clock."),
    ] = None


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
