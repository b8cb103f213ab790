"""The real worker, with trip wires at the steps of its work, and optionally a planted bug.

A file `<data directory>.trap` that holds "kill STEP" or "pause STEP" is sprung, and removed, the
next time the worker reaches that step. Each recovery of a shard logs what it had to deal with.
"""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from aiokafka import AIOKafkaProducer

from stream_app.commands import main
from stream_app.engine.inbox import Inbox
from stream_app.engine.shard import Shard
from stream_app.kafka import connection
from stream_app.wire import stored
from stream_app.worker.owner import Owner
from stream_app.worker.sender import Sender
from stream_app.worker.transaction import Transaction

STEPS = (
    "routed",  # parcels have arrived, and their source offsets are not committed
    "state-sent",  # the broker has a rewritten state, and not the rest of its checkpoint
    "page-sent",  # likewise, a page of the journal
    "acknowledged",  # it has the whole checkpoint, uncommitted
    "committed",  # RocksDB lacks it
    "stored",  # RocksDB has it, and the routed offset is not committed
)
RECOVERED = "Recovered with:"
UNFINISHED = ("tails", "outdated-rows", "reused-pages", "waiting-snapshots")


def trap():
    return Path(sys.argv[sys.argv.index("--data-dir") + 1] + ".trap")


def awaited():
    """The trap's action and step."""
    return (trap().read_text() if trap().exists() else "").partition(" ")[::2]


def reach(step):
    action, wanted = awaited()
    if wanted == step:
        trap().unlink()
        os.kill(os.getpid(), signal.SIGKILL if action == "kill" else signal.SIGSTOP)


def around(owner, method):
    """The decorated function takes the method's place, and gets it as its first argument."""
    original = getattr(owner, method)
    return lambda new: setattr(owner, method, lambda *given: new(original, *given))


def step_of(write):
    if write.topic != "changelog" or write.value is None:
        return None
    if write.key.startswith(stored.PAGE_MARK):
        return "page-sent"
    return "state-sent" if write.key[:1].isalpha() else None


def lay_wires():
    @around(Sender, "deliver")
    async def _(deliver, sender, messages):
        await deliver(sender, messages)
        if any(message.topic == sender._kafka.routed for message in messages):
            reach("routed")

    @around(Transaction, "send")
    async def _(send, transaction, writes):
        steps, (_, wanted) = list(map(step_of, writes)), awaited()
        cut = steps.index(wanted) + 1 if wanted in steps else 0
        if cut:
            await send(transaction, writes[:cut])
            await connection.acknowledged(transaction._sent)  # until then they are only queued
            reach(wanted)
        await send(transaction, writes[cut:])

    @around(AIOKafkaProducer, "commit_transaction")
    async def _(commit, producer):
        reach("acknowledged")
        await commit(producer)
        reach("committed")

    @around(Owner, "_checkpoint")
    async def _(checkpoint, owner, *arguments):
        before = owner.store.seen.offset
        await checkpoint(owner, *arguments)
        if owner.store.seen.offset > before:  # one that only lets snapshots wait writes nothing
            reach("stored")


def log_recoveries():
    @around(Shard, "__init__")
    def _(build, shard, *arguments):
        build(shard, *arguments)
        kinds = unfinished(shard.ledger)
        with suppress(OSError):  # the log may not be allowed to grow
            print(" ".join([RECOVERED, *kinds]), flush=True)


def unfinished(ledger):
    summaries, tails, pages = ledger.summaries, ledger.journal.tails, ledger.journal._pages
    slots = [int(page.key.removeprefix(stored.PAGE_MARK)) for page in pages]
    met = (
        bool(tails),
        any(has_outdated_rows(ledger, page) for page in pages),
        slots != sorted(slots),
        any(summary.n > summary.published for summary in summaries.values()),
    )
    return [kind for kind, found in zip(UNFINISHED, met, strict=True) if found]


def has_outdated_rows(ledger, entry):
    """Whether a state that was rewritten since holds some of the page's rows."""
    page = stored.load(stored.Page, ledger.read(entry.key))
    keys = set(page.rows.open().keys)
    return any(
        summary.generation == page.generation and summary.through >= page.offset
        for summary in ledger.summaries.values()
        if summary.key in keys
    )


def remove_offset_check():
    @around(Inbox, "_unseen")
    def _(unseen, inbox, parcel):
        return parcel.rows


def write_rocksdb_before_committing():
    stores = {}

    @around(Owner, "_checkpoint")
    async def _(checkpoint, owner, *arguments):
        stores[asyncio.current_task()] = owner.store
        await checkpoint(owner, *arguments)

    @around(Transaction, "commit")
    async def _(commit, transaction):
        store = stores[asyncio.current_task()]
        store.write(transaction.entries, store.seen)
        store._table.open(store._shard).flush()
        return await commit(transaction)


BUGS = {"no-offset-check": remove_offset_check, "swapped-order": write_rocksdb_before_committing}

if __name__ == "__main__":
    lay_wires()
    log_recoveries()
    if bug := os.environ.get("PLANTED_BUG"):
        BUGS[bug]()
    main()
