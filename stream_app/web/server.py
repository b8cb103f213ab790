"""Listening, and the address that this worker gives the others."""

import asyncio
import ipaddress
import logging
import os
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiokafka.conn import collect_hosts
from yarl import URL

from stream_app.config import Settings
from stream_app.config.settings import WebSettings
from stream_app.errors import UserError
from stream_app.web.access import Access
from stream_app.web.parameters import MAX_REQUEST_LINE
from stream_app.web.peers import WORKER_URL, Peers
from stream_app.web.routes import build_app
from stream_app.worker.app import Worker

log = logging.getLogger(__name__)
# A malformed request is answered with 400. Logged, it would fill the log and could quote a token.
# Nor is a client that leaves in mid-request any fault of ours.
_CLIENTS_FAULTS = (HttpProcessingError, ConnectionResetError)
log.addFilter(lambda line: not (line.exc_info and isinstance(line.exc_info[1], _CLIENTS_FAULTS)))


@asynccontextmanager
async def serving(worker: Worker, most_clients: int) -> AsyncIterator[str]:
    """Serve HTTP, and give the address at which other workers reach this one."""
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_listen(worker.settings.web))
        host, port = listener.getsockname()[:2]
        access = Access(worker.settings.web, host)
        url = await asyncio.to_thread(advertised_url, worker.settings, host, port)
        peers = Peers(worker, url, access)
        stack.push_async_callback(peers.close)
        runner = web.AppRunner(
            build_app(worker, access, peers),
            logger=log,
            access_log=None,
            shutdown_timeout=1,
            max_line_size=MAX_REQUEST_LINE,
        )
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        server = await asyncio.get_running_loop().create_server(
            partial(_admit, runner, most_clients), sock=listener, backlog=most_clients
        )
        stack.callback(server.close)
        yield url


def _admit(runner: web.AppRunner, most_clients: int) -> web.RequestHandler:
    """A handler for a new connection, for which the oldest make room.

    To turn the new one away instead would let idle or slow clients lock the probes out.
    """
    assert runner.server
    transports = (handler.transport for handler in runner.server.connections)
    connected = [each for each in transports if each and not each.is_closing()]
    for oldest in connected[: max(len(connected) + 1 - most_clients, 0)]:
        oldest.abort()  # `close` would wait for a slow reader
    return runner.server()


def advertised_url(settings: Settings, host: str, port: int) -> str:
    """For a wildcard host, the address from which this machine reaches Kafka."""
    if given := settings.web.advertise:
        if not WORKER_URL.fullmatch(given.rstrip("/")):
            raise UserError(f'web.advertise = "{given}" is not of the form http://HOST:PORT.')
        return given.rstrip("/")
    bound = ipaddress.ip_address(host)
    if bound.is_unspecified:
        host = _address_towards(settings.kafka.brokers, bound.version)
    return str(URL.build(scheme="http", host=host, port=port))


def _address_towards(brokers: str, version: int) -> str:
    wanted = socket.AF_INET if version == 4 else socket.AF_UNSPEC
    for host, port, _ in collect_hosts(brokers.replace(" ", ""), randomize=False):
        try:
            family, kind, _, _, address = socket.getaddrinfo(host, port, wanted, socket.SOCK_DGRAM)[
                0
            ]
            with socket.socket(family, kind) as probe:
                probe.connect(address)  # picks a route, and sends nothing
                return str(probe.getsockname()[0])
        except OSError:
            continue
    raise UserError("Cannot tell this worker's address. Set web.advertise to http://HOST:PORT.")


def _listen(settings: WebSettings) -> socket.socket:
    host, port = settings.host, settings.port
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except (OSError, ValueError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number).lower() if number > 0 else "no such address"
        raise UserError(
            f"Cannot listen on {host}:{port}: {cause}. Choose another --port or web.host."
        ) from None
