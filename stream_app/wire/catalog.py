"""What an application id is bound to and which models it has, as told by a log of events.

Every worker reads the same log and the first claim wins, so all agree without a lock. A model's
generation is the offset of the event that added it.
"""

from typing import Any, NamedTuple

import msgspec

from stream_app.formats.columns import Fields


class Mark(NamedTuple):
    """An offset in a source partition. The epoch changes when its offsets start again."""

    epoch: str
    offset: int


class Bind(msgspec.Struct, tag="bind"):
    topic: str
    topic_ids: dict[str, str]  # of the source, and of the topics that hold state
    epoch: str
    start: dict[int, int]
    # Fixed, so that a curve's snapshots stay in one order if the estimates topic grows.
    snapshot_partitions: int


class Resume(msgspec.Struct, tag="resume"):
    """An operator accepted that the source lost records, or was made anew."""

    topic_id: str
    epoch: str
    floors: dict[int, Mark]


class AddModel(msgspec.Struct, tag="add"):
    definition: dict[str, Any]
    # The fields of all models configured beside it. A bad value in any makes a record a dead
    # letter for all of them, and a model added later cannot change what this one counts.
    fields: Fields
    start: dict[int, Mark]
    history: dict[int, Mark] = {}  # where each partition ended when the model was added


class DropModel(msgspec.Struct, tag="drop"):
    generation: int


Event = Bind | Resume | AddModel | DropModel


class Committed(msgspec.Struct, array_like=True):
    """The metadata of a committed source offset: how far each model has been routed."""

    epoch: str
    offsets: dict[int, int]  # by generation

    @classmethod
    def parse(cls, metadata: str | None) -> "Committed":
        try:
            return msgspec.json.decode(metadata or "", type=cls)
        except msgspec.DecodeError:  # none yet, or reset by another tool
            return cls("", {})


class Catalog:
    def __init__(self) -> None:
        self.offset = 0
        self.binding: Bind | None = None
        self.models: dict[int, AddModel] = {}  # the live ones, by generation
        self._floors: dict[int, Mark] = {}

    def apply(self, offset: int, event: Event) -> None:
        if isinstance(event, Bind):
            self.binding = self.binding or event
        elif isinstance(event, AddModel):
            if self.generation(event.definition["name"]) is None:
                self.models[offset] = event
        elif isinstance(event, DropModel):
            self.models.pop(event.generation, None)
        elif self.binding:
            if event.epoch != self.binding.epoch:
                self.binding.epoch, self.binding.start, self._floors = event.epoch, {}, {}
            self.binding.topic_ids[self.binding.topic] = event.topic_id
            self._floors |= event.floors

    def generation(self, name: str) -> int | None:
        return next((g for g, m in self.models.items() if m.definition["name"] == name), None)

    def floor(self, partition: int) -> Mark:
        """The partition's present epoch, and the offset below which nothing is read."""
        return self._floors.get(partition, Mark(self.binding.epoch if self.binding else "", 0))

    def positions(self, partition: int, committed: Committed) -> dict[int, int]:
        """The next offset to route, for each live model."""
        floor = self.floor(partition)
        routed = committed.offsets if committed.epoch == floor.epoch else {}
        positions = {}
        for generation, model in self.models.items():
            start = model.start.get(partition, floor)
            first = start.offset if start.epoch == floor.epoch else 0
            positions[generation] = max(floor.offset, routed.get(generation, first))
        return positions
