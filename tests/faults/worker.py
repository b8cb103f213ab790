"""The real worker, with trip wires at the steps of its work, and optionally a planted bug.

A file `<data directory>.trap` that holds "kill STEP" or "pause STEP" is sprung, and removed, the
next time the worker reaches that step.
"""

import asyncio
import os
import signal
import sys
from pathlib import Path

from aiokafka import AIOKafkaProducer

from stream_app.commands import main
from stream_app.engine.inbox import Inbox
from stream_app.worker.owner import Owner
from stream_app.worker.sender import Sender
from stream_app.worker.transaction import Transaction

STEPS = ("routed", "states-sent", "acknowledged", "committed", "stored")


def reach(step):
    trap = Path(sys.argv[sys.argv.index("--data-dir") + 1] + ".trap")
    action, _, wanted = (trap.read_text() if trap.exists() else "").partition(" ")
    if wanted == step:
        trap.unlink()
        os.kill(os.getpid(), signal.SIGKILL if action == "kill" else signal.SIGSTOP)


def wire(owner, method, before=None, after=None):
    original = getattr(owner, method)

    async def wired(self, *arguments):
        if before:
            reach(before)
        result = await original(self, *arguments)
        if after and arguments != ([],):
            reach(after)
        return result

    setattr(owner, method, wired)


def remove_offset_check():
    unseen = Inbox._unseen
    Inbox._unseen = lambda inbox, parcel: (parcel.rows, unseen(inbox, parcel)[1] or {"": 0})


def write_rocksdb_before_committing():
    checkpoint, commit, stores = Owner._checkpoint, Transaction.commit, {}

    async def noting_the_store(self, shard, producer):
        stores[asyncio.current_task()] = self.store
        await checkpoint(self, shard, producer)

    async def store_first(self):
        store = stores[asyncio.current_task()]
        store.write(self.entries, store.seen)
        store._table.open(store._shard).flush()
        return await commit(self)

    Owner._checkpoint, Transaction.commit = noting_the_store, store_first


BUGS = {"no-offset-check": remove_offset_check, "swapped-order": write_rocksdb_before_committing}

if __name__ == "__main__":
    wire(Sender, "deliver", after="routed")
    wire(Transaction, "send", after="states-sent")
    wire(AIOKafkaProducer, "commit_transaction", before="acknowledged", after="committed")
    wire(Owner, "_checkpoint", after="stored")
    if bug := os.environ.get("PLANTED_BUG"):
        BUGS[bug]()
    main()
