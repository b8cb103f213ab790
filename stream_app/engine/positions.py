"""How far each model has read one partition of the source.

An offset is committed only after everything before it is acknowledged, so a crash repeats rows,
which their owners drop, and never loses one.
"""

from collections.abc import Container, Iterable

from stream_app.errors import UserError
from stream_app.wire.catalog import Catalog, Committed, Mark


class Positions:
    def __init__(
        self, catalog: Catalog, partition: int, committed: Committed, routed_here: Iterable[int]
    ) -> None:
        self._catalog = catalog
        self._partition = partition
        self._is_first_read = not committed.epoch
        self.epoch = catalog.floor(partition).epoch
        self._epochs, self._replays = catalog.epochs(partition), catalog.replays
        self._acknowledged = catalog.positions(partition, committed)  # of every model
        # Of the models that this worker routes: the first offset that each has yet to see.
        self.unseen = {g: self._acknowledged[g] for g in routed_here if g in self._acknowledged}

    def fit_into(self, first: int, last: int) -> dict[int, int]:
        """Check against the offsets that the partition has. Returns the history lost, by model.

        A model that starts at the oldest record races with retention, and takes what it can get.
        Only what was written after it was added is owed to it.
        """
        lost = {}
        for generation, position in self.unseen.items():
            model = self._catalog.models[generation]
            history = model.history.get(self._partition, Mark("", 0))
            if history.epoch == self.epoch and position < first <= history.offset:
                lost[generation] = first - position
            elif not first <= position <= last:
                raise self._truncated(model.definition["name"], position, first, last)
        self.unseen = self.unseen | dict.fromkeys(lost, first)
        self.acknowledge(self.unseen)
        return lost

    @property
    def is_outdated(self) -> bool:
        """Whether an operator has since had the partition's offsets start again."""
        present = self._catalog.floor(self._partition).epoch, self._catalog.replays
        return (self.epoch, self._replays) != present

    @property
    def cuts(self) -> list[int]:
        """The offsets at which the epoch changes."""
        return [mark.offset for mark in self._epochs[1:]]

    def epoch_at(self, offset: int) -> str:
        """Below a cut the records are the old ones, which their owners must know again."""
        return next(mark.epoch for mark in reversed(self._epochs) if mark.offset <= offset)

    def advance(self, end: int) -> dict[int, int]:
        """All before `end` is routed. Returns what to `acknowledge` once it has arrived."""
        self.unseen = {generation: max(end, at) for generation, at in self.unseen.items()}
        return self.unseen

    def acknowledge(self, reached: dict[int, int]) -> None:
        self._acknowledged |= reached

    @property
    def offset(self) -> int:
        """What may be committed for the models that are routed here."""
        return min((self._acknowledged[generation] for generation in self.unseen), default=0)

    @property
    def committed(self) -> Committed:
        live: Container[int] = self._catalog.models
        offsets = {g: at for g, at in self._acknowledged.items() if g in live}
        return Committed(self.epoch, offsets, replays=self._replays)

    def _truncated(self, model: str, position: int, first: int, last: int) -> UserError:
        assert self._catalog.binding
        unsure = ", or the group's offsets were reset" if self._is_first_read else ""
        return UserError(
            f'Topic "{self._catalog.binding.topic}" was truncated{unsure}: model "{model}" needs'
            f" partition {self._partition} from offset {position}, but it now runs from {first} to"
            f" {last}. Run `livecurve resume` to go on from what is there;"
            " nothing is counted twice."
        )
