"""Every route, and what all responses have in common."""

from pathlib import Path
from typing import Any

import msgspec
from aiohttp import hdrs, web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from stream_app.web.access import Access
from stream_app.web.api import OPERATIONS, Api, Operation
from stream_app.web.openapi import describe_api
from stream_app.web.parameters import read_query
from stream_app.web.peers import PEER_PATH, Peers
from stream_app.web.replies import Problem, Refusal
from stream_app.worker.app import Worker

_STATIC = Path(__file__).parent / "static"
_ANY_KEY = r"{key:[\s\S]*}"  # slashes and line ends included
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def build_app(worker: Worker, access: Access, peers: Peers) -> web.Application:
    api = Api(worker, peers)

    async def healthz(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(request: web.Request) -> web.Response:
        if worker.ready:
            return web.Response(text="ok\n")
        return web.Response(status=503, text="not ready\n")

    async def page(request: web.Request) -> web.FileResponse:
        return web.FileResponse(_STATIC / "index.html")

    async def openapi(request: web.Request) -> web.Response:
        return _json(describe_api())

    async def metrics(request: web.Request) -> web.Response:
        access.admit(request)  # they name keys, and carry quantiles
        worker.metrics.ready.set(worker.ready)
        body = generate_latest(worker.metrics.registry)
        return web.Response(body=body, headers={hdrs.CONTENT_TYPE: CONTENT_TYPE_PLAIN_0_0_4})

    async def peer(request: web.Request) -> web.Response:
        return _json(await peers.receive(request))

    def route(operation: Operation) -> web.RouteDef:
        async def handle(request: web.Request) -> web.Response:
            access.admit(request)
            query = read_query(request, operation.query)
            return _json(await operation.run(api, query, **request.match_info))

        return web.get(operation.path.replace("{key}", _ANY_KEY), handle)

    app = web.Application(middlewares=[_errors_as_json])
    app.on_response_prepare.append(_add_headers)
    open_to_all = [
        web.get("/", page),
        web.static("/static", _STATIC),
        web.get("/healthz", healthz),
        web.get("/readyz", readyz),
        web.get("/api/openapi.json", openapi),
    ]
    guarded = [web.get("/metrics", metrics), web.post(PEER_PATH, peer), *map(route, OPERATIONS)]
    app.add_routes([*open_to_all, *guarded])
    return app


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as refusal:
        response = _json(Problem(str(refusal)), refusal.status)
    except UnicodeEncodeError:
        response = _json(Problem("The address is not UTF-8. Percent-encode it."), 400)
    except web.HTTPClientError as error:
        response = _json(Problem(f"{error.reason}. See /api/openapi.json."), error.status)
        if allowed := error.headers.get(hdrs.ALLOW):
            response.headers[hdrs.ALLOW] = allowed
    if response.status == 401:
        response.headers[hdrs.WWW_AUTHENTICATE] = "Bearer"
    if response.status in (429, 503):
        response.headers[hdrs.RETRY_AFTER] = "1"
    return response


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _json(value: Any, status: int = 200) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type="application/json")
