"""What a checkpoint does for one key whose curve it needs.

A key's rows lie in this order: its state, its parked records, its tail, and the new rows. Rows are
*parked* in records of their own when there is no time to learn them now, or when the estimator
fails. So a slow or broken key costs the others nothing, and loses nothing.
"""

import copy
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager

from stream_app.engine.curve import Curve
from stream_app.engine.ledger import Ledger, parked_table
from stream_app.engine.model import Model
from stream_app.engine.outputs import Output, Write
from stream_app.formats.columns import Floats
from stream_app.formats.limits import MAX_MESSAGE_BYTES
from stream_app.wire import stored
from stream_app.wire.packing import PACKED_BYTES
from stream_app.wire.stored import Parked, State, Summary

TAIL_SECONDS = 0.1
"""The most that a tail may take to learn, since each query and snapshot does so again."""

_PARKED_SECONDS = 0.5  # to learn one record
_FRAMING_BYTES = 8192

Steps = Iterator[Sequence[Write]]


def outweighs(rows: int, model: Model, summary: Summary) -> bool:
    """Whether a tail of so many rows is more to keep, or to learn again, than its stored state.

    So a new key is stored at once, and a state that grows with its rows is stored as it doubles.
    """
    return rows * model.row_bytes >= summary.size or model.pace.seconds(rows) > TAIL_SECONDS


class _KeyFault(Exception):
    """Its cause came from this key's state or estimator, and not from the store."""


@contextmanager
def _blaming_the_key() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _KeyFault from error


class Visit:
    def __init__(
        self, key: bytes, model: Model, summary: Summary, table: Floats, offset: int
    ) -> None:
        """`table` is the tail and the new rows. `summary` counts them, and is ours to change."""
        self._key, self._model, self._table, self._offset = key, model, table, offset
        self.summary = summary
        self.ends_tail = False  # its rows are now in the state or parked, and need no page
        self.fault: BaseException | None = None

    def park(self) -> Steps:
        summary, model, table = self.summary, self._model, self._table
        in_time = _PARKED_SECONDS / model.pace.seconds(1)
        step = max(int(min(PACKED_BYTES / model.row_bytes, in_time)), 1)
        pieces = [table[start : start + step] for start in range(0, len(table), step)]
        for number, rows in enumerate(pieces, summary.parked_numbers.stop):
            value = stored.dump(Parked(rows.tobytes()))
            yield [Write("changelog", stored.parked_key(self._key, number), value)]
        summary.parked += tuple(map(len, pieces))
        summary.through, self.ends_tail = self._offset, True
        yield [self._summary_write()]

    def learn(
        self,
        ledger: Ledger,
        outputs: list[Output],
        clock: Callable[[], float],
        deadline: float,
        *,
        rewrite: bool,
    ) -> Steps:
        """Learn until `clock` passes the deadline, show the curve to the outputs, and store it."""
        before, table = copy.copy(self.summary), self._table
        rewrite = rewrite or bool(before.parked or before.fault)
        try:
            curve = self._load(ledger)
            spent = yield from self._catch_up(curve, ledger, clock, deadline)
            with _blaming_the_key():
                writes = self._publish(curve, outputs, len(table), rewrite)
        except _KeyFault as fault:
            error = self.fault = fault.__cause__
            self.summary, self._table = before, table
            before.fault = f"{type(error).__name__}: {error}"[:500]
            before.size = PACKED_BYTES  # so that later rows are parked in records of a good size
            for output in outputs:
                output.drop(self._key, deleted=False)
            yield from self.park()
            return
        yield writes + [Write("changelog", stored.parked_key(self._key, n), None) for n in spent]
        if len(self._table):
            yield from self.park()
        elif writes and not self.ends_tail:
            yield [self._summary_write()]

    def _load(self, ledger: Ledger) -> Curve:
        summary = self.summary
        state = ledger.read(self._key) if summary.stored else None
        with _blaming_the_key():
            if summary.stored:
                curve = Curve.restore(self._model, stored.load(State, state or b""))
            else:
                curve = Curve.new(self._model, summary.key)
        curve.time = summary.time
        return curve

    def _catch_up(
        self, curve: Curve, ledger: Ledger, clock: Callable[[], float], deadline: float
    ) -> Generator[Sequence[Write], None, range]:
        """Returns the numbers of the parked records that it has learned."""
        summary, pace, first = self.summary, self._model.pace, self.summary.first_parked

        def step(rows: Floats) -> Floats:
            with _blaming_the_key():
                return curve.step(rows, clock)

        while summary.parked and clock() <= deadline:
            value = ledger.read(stored.parked_key(self._key, summary.first_parked))
            with _blaming_the_key():
                rows = parked_table(value, self._model)
            while len(rows := step(rows)):
                yield ()
            summary.first_parked, summary.parked = summary.first_parked + 1, summary.parked[1:]
            yield ()
        while len(self._table) and not summary.parked:
            if clock() > deadline and pace.seconds(len(self._table)) > TAIL_SECONDS:
                break
            self._table = step(self._table)
            yield ()
        return range(first, summary.first_parked)

    def _publish(
        self, curve: Curve, outputs: list[Output], tail: int, rewrite: bool
    ) -> list[Write]:
        summary = self.summary
        summary.fault = None
        writes = [write for each in outputs for write in each.write(self._key, curve, summary)]
        if rewrite or len(self._table) or outweighs(tail, self._model, summary):
            estimator = curve.estimator.to_bytes()
            summary.stored, summary.size = curve.estimator.n, len(estimator)
            summary.through, self.ends_tail = self._offset, True
            writes.append(Write("changelog", self._key, stored.dump(State(summary, estimator))))
        largest = max((len(write.value or b"") for write in writes), default=0)
        if largest > MAX_MESSAGE_BYTES - _FRAMING_BYTES:
            raise OverflowError(f"a record of {largest:,} bytes is too large for Kafka")
        return writes

    def _summary_write(self) -> Write:
        return Write("changelog", stored.SUMMARY_MARK + self._key, stored.dump(self.summary))
