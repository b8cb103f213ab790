"""A worker process from start to exit."""

import asyncio
import gc
import logging
import signal
from pathlib import Path

import numpy as np
import uvloop
from prometheus_client import disable_created_metrics

from stream_app.config import Settings
from stream_app.directories import claim_directory
from stream_app.engine import Curve, Model, check_models
from stream_app.engine.sizes import check_snapshot_sizes
from stream_app.formats.columns import Fields
from stream_app.formats.observations import ObservationDecoder
from stream_app.formats.records import Records
from stream_app.kafka import batches, connection
from stream_app.kafka.cluster import Cluster
from stream_app.logs import configure_logs
from stream_app.web.server import serving
from stream_app.wire.parcel import decode_routed, pack
from stream_app.wire.rows import Rows, by_key
from stream_app.worker.app import Worker
from stream_app.worker.open_files import claim_open_files

log = logging.getLogger(__name__)

# Together within the 30 seconds that Kubernetes and Docker are commonly told to wait.
DRAIN_SECONDS = 15
LEAVE_SECONDS = 5
_COMPILING = "Compiling the estimators, which takes up to a minute, once after an install"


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
            await worker.context.prepare()
            notice = asyncio.get_running_loop().call_later(3, log.info, _COMPILING)
            await asyncio.to_thread(warm_up, list(worker.context.models.values()))
            notice.cancel()
            log.info(
                'Reading "%s" as "%s"; serving %s',
                settings.kafka.observations,
                settings.kafka.id,
                url,
            )
            gc.freeze()  # start-up's objects are here to stay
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


def warm_up(models: list[Model]) -> None:
    """Compile before joining the group: on a first run that takes long enough to stall it."""
    batches.warm_up()
    ObservationDecoder(Fields(record_key=True)).decode(Records.of([(b"", b"{}"), (b"", b"[]")]))
    for model in models:
        places, values = np.arange(1000), np.random.default_rng(0).random((1000, model.width - 1))
        [(_, rows)] = Rows.of([""], 0 * places, places, np.ones(1000), values).split([0], 1)
        [(key, table)] = by_key([decode_routed(pack(0, "", False, rows)[0]).open()])  # type: ignore[union-attr]
        curve = Curve.new(model, key)
        curve.update(table)
        Curve.restore(model, curve.state(curve.snapshot(), 0)).snapshot()
