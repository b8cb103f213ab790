"""The requests that a reader makes of a Confluent-compatible schema registry.

An answer is a schema, Absent, Forbidden or a refused login. Anything else is a ConnectionError,
which says nothing about the schema.
"""

import base64
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from stream_app.config.settings import SchemaRegistrySettings
from stream_app.errors import UserError
from stream_app.formats.typed.framing import SchemaId
from stream_app.kafka.connection import describe

_REQUEST_SECONDS = 10
_NOT_FOUND = {40401, 40402, 40403}  # subject, version, schema


class Reference(msgspec.Struct, frozen=True):
    name: str
    subject: str
    version: int


class Stored(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[Reference] | None = None
    id: int | None = None


class _Failure(msgspec.Struct):
    error_code: int


class Absent(Exception):
    """The registry says that it has no such schema."""


class Forbidden(Exception):
    """Status 403. Redpanda gives it for an id that does not exist, too."""


def schema_path(schema_id: SchemaId) -> str:
    return f"/schemas/{'ids' if isinstance(schema_id, int) else 'guids'}/{schema_id}"


def version_path(subject: str, version: int | str) -> str:
    return f"/subjects/{quote(subject, safe='')}/versions/{version}"


class RegistryClient:
    def __init__(self, settings: SchemaRegistrySettings) -> None:
        self._url, self._headers, self._tls = _connection(settings)
        self.place = f"The schema registry at {self._url}"

    @asynccontextmanager
    async def session(self) -> AsyncIterator["Session"]:
        timeout = aiohttp.ClientTimeout(total=_REQUEST_SECONDS)
        connector = aiohttp.TCPConnector(ssl=self._tls)
        async with aiohttp.ClientSession(
            connector=connector, headers=self._headers, timeout=timeout
        ) as http:
            yield Session(http, self._url, self.place)


class Session(NamedTuple):
    http: aiohttp.ClientSession
    url: str
    place: str

    async def get(self, path: str, **query: str) -> Stored:
        place, url = self.place, URL(self.url + path, encoded=True).with_query(query)
        try:
            async with self.http.get(url, allow_redirects=False) as response:
                status, body = response.status, await response.read()
        except aiohttp.ClientConnectorCertificateError:
            raise UserError(
                f"{place} has an untrusted certificate; check registry.ca_file."
            ) from None
        except (aiohttp.ClientError, OSError) as error:
            raise ConnectionError(f"{place} does not answer ({describe(error)})") from None
        if status == 401:
            raise UserError(f"{place} refused us (401); check registry.username and the password.")
        if status == 403:
            raise Forbidden(path)
        try:
            if status == 200:
                return msgspec.json.decode(body, type=Stored)
            if status == 404 and msgspec.json.decode(body, type=_Failure).error_code in _NOT_FOUND:
                raise Absent(path)
        except (msgspec.DecodeError, UnicodeError):
            pass  # a proxy's page
        raise ConnectionError(f"{place} answers {path} with status {status} and no schema")


def _connection(settings: SchemaRegistrySettings) -> tuple[str, dict[str, str], ssl.SSLContext]:
    """The base URL without any login in it, the headers, and what to trust."""
    try:
        url = URL(settings.url or "")
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or url.query_string or url.fragment:
        raise UserError("registry.url is not of the form https://HOST:PORT.")
    headers = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
    if user := settings.username or url.user:
        password = settings.password.get_secret_value() if settings.password else url.password
        login = base64.b64encode(f"{user}:{password or ''}".encode()).decode()
        headers["Authorization"] = f"Basic {login}"
    try:
        tls = ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise UserError(
            f'Cannot load registry.ca_file "{settings.ca_file}": {error.strerror}.'
        ) from None
    return str(url.with_user(None)).rstrip("/"), headers, tls
