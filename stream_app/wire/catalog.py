"""What an application id is bound to and which models it has, as told by a log of events.

Every worker reads the same log and the first claim wins, so all agree without a lock. A model's
generation is the offset of the event that added it.
"""

from typing import Any, NamedTuple

import msgspec

from stream_app.formats.columns import Fields

NO_LEADER_EPOCH = -1


class Seen(NamedTuple):
    """A log has been read up to `offset`, and the record before that had this leader epoch."""

    offset: int = 0
    leader_epoch: int = NO_LEADER_EPOCH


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
    """An operator accepted that a topic lost records, or that the source was made anew."""

    topic_id: str
    epoch: str
    floors: dict[int, Mark]
    cuts: dict[int, Mark] = {}  # from this offset on, a source partition holds other records
    # The routed offset at which each shard that lost rows goes on. The source is then read again.
    shards: dict[int, int] = {}


class Loss(msgspec.Struct, tag="loss"):
    """A worker found that a partition lacks what it had seen. None runs until a Resume."""

    resumes: int  # that the worker knew of; after another, this is no news
    topic: str
    partition: int
    seen: Seen
    message: str


class Publish(msgspec.Struct, tag="publish"):
    """Tells other ids where this one's snapshots go."""

    estimates: str


class AddModel(msgspec.Struct, tag="add"):
    definition: dict[str, Any]
    # The fields of all models configured beside it. A bad value in any makes a record a dead
    # letter for all of them, and a model added later cannot change what this one counts.
    fields: Fields
    start: dict[int, Mark]
    history: dict[int, Mark] = {}  # where each partition ended when the model was added


class ChangeModel(msgspec.Struct, tag="change"):
    """New values for settings that only say how a state is read. The last change holds."""

    generation: int
    settings: dict[str, Any]  # null sets one back to its default


class DropModel(msgspec.Struct, tag="drop"):
    generation: int


Event = Bind | Resume | Loss | Publish | AddModel | ChangeModel | DropModel


class Committed(msgspec.Struct, array_like=True):
    """The metadata of a committed offset. For the source: how far each model has been routed."""

    epoch: str
    offsets: dict[int, int]  # by generation
    seen: Seen = Seen()
    catalog: Seen = Seen()  # the part of it on which these offsets rest
    replays: int = 0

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
        self.models: dict[int, AddModel] = {}  # the live ones, by generation, as they were added
        self.definitions: dict[int, dict[str, Any]] = {}  # of the same, with the changes since
        self.estimates: str | None = None
        self.resumes = 0
        self.replays = 0  # the resumes that had the source read again
        self.restarts: dict[int, int] = {}  # by shard: no routed offset below this is read
        self.losses: dict[tuple[str, int], Seen] = {}  # by topic and partition, since a resume
        self.complaint = ""  # of the first of those
        self._first_publish: int | None = None
        self._floors: dict[int, int] = {}
        # By partition: its epochs, oldest first, each with the offset from which it holds.
        self._epochs: dict[int, list[Mark]] = {}

    def apply(self, offset: int, event: Event) -> None:
        if isinstance(event, Bind):
            self.binding = self.binding or event
        elif isinstance(event, AddModel):
            if self.generation(event.definition["name"]) is None:
                self.models[offset], self.definitions[offset] = event, event.definition
        elif isinstance(event, ChangeModel):
            if event.generation in self.definitions:
                changed = self.definitions[event.generation] | event.settings
                kept = {name: value for name, value in changed.items() if value is not None}
                self.definitions[event.generation] = kept
        elif isinstance(event, DropModel):
            self.models.pop(event.generation, None)
            self.definitions.pop(event.generation, None)
        elif isinstance(event, Publish):
            self.estimates, self._first_publish = event.estimates, self._first_publish or offset
        elif isinstance(event, Loss):
            if event.resumes == self.resumes:
                place = event.topic, event.partition
                self.losses[place] = max(event.seen, self.losses.get(place, Seen()))
                self.complaint = self.complaint or event.message
        elif self.binding:
            self._resume(self.binding, event)

    def generation(self, name: str) -> int | None:
        return next((g for g, m in self.models.items() if m.definition["name"] == name), None)

    def is_old(self, generation: int) -> bool:
        """Whether the model was added by a release that did not say where it publishes."""
        return self._first_publish is None or generation < self._first_publish

    def epochs(self, partition: int) -> list[Mark]:
        """A record is routed under the last of these that starts at or before it."""
        return self._epochs.get(partition, [Mark(self.binding.epoch if self.binding else "", 0)])

    def floor(self, partition: int) -> Mark:
        """The partition's present epoch, and the offset below which nothing is read."""
        return Mark(self.epochs(partition)[-1].epoch, self._floors.get(partition, 0))

    def positions(self, partition: int, committed: Committed) -> dict[int, int]:
        """The next offset to route, for each live model."""
        floor, positions = self.floor(partition), {}
        routed = committed.offsets if committed.replays == self.replays else {}
        for generation, model in self.models.items():
            marks = [Mark(committed.epoch, routed[generation])] if generation in routed else []
            marks.append(model.start.get(partition, floor))
            offsets = (self._after_cuts(partition, mark) for mark in marks)
            positions[generation] = max(floor.offset, next((o for o in offsets if o >= 0), 0))
        return positions

    def seen_in(self, partition: int, committed: Committed) -> Seen:
        """What a source partition must still hold."""
        return committed.seen if committed.epoch == self.floor(partition).epoch else Seen()

    def seen_in_routed(self, shard: int, seen: Seen) -> Seen:
        return seen if seen.offset > self.restarts.get(shard, 0) else Seen()

    def _after_cuts(self, partition: int, mark: Mark) -> int:
        """The mark's offset, or that of a later cut below it; -1 if it is of another log."""
        epochs = self.epochs(partition)
        for place, (epoch, _) in enumerate(epochs):
            if epoch == mark.epoch:
                return min([mark.offset, *(later.offset for later in epochs[place + 1 :])])
        return -1

    def _resume(self, binding: Bind, event: Resume) -> None:
        if event.epoch != binding.epoch:
            binding.epoch, binding.start, self._floors, self._epochs = event.epoch, {}, {}, {}
        binding.topic_ids[binding.topic] = event.topic_id
        for partition, (epoch, offset) in event.floors.items():
            if epoch != self.floor(partition).epoch:
                self._epochs[partition] = [Mark(epoch, 0)]
            self._floors[partition] = offset
        for partition, cut in event.cuts.items():
            self._epochs[partition] = [*self.epochs(partition), cut]
            self._floors[partition] = min(self.floor(partition).offset, cut.offset)
        self.restarts |= event.shards
        self.replays += bool(event.shards)
        self.resumes, self.losses, self.complaint = self.resumes + 1, {}, ""
