"""The server alone, around a worker that has joined no group."""

import asyncio
import socket
import time
from contextlib import asynccontextmanager, suppress

import aiohttp
import msgspec
import pytest
import uvloop
from aiohttp import web
from aiohttp.test_utils import TestServer
from yarl import URL

from stream_app.config import load_settings
from stream_app.errors import UserError
from stream_app.kafka.cluster import Cluster
from stream_app.web.access import SIGNATURE_HEADER, Access
from stream_app.web.peers import WORKER_URL, Forwarded, Peers
from stream_app.web.questions import AskTotals
from stream_app.web.server import advertised_url, serving
from stream_app.worker.app import Worker


@pytest.fixture
def served(tmp_path):
    @asynccontextmanager
    async def serve(**given):
        settings = load_settings(web={"port": 0} | given)
        worker = Worker(settings, Cluster(settings.kafka), tmp_path)  # never connected
        async with serving(worker, most_clients=20) as url, aiohttp.ClientSession(url) as session:
            yield worker, url, session

    return serve


def status_of(served, path, headers, **settings):
    async def run():
        async with served(**settings) as (_, _, session):
            return (await session.get(path, headers=headers)).status

    return asyncio.run(run())


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.7"])
def test_beyond_loopback_takes_a_token_or_an_opt_out(host):
    def access(**settings):
        return Access(load_settings(web={"host": host} | settings).web, host)

    for settings in ({}, {"token": ""}):
        with pytest.raises(UserError, match=r"beyond loopback. Set web.token .* web.public"):
            access(**settings)
    assert access(token="t") and access(public=True)


@pytest.mark.parametrize("path", ["/metrics", "/api/schemas/snapshot.json"])
@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:6066", 200),
        ("127.0.0.1", 200),
        ("[::1]:6066", 200),
        ("rebound.example:6066", 403),
        ("localhost.example", 403),
        ("127.0.0.1.example", 403),
    ],
)
def test_without_a_token_only_local_names_are_served(served, path, host, status):
    assert status_of(served, path, {"Host": host}) == status


def test_a_token_or_the_opt_out_allows_any_name(served):
    proxied = {"Host": "curves.example"}
    assert status_of(served, "/metrics", proxied, public=True) == 200
    assert status_of(served, "/metrics", proxied | {"Authorization": "bearer ü"}, token="ü") == 200
    assert status_of(served, "/metrics", proxied, token="ü", public=True) == 401


def test_a_worker_that_is_starting_is_alive_but_not_ready(served):
    statuses = [
        status_of(served, path, {}) for path in ("/healthz", "/readyz", "/api/models/m/keys")
    ]
    assert statuses == [200, 503, 503]


def test_a_port_in_use_is_one_line(served):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(UserError) as refusal:
            status_of(served, "/", {}, port=port)
    assert str(refusal.value) == (
        f"Cannot listen on 127.0.0.1:{port}: address already in use."
        " Choose another --port or web.host."
    )


def test_the_advertised_address_is_never_a_wildcard():
    with socket.create_server(("127.0.0.1", 0)) as broker:
        kafka = {"brokers": f"127.0.0.1:{broker.getsockname()[1]}"}
        settings = load_settings(kafka=kafka)
        assert advertised_url(settings, "0.0.0.0", 80) == "http://127.0.0.1"
        assert advertised_url(settings, "::", 6066) == "http://127.0.0.1:6066"
    assert advertised_url(settings, "::1", 6066) == "http://[::1]:6066"
    given = load_settings(web={"advertise": "https://w1.example:8443/"})
    assert advertised_url(given, "0.0.0.0", 6066) == "https://w1.example:8443"
    with pytest.raises(UserError, match="http://HOST:PORT"):
        advertised_url(load_settings(web={"advertise": "w1:6066"}), "0.0.0.0", 6066)


@pytest.mark.parametrize("claim", ["rdkafka", "http://a/admin#", "http://u:p@a", "ftp://a"])
def test_only_a_bare_address_is_taken_for_a_worker(claim):
    assert not WORKER_URL.fullmatch(claim)


def test_a_question_is_good_for_one_recipient_group_and_time(served):
    async def run():
        async with served(token="t") as (worker, url, session):
            sound = Forwarded("livecurve", url, time.time(), [0], AskTotals())

            async def post(token="t", **changes):
                body = msgspec.json.encode(msgspec.structs.replace(sound, **changes))
                signer = Access(load_settings(web={"token": token}).web, "127.0.0.1")
                headers = {SIGNATURE_HEADER: signer.sign(body)}
                return (await session.post("/peer", data=body, headers=headers)).status

            assert await post() == 200
            assert await post(token="other") == 401
            assert await post(recipient="http://127.0.0.1:1") == 421
            assert await post(group=worker.settings.kafka.id + "2") == 421
            assert await post(sent=time.time() - 600) == 401

    asyncio.run(run())


@pytest.mark.parametrize("status", [200, 307])
def test_a_false_owner_gets_no_token_and_is_neither_followed_nor_relayed(served, status):
    seen = []

    async def owner(request):
        seen.append((request.path, str(request.headers) + await request.text()))
        return web.Response(status=status, text="private", headers={"Location": "/elsewhere"})

    async def run():
        app = web.Application()
        app.router.add_route("*", "/{any}", owner)
        async with TestServer(app) as other, served(token="s3cret") as (worker, url, _):
            peers = Peers(worker, url, Access(worker.settings.web, "127.0.0.1"))
            peers._owners, peers._described = {0: f"http://127.0.0.1:{other.port}"}, float("inf")
            gathered = await peers.ask(AskTotals(), [0])
            await peers.close()
            return gathered

    missing = asyncio.run(run()).missing
    assert "did not answer" in missing[0] and "private" not in missing[0]
    ((path, request),) = seen
    assert path == "/peer" and "s3cret" not in request


def test_past_the_limit_of_waiting_queries_the_answer_is_429(served):
    async def run():
        async with served() as (worker, url, _):
            peers = Peers(worker, url, Access(worker.settings.web, "127.0.0.1"))
            asked = (peers._answer(AskTotals(), [0]) for _ in range(300))
            answers = await asyncio.gather(*asked, return_exceptions=True)
            await peers.close()
            return [getattr(answer, "status", 200) for answer in answers]

    assert asyncio.run(run()) == [200] * 256 + [429] * 44


def test_an_overlong_request_is_refused_and_not_logged(served, caplog):
    assert status_of(served, "/api/models?" + "a" * 70_000, {}) == 400
    assert caplog.records == []


@pytest.mark.parametrize(
    "unfinished",
    [
        b"",
        b"GET /healthz HTT",
        b"POST /peer HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{",
    ],
)
def test_slow_clients_make_room_for_new_ones(served, caplog, unfinished):
    async def is_closed(reader):
        with suppress(ConnectionResetError):
            return await reader.read() == b""
        return True

    async def run():
        async with served() as (_, url, session), asyncio.timeout(60):
            slow = []
            for _ in range(60):
                slow.append(await asyncio.open_connection("127.0.0.1", URL(url).port))
                slow[-1][1].write(unfinished)
            assert (await session.get("/healthz")).status == 200
            assert all([await is_closed(reader) for reader, _ in slow[:30]])
            assert not slow[-1][0].at_eof()
            for _, writer in slow:
                writer.close()

    uvloop.run(run())
    assert not caplog.records
