"""Probes and metrics."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from stream_app.errors import UserError
from stream_app.worker.app import Worker


@asynccontextmanager
async def serving(worker: Worker) -> AsyncIterator[str]:
    """Serve HTTP, and give the address at which other workers reach this one."""

    async def healthz(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(request: web.Request) -> web.Response:
        return (
            web.Response(text="ok\n")
            if worker.ready
            else web.Response(status=503, text="not ready\n")
        )

    async def metrics(request: web.Request) -> web.Response:
        body = generate_latest(worker.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    settings = worker.settings.web
    app = web.Application()
    app.add_routes(
        [web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, settings.host, settings.port).start()
        except OSError as error:
            raise UserError(
                f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}. Set --port."
            ) from None
        yield settings.advertise or f"http://{settings.host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
