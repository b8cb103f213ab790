"""The private names that we lean on. A failure here means that a pin has moved."""

import inspect

import faust
import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.producer.sender import Sender
from faust.stores import rocksdb
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver

from stream_app.worker import hooks


@pytest.mark.parametrize(
    "ours",
    [
        hooks.BatchApp,
        hooks.Consumer,
        hooks._MemberThread,
        hooks._Listener,
        hooks.Tables,
        hooks.Store,
        hooks.StateTable,
    ],
)
def test_each_override_still_overrides_something_of_the_same_shape(ours):
    added = {"wait_for_crash", "commit_offsets", "_on_member_thread", "open", "close"}
    overrides = [
        n for n, member in vars(ours).items() if inspect.isfunction(member) and n not in added
    ]
    assert overrides
    for name in overrides:
        mine, theirs = getattr(ours, name), getattr(ours.__base__, name)
        assert inspect.iscoroutinefunction(mine) == inspect.iscoroutinefunction(theirs), name
        inspect.signature(mine).bind(*inspect.signature(theirs).parameters)


@pytest.mark.parametrize(
    ("owner", "names"),
    [
        (faust.App, ["_fetcher", "_crashed"]),
        (driver.Consumer, ["_thread", "suspend_flow"]),
        (driver.AIOKafkaConsumerThread, ["_ensure_consumer", "thread_loop"]),
        (TableManager, ["_tables_registered"]),
        (rocksdb.Store, ["_dbs", "_db_for_partition"]),
        (AIOKafkaProducer, ["_sender"]),
        (Sender, ["sender_task"]),
    ],
)
def test_the_private_attributes_exist(owner, names):
    bases = [base for base in owner.__mro__ if base.__module__.startswith(("faust", "mode", "aio"))]
    source = "".join(map(inspect.getsource, bases))
    assert [
        name for name in names if f"self.{name}" not in source and not hasattr(owner, name)
    ] == []
