import asyncio
import threading

import pytest

from stream_app.worker.threads import SideThread


def test_the_loop_has_turns_while_long_work_runs():
    turned = threading.Event()

    async def wait_for_the_loop():
        asyncio.get_running_loop().call_soon(turned.set)
        return await SideThread("test").run(lambda: turned.wait(60))

    assert asyncio.run(wait_for_the_loop())


def test_an_exception_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        asyncio.run(SideThread("test").run(lambda: 1 / 0))


def test_work_whose_caller_was_cancelled_can_be_waited_for():
    side, released, done = SideThread("test"), threading.Event(), []

    async def cancel_and_finish():
        caller = asyncio.create_task(side.run(lambda: done.append(released.wait(60))))
        await asyncio.sleep(0)
        caller.cancel()
        await asyncio.wait([caller])
        assert caller.cancelled() and not done
        asyncio.get_running_loop().call_soon(released.set)
        await side.finish()
        assert done == [True]

    asyncio.run(cancel_and_finish())
