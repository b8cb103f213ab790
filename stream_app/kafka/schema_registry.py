"""Schemas from a registry, learned before their records are decoded.

Only the registry's own word makes a record a dead letter: that it has no such schema, or a schema
that cannot be used. While it does not answer, the records wait.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from stream_app.config.settings import MEGABYTE, Settings
from stream_app.errors import UserError
from stream_app.formats.encodings import Encodings, Role
from stream_app.formats.limits import Reason, Unusable
from stream_app.formats.records import Records
from stream_app.formats.typed.framing import SchemaId
from stream_app.formats.typed.schema import KINDS, Document, Schema, parse_schema
from stream_app.kafka.registry_client import (
    Absent,
    Forbidden,
    Reference,
    RegistryClient,
    Session,
    Stored,
    schema_path,
    version_path,
)

log = logging.getLogger(__name__)

MAX_SCHEMA_BYTES = 2 * MEGABYTE  # with those that it refers to
MAX_REFERENCES = 200

_LONGEST_PAUSE_SECONDS = 5
_AT_ONCE = 8
_CACHED_SCHEMAS = 1000  # past this, those are dropped that none of the last batches wanted
_RECENT_BATCHES = 1000
_ABSENCE_SECONDS = 1  # an id that the registry lacks now may be given out later
_REPLICA_SECONDS = 0.5

Wanted = dict[SchemaId, Role]


class SchemaRegistry:
    """`await learn(records)`, and then a decoder that has `encodings` can read them.

    Without `registry.url` there is nothing to learn, and `encodings` serves all the same.
    """

    def __init__(self, settings: Settings) -> None:
        self._client = RegistryClient(settings.registry) if settings.registry.url else None
        self._topic = settings.kafka.observations
        self._forbidden_is_unknown = settings.registry.forbidden_is_unknown
        self.encodings = Encodings(
            settings.kafka.key_format,
            has_registry=self._client is not None,
            keys_are_read=any(model.key is None for model in settings.model),
        )
        self._schemas = self.encodings.schemas
        self._batches = 0
        self._last_wanted: dict[SchemaId, int] = {}  # by which batch
        self._absent_until: dict[SchemaId, float] = {}
        self._last_read: dict[Role, SchemaId] = {}
        self._has_doubted_keys = False

    async def learn(self, records: Records) -> None:
        """Fetch the schemas that are new. Raises UserError if the registry does not answer."""
        try:
            await self._learn(self._wanted(records))
        except ConnectionError as error:
            raise UserError(f"{error}. Check registry.url.") from None
        self._doubt_keys(records)

    async def learn_patiently(self, records: Records, on_failure: Callable[[], None]) -> None:
        """The same, but waiting out an outage."""
        wanted, failures = self._wanted(records), 0
        while True:
            try:
                await self._learn(wanted)
                break
            except ConnectionError as error:
                if not failures:
                    log.warning("%s. Records wait for it.", error)
                on_failure()
                await asyncio.sleep(min(0.2 * 2 ** min(failures, 10), _LONGEST_PAUSE_SECONDS))
                failures += 1
        if failures:
            log.info("The schema registry answers again")
        self._doubt_keys(records)

    def _wanted(self, records: Records) -> Wanted:
        wanted = self.encodings.wanted(records) if self._client else {}
        self._batches += 1
        self._last_wanted |= dict.fromkeys(wanted, self._batches)
        if len(self._last_wanted) > _CACHED_SCHEMAS and self._batches % _RECENT_BATCHES == 0:
            for schema_id, batch in list(self._last_wanted.items()):
                if batch < self._batches - _RECENT_BATCHES:
                    for table in (self._last_wanted, self._schemas, self._absent_until):
                        table.pop(schema_id, None)
        return wanted

    async def _learn(self, wanted: Wanted) -> None:
        now = time.monotonic()
        new = {
            schema_id: role
            for schema_id, role in wanted.items()
            if schema_id not in self._schemas or self._absent_until.get(schema_id, now) < now
        }
        if not (new and self._client):
            return
        async with self._client.session() as session:
            denied = await self._fetch_all(session, new)
            if not self._forbidden_is_unknown:
                forbidden = {new[i]: why for i, why in denied.items() if isinstance(why, Forbidden)}
                for role, denial in forbidden.items():
                    await self._require_access(session, role, denial)
            # A replica may be a moment behind, or access may have come back this moment.
            if doubted := {i: new[i] for i in denied if i not in self._absent_until}:
                await asyncio.sleep(_REPLICA_SECONDS)
                again = await self._fetch_all(session, doubted)
                denied = {i: why for i, why in denied.items() if i in again or i not in doubted}
        for schema_id, why in denied.items():
            hidden = ", or is hidden from this login" * isinstance(why, Forbidden)
            self._schemas[schema_id] = Unusable(
                Reason.UNKNOWN_SCHEMA, f"is not in the registry{hidden}"
            )
            self._absent_until[schema_id] = time.monotonic() + _ABSENCE_SECONDS

    async def _fetch_all(self, session: Session, wanted: Wanted) -> dict[SchemaId, Exception]:
        """Returns the ids that the registry denies having, or denies us."""
        denied: dict[SchemaId, Exception] = {}
        waiting = iter(wanted.items())

        async def fetch_some() -> None:
            for schema_id, role in waiting:
                try:
                    self._schemas[schema_id] = await _fetch(session, schema_id)
                    self._last_read[role] = schema_id
                except Unusable as fault:
                    self._schemas[schema_id] = Unusable(*fault.args)
                except (Absent, Forbidden) as denial:
                    denied[schema_id] = denial
                    continue
                self._absent_until.pop(schema_id, None)

        lanes = [fetch_some() for _ in range(min(_AT_ONCE, len(wanted)))]
        for failure in filter(None, await asyncio.gather(*lanes, return_exceptions=True)):
            raise failure
        return denied

    async def _require_access(self, session: Session, role: Role, denial: Exception) -> None:
        """Stop unless we may read the topic's schemas, lest a lost right make it dead letters."""
        subject = f"{self._topic}-{role}"
        with suppress(Absent, Forbidden):
            if (latest := (await session.get(version_path(subject, "latest"))).id) is not None:
                await session.get(schema_path(latest))
                return
        with suppress(Absent, Forbidden):
            if role in self._last_read:
                await session.get(schema_path(self._last_read[role]))
                return
        raise UserError(
            f"{session.place} refused us {denial} (403), and shows us no schema of the topic's"
            f' {role}s. Check registry.username, and that it may read the subject "{subject}". If'
            " the record is a stray, set registry.forbidden_is_unknown = true to make it a dead"
            " letter."
        )

    def _doubt_keys(self, records: Records) -> None:
        keys_have_schema = "key" in self._last_read and not self._has_doubted_keys
        if keys_have_schema and self.encodings.long_keys_look_framed(records):
            self._has_doubted_keys = True
            log.warning(
                "Keys of 8 bytes that start with a schema's id are read by that schema. If they"
                ' are long integers, set kafka.key_format = "integer".'
            )


async def _fetch(session: Session, schema_id: SchemaId) -> Schema:
    if isinstance(schema_id, int) and schema_id >> 31:  # ids are signed 32-bit numbers
        raise Absent
    path = schema_path(schema_id)
    stored = await session.get(path)
    kind = stored.schema_type or "AVRO"
    if kind not in KINDS:
        raise Unusable(Reason.UNKNOWN_SCHEMA, f"is {kind:.40}, and not {' or '.join(KINDS)}")
    if kind == "JSON":
        stored.references = None
    outage = None
    if kind == "PROTOBUF":
        # The registry's own compiler may accept what protoc does not, so ask for its output. Some
        # ignore that and give the text, and Karapace fails if the schema has references.
        try:
            compiled = await session.get(path, format="serialized")
            return await _parse(session, kind, compiled, format="serialized")
        except ConnectionError as error:
            outage = error
    try:
        return await _parse(session, kind, stored)
    except Unusable as fault:
        if outage:
            raise ConnectionError(f"{outage}, and its text {fault.detail}") from None
        raise


async def _parse(session: Session, kind: str, own: Stored, **query: str) -> Schema:
    """A schema, with all that it refers to."""
    documents: list[Document] = []
    seen: set[Reference] = set()

    async def add(name: str, stored: Stored) -> None:
        for reference in stored.references or ():
            if reference not in seen:
                seen.add(reference)
                if len(seen) > MAX_REFERENCES:
                    raise Unusable(KINDS[kind].invalid, f"refers to over {MAX_REFERENCES} others")
                await add(reference.name, await _referred(session, reference, query))
        documents.append(Document(name, stored.schema))
        if sum(len(document.text) for document in documents) > MAX_SCHEMA_BYTES:
            raise Unusable(KINDS[kind].invalid, f"is over {MAX_SCHEMA_BYTES} bytes")

    await add("", own)
    return await asyncio.to_thread(parse_schema, kind, documents)


async def _referred(session: Session, reference: Reference, query: dict[str, str]) -> Stored:
    try:
        # A deleted version still describes the records that were written with it.
        path = version_path(reference.subject, reference.version)
        return await session.get(path, deleted="true", **query)
    except Forbidden:
        raise UserError(
            f'{session.place} refused us the subject "{reference.subject}" (403), which a'
            " record's schema refers to. Let registry.username read it."
        ) from None
