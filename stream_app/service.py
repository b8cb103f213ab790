"""A worker process from start to exit."""

import asyncio
import gc
import logging
import signal
from pathlib import Path

import uvloop
from prometheus_client import disable_created_metrics

from stream_app.config import Settings
from stream_app.directories import claim_directory
from stream_app.engine import check_models
from stream_app.engine.sizes import check_snapshot_sizes
from stream_app.kafka import batches, connection
from stream_app.kafka.cluster import Cluster
from stream_app.logs import configure_logs
from stream_app.web.server import serving
from stream_app.worker.app import Worker
from stream_app.worker.open_files import claim_open_files

log = logging.getLogger(__name__)

# Together within the 30 seconds that Kubernetes and Docker are commonly told to wait.
DRAIN_SECONDS = 15
LEAVE_SECONDS = 5
# One record can hold two million arrays. At Python's 700, collections take five times as long as
# its decoding does, and no other thread runs meanwhile.
_YOUNG_OBJECTS = 10_000


def run_worker(settings: Settings) -> None:
    """Run until SIGTERM or SIGINT. Raises UserError for what the user must put right."""
    configure_logs(settings.log)
    disable_created_metrics()
    check_models(settings.model)
    check_snapshot_sizes(settings.model)
    clients = claim_open_files(settings.kafka.shards)
    data_dir = settings.state.data_dir / settings.kafka.id
    with claim_directory(data_dir, "worker"):
        uvloop.run(_serve(settings, data_dir.absolute(), clients))


async def _serve(settings: Settings, data_dir: Path, clients: int) -> None:
    async with Cluster.connect(settings.kafka) as cluster:
        worker = Worker(settings, cluster, data_dir)
        async with serving(worker, clients) as url:
            await connection.through_failover(worker.context.prepare)
            await asyncio.to_thread(batches.warm_up)
            log.info(
                'Reading "%s" as "%s"; serving %s',
                settings.kafka.observations,
                settings.kafka.id,
                url,
            )
            gc.freeze()  # start-up's objects are here to stay
            gc.set_threshold(_YOUNG_OBJECTS)
            try:
                await _run_until_signal(worker, url)
            finally:
                await asyncio.wait([asyncio.create_task(worker.stop())], timeout=LEAVE_SECONDS)


async def _run_until_signal(worker: Worker, url: str) -> None:
    loop, failure = asyncio.get_running_loop(), worker.context.failure
    asked = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, asked.set)
    worker.context.spawn(worker.start(url))
    waiting = worker.context.spawn(asked.wait())
    await asyncio.wait([failure, waiting], return_when=asyncio.FIRST_COMPLETED)
    if failure.done():
        failure.result()
    log.info("Stopping")
    try:
        await asyncio.wait_for(worker.drain(), DRAIN_SECONDS)
    except connection.PASSING:
        log.warning("Leaving without a last checkpoint; the next owner will redo its work")
