"""Schemas from a Confluent-compatible registry, learned before their records are decoded.

Only the registry's own word makes a record a dead letter: that it has no such schema, or a schema
that cannot be used. While it does not answer, the records wait.
"""

import asyncio
import base64
import logging
import ssl
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from stream_app.config.settings import MEGABYTE, SchemaRegistrySettings
from stream_app.errors import UserError
from stream_app.formats.limits import Reason, Unusable
from stream_app.formats.records import Records
from stream_app.kafka.connection import describe

log = logging.getLogger(__name__)

MAX_SCHEMA_BYTES = 2 * MEGABYTE  # with those that it refers to
MAX_REFERENCES = 200

_REQUEST_SECONDS = 10
_LONGEST_PAUSE_SECONDS = 5
_AT_ONCE = 8
_CACHED_SCHEMAS = 1000
_REFUSAL_SECONDS = 5  # an id that the registry lacks now may be given out later
_REPLICA_SECONDS = 0.5
_NOT_FOUND = {40401, 40402, 40403}  # subject, version, schema


class _Reference(msgspec.Struct, frozen=True):
    subject: str
    version: int


class _Stored(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None


class _Failure(msgspec.Struct):
    error_code: int


class _NoSuchSchema(Exception):
    pass


class SchemaRegistry:
    """`await learn(records)`, and then `unframe` reads each of their framed values."""

    def __init__(self, settings: SchemaRegistrySettings) -> None:
        try:
            from stream_app.formats import avro
        except ModuleNotFoundError:
            raise UserError("avro.url is set: install livecurve with its [avro] extra.") from None
        self._avro = avro
        self._url, self._headers, self._tls = _connection(settings)
        self._schemas: dict[int, avro.Schema] = {}
        self._refused: dict[int, tuple[float, str]] = {}  # until when, and why

    def unframe(self, value: bytes) -> dict[str, Any]:
        number = self._avro.schema_id(value)
        if schema := self._schemas.get(number):
            return schema.read(value)
        raise Unusable(Reason.INVALID_AVRO, f"schema {number} {self._refused[number][1]}")

    async def learn(self, records: Records) -> None:
        """Fetch the schemas that are new. Raises UserError if the registry does not answer."""
        try:
            await self._learn(records)
        except ConnectionError as error:
            raise UserError(f"{error}. Check avro.url.") from None

    async def learn_patiently(self, records: Records, on_failure: Callable[[], None]) -> None:
        """The same, but waiting out an outage."""
        failures = 0
        while True:
            try:
                await self._learn(records)
                break
            except ConnectionError as error:
                if not failures:
                    log.warning("%s. Records wait for it.", error)
                on_failure()
                await asyncio.sleep(min(0.2 * 2 ** min(failures, 10), _LONGEST_PAUSE_SECONDS))
                failures += 1
        if failures:
            log.info("The schema registry answers again")

    async def _learn(self, records: Records) -> None:
        wanted, now = self._avro.schema_ids(records), time.monotonic()
        if wanted <= self._schemas.keys():
            return
        self._refused = {n: refusal for n, refusal in self._refused.items() if refusal[0] > now}
        if len(self._schemas) > _CACHED_SCHEMAS:
            self._schemas = {n: self._schemas[n] for n in wanted & self._schemas.keys()}
        absent = await self._fetch_all(wanted - self._schemas.keys() - self._refused.keys())
        if absent and not self._refused:
            await asyncio.sleep(_REPLICA_SECONDS)  # a replica may be a moment behind
            absent = await self._fetch_all(absent)
        for number in absent:
            self._refuse(number, "is not in the registry")

    async def _fetch_all(self, numbers: set[int]) -> set[int]:
        """Returns the ids that the registry does not have."""
        absent: set[int] = set()
        waiting = iter(numbers)

        async def fetch_some(session: aiohttp.ClientSession) -> None:
            for number in waiting:
                try:
                    if number >> 31:  # the registry's ids are signed 32-bit numbers
                        raise _NoSuchSchema
                    texts = await self._texts(session, f"/schemas/ids/{number}", set(), [])
                    self._schemas[number] = self._avro.Schema.parse(texts)
                except _NoSuchSchema:
                    absent.add(number)
                except Unusable as fault:
                    self._refuse(number, fault.detail)

        timeout = aiohttp.ClientTimeout(total=_REQUEST_SECONDS)
        async with aiohttp.ClientSession(headers=self._headers, timeout=timeout) as session:
            lanes = [fetch_some(session) for _ in range(min(_AT_ONCE, len(numbers)))]
            for failure in filter(None, await asyncio.gather(*lanes, return_exceptions=True)):
                raise failure
        return absent

    def _refuse(self, number: int, why: str) -> None:
        self._refused[number] = (time.monotonic() + _REFUSAL_SECONDS, why)

    async def _texts(
        self, session: aiohttp.ClientSession, path: str, seen: set[_Reference], texts: list[str]
    ) -> list[str]:
        """Add a schema's text to `texts`, after those that it refers to."""
        stored = await self._get(session, path)
        if stored.schema_type not in (None, "AVRO"):
            raise Unusable(Reason.INVALID_AVRO, f"is {stored.schema_type}, and only Avro is read")
        for reference in stored.references or ():
            if reference not in seen:
                seen.add(reference)
                if len(seen) > MAX_REFERENCES:
                    raise Unusable(Reason.INVALID_AVRO, f"refers to over {MAX_REFERENCES} others")
                # A deleted version still describes the records that were written with it.
                version = f"{quote(reference.subject, safe='')}/versions/{reference.version}"
                await self._texts(session, f"/subjects/{version}?deleted=true", seen, texts)
        texts.append(stored.schema)
        if sum(map(len, texts)) > MAX_SCHEMA_BYTES:
            raise Unusable(Reason.INVALID_AVRO, f"is over {MAX_SCHEMA_BYTES} bytes")
        return texts

    async def _get(self, session: aiohttp.ClientSession, path: str) -> _Stored:
        place = f"The schema registry at {self._url}"
        try:
            url = URL(self._url + path, encoded=True)
            async with session.get(url, ssl=self._tls, allow_redirects=False) as response:
                status, body = response.status, await response.read()
        except aiohttp.ClientConnectorCertificateError:
            raise UserError(f"{place} has an untrusted certificate; check avro.ca_file.") from None
        except (aiohttp.ClientError, OSError) as error:
            raise ConnectionError(f"{place} does not answer ({describe(error)})") from None
        if status in (401, 403):
            raise UserError(f"{place} refused us ({status}); check avro.username and the password.")
        try:
            if status == 200:
                return msgspec.json.decode(body, type=_Stored)
            if status == 404 and msgspec.json.decode(body, type=_Failure).error_code in _NOT_FOUND:
                raise _NoSuchSchema
        except (msgspec.DecodeError, UnicodeError):
            pass  # a proxy's page, which says nothing about the schema
        raise ConnectionError(f"{place} answers {path} with status {status} and no schema")


def _connection(settings: SchemaRegistrySettings) -> tuple[str, dict[str, str], ssl.SSLContext]:
    """The base URL without any login in it, the headers, and what to trust."""
    try:
        url = URL(settings.url or "")
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or url.query_string or url.fragment:
        raise UserError("avro.url is not of the form https://HOST:PORT.")
    headers = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
    if user := settings.username or url.user:
        password = settings.password.get_secret_value() if settings.password else url.password
        login = base64.b64encode(f"{user}:{password or ''}".encode()).decode()
        headers["Authorization"] = f"Basic {login}"
    try:
        tls = ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise UserError(
            f'Cannot load avro.ca_file "{settings.ca_file}": {error.strerror}.'
        ) from None
    return str(url.with_user(None)).rstrip("/"), headers, tls
