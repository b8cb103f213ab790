"""Putting a question to the owners of shards: this worker, or the others of its Kafka group."""

import asyncio
import logging
import math
import re
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import aiohttp
import msgspec
from aiohttp import web
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment

from stream_app.kafka import connection
from stream_app.web import questions
from stream_app.web.access import SIGNATURE_HEADER, Access
from stream_app.web.questions import Answer, Question
from stream_app.web.replies import Problem, Refusal
from stream_app.worker.app import Worker

log = logging.getLogger(__name__)

PEER_PATH = "/peer"
WORKER_URL = re.compile(r"https?://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(:\d{1,5})?")

_OWNERS_SECONDS = 1  # how long the group's assignment is trusted, and waited for
_TIMEOUT = aiohttp.ClientTimeout(total=10, sock_connect=2)
_CLOCK_SKEW_SECONDS = 300
_MAX_ANSWER_BYTES = 32 << 20
_MAX_WAITING = 256


class Forwarded(msgspec.Struct):
    """A question between workers. All of it is signed."""

    group: str
    recipient: str
    sent: float
    shards: list[int]
    question: Question


class Gathered(NamedTuple):
    answers: list[Answer]
    missing: dict[int, str]  # why, by shard


class Peers:
    def __init__(self, worker: Worker, url: str, access: Access) -> None:
        self._worker = worker
        self._kafka = worker.settings.kafka
        self._url = url
        self._access = access
        self._session = aiohttp.ClientSession(
            timeout=_TIMEOUT, cookie_jar=aiohttp.DummyCookieJar(), auto_decompress=False
        )
        self._owners: dict[int, str] = {}
        self._described = -math.inf
        self._describing = asyncio.Lock()
        self._turn = asyncio.Lock()
        self._rested_at = 0.0
        self._waiting = 0

    async def close(self) -> None:
        await self._session.close()

    async def ask(self, question: Question, shards: Iterable[int]) -> Gathered:
        shards = list(shards)
        here = [shard for shard in shards if shard in self._worker.partitions.owners]
        elsewhere: dict[str | None, list[int]] = defaultdict(list)
        if others := [shard for shard in shards if shard not in self._worker.partitions.owners]:
            await self._find_owners()
        for shard in others:
            elsewhere[self._owners.get(shard)].append(shard)
        missing = dict.fromkeys(shards, "it is recovering, or moving between workers")

        async def ask_owner(url: str, owned: list[int]) -> Answer:
            try:
                return await self._forward(url, question, owned)
            except (aiohttp.ClientError, OSError, msgspec.DecodeError) as error:
                why = f"its owner at {url} did not answer ({connection.describe(error)})"
                missing.update(dict.fromkeys(owned, why))
                return Answer([])

        asked = [ask_owner(url, owned) for url, owned in elsewhere.items() if url]
        answers = await asyncio.gather(self._answer(question, here), *asked)
        for answer in answers:
            for shard in answer.shards:
                missing.pop(shard, None)
        return Gathered(answers, missing)

    async def receive(self, request: web.Request) -> Answer:
        """Answer another worker's question."""
        body = await request.read()
        self._access.admit_peer(request, body)
        try:
            forwarded = msgspec.json.decode(body, type=Forwarded)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Refusal(422, f"Not a question that this release knows: {error}.") from None
        if (forwarded.group, forwarded.recipient) != (self._kafka.id, self._url):
            raise Refusal(421, "Another worker has this address; check web.advertise.")
        if abs(time.time() - forwarded.sent) > _CLOCK_SKEW_SECONDS:
            raise Refusal(401, f"The workers' clocks differ by over {_CLOCK_SKEW_SECONDS} seconds.")
        return await self._answer(forwarded.question, forwarded.shards)

    async def _answer(self, question: Question, shards: list[int]) -> Answer:
        """Answers take turns, and at most half the time, so that queries never stop the stream."""
        if not shards:
            return Answer([])
        if self._waiting >= _MAX_WAITING:
            raise Refusal(429, f"{_MAX_WAITING} queries are waiting. Try again shortly.")
        self._waiting += 1
        try:
            async with self._turn:
                await asyncio.sleep(max(self._rested_at - time.monotonic(), 0))
                started = time.monotonic()
                try:
                    return await questions.answer(self._worker, question, shards)
                finally:
                    self._rested_at = 2 * time.monotonic() - started
        finally:
            self._waiting -= 1

    async def _forward(self, url: str, question: Question, shards: list[int]) -> Answer:
        if url == self._url:
            raise ConnectionError("that is this worker's address too; check web.host if it lasts")
        body = msgspec.json.encode(Forwarded(self._kafka.id, url, time.time(), shards, question))
        headers = {SIGNATURE_HEADER: self._access.sign(body), "Accept-Encoding": "identity"}
        async with self._session.post(
            url + PEER_PATH, data=body, headers=headers, allow_redirects=False
        ) as response:
            if (response.content_length or math.inf) > _MAX_ANSWER_BYTES:
                raise ConnectionError(f"status {response.status}, and no answer of a fit size")
            reply = await response.read()
        # Decoded, never relayed as it came: the address is only a claim.
        if response.status == 200:
            return msgspec.json.decode(reply, type=Answer)
        problem = msgspec.json.decode(reply, type=Problem)
        if response.status in (400, 429):
            raise Refusal(response.status, problem.error)
        raise ConnectionError(problem.error)

    async def _find_owners(self) -> None:
        """While the group rebalances or Kafka is away, the last known owners are the best guess."""
        async with self._describing:
            if time.monotonic() - self._described < _OWNERS_SECONDS:
                return
            try:
                admin = self._worker.context.cluster.admin
                async with asyncio.timeout(_OWNERS_SECONDS):
                    (described,) = await admin.describe_consumer_groups([self._kafka.id])
            except connection.PASSING as error:
                log.debug("Cannot describe the group: %s", connection.describe(error))
            else:
                _, _, _, _, _, members, *_ = described.groups[0]
                for _, client_id, _, _, assignment in members:
                    if assignment and WORKER_URL.fullmatch(client_id):
                        owned = dict(ConsumerProtocolMemberAssignment.decode(assignment).assignment)
                        self._owners |= dict.fromkeys(owned.get(self._kafka.routed, ()), client_id)
            self._described = time.monotonic()
