"""What an output is to a shard.

In each checkpoint it is told of every key's new rows (`note`), names the keys that it would like to
see (`choose`), and is shown each curve that is loaded, for whatever reason (`write`). Its writes
are part of the checkpoint's transaction. A shard whose checkpoint fails is thrown away with its
outputs, so an output may take what it writes as done.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from stream_app.config import ModelSettings, Settings
from stream_app.engine.pace import Clocks
from stream_app.wire.rows import KeyRows
from stream_app.wire.stored import Summary

if TYPE_CHECKING:
    from stream_app.engine.curve import Curve
    from stream_app.engine.model import Model


class Write(NamedTuple):
    topic: Literal["changelog", "estimates"]  # by its name in the `kafka` settings
    key: bytes
    value: bytes | None


class Needs(NamedTuple):
    """What must be kept of each row, beside its values."""

    time: bool = False  # for as long as the row itself
    place: bool = False  # its partition and position in the source, until `note`


class Budget(NamedTuple):
    """For the writes that could wait."""

    share: float = 1  # this shard's part of the worker's, and infinite when the worker leaves
    is_behind: bool = False  # the worker has a backlog, so time spent here keeps rows waiting


class Output(Protocol):
    def __init__(
        self, settings: Settings, summaries: Mapping[bytes, Summary], clocks: Clocks
    ) -> None:
        """`summaries` are the shard's, and always those of its last checkpoint."""

    @staticmethod
    def needs(model: ModelSettings) -> Needs: ...

    @property
    def waiting_since(self) -> float | None:
        """When the oldest change that it has yet to write arrived."""

    def note(self, key: bytes, model: "Model", rows: KeyRows, arrived: float) -> bool:
        """Returns whether it must see the key's curve in this very checkpoint."""

    def choose(self, now: float, budget: Budget) -> Iterable[bytes]:
        """The keys to show it as time allows, the most urgent first."""

    def write(self, key: bytes, curve: "Curve", summary: Summary) -> list[Write]:
        """The curve lacks only parked rows. Changes to `summary` are stored with any writes."""

    def drop(self, key: bytes, deleted: bool) -> list[Write]:
        """The key is deleted, or else set aside."""
