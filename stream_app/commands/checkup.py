"""The steps of `livecurve check`. They only read."""

import json
import socket
import time
from collections import Counter
from collections.abc import Iterator
from typing import Literal

import numpy as np
from aiokafka import TopicPartition

from estimators.screen.policy import HELD
from stream_app.config import Settings
from stream_app.config.settings import WebSettings
from stream_app.display.reading import explain_lookalikes, explain_set_aside, explain_skip
from stream_app.display.text import counted, key_label, key_order, printable
from stream_app.engine import Curve, Model, Plan, Skip, fields_of
from stream_app.engine.keys import seem_unique
from stream_app.engine.router import Router
from stream_app.engine.sizes import largest_records
from stream_app.errors import UserError
from stream_app.files.json_lines import field_paths
from stream_app.files.table import list_fields
from stream_app.formats.encodings import Encodings
from stream_app.formats.limits import Unusable
from stream_app.formats.record_values import whole_values
from stream_app.formats.records import Records
from stream_app.formats.times import TimeField
from stream_app.kafka.catalog_topic import CatalogTopic
from stream_app.kafka.cluster import Cluster, Topic
from stream_app.kafka.plans import worker_plans
from stream_app.kafka.rights import require_rights
from stream_app.kafka.rivals import refuse_rivals
from stream_app.kafka.schema_registry import SchemaRegistry
from stream_app.kafka.topics import check_topics
from stream_app.web.access import Access
from stream_app.wire.catalog import Catalog
from stream_app.wire.rows import Rows, SortedRows

MAX_SAMPLE_BYTES = 64 << 20
KEYS_NAMED = 3
RECORDS_SEARCHED_FOR_NAMES = 200


def say(verdict: Literal["ok", "note", "FAIL"], finding: str) -> None:
    print(f"{verdict:<5} {printable(finding)}", flush=True)


def check_web(web: WebSettings) -> None:
    try:
        address = socket.getaddrinfo(web.host or None, web.port, flags=socket.AI_PASSIVE)[0][4][0]
    except (OSError, UnicodeError):
        say("note", f'web.host = "{web.host}" is not known on this machine.')
    else:
        Access(web, str(address))


async def check_cluster(settings: Settings, sample_size: int) -> None:
    kafka = settings.kafka
    async with Cluster.connect(kafka) as cluster:
        say(
            "ok",
            f"Kafka at {kafka.brokers} answers, with {counted(len(cluster.brokers), 'broker')}.",
        )
        topics, catalog = await _check_deployment(cluster, settings)
        if kafka.observations not in topics:
            say("note", f'There is no topic "{kafka.observations}", so no model was tried.')
            return
        sample = await _recent_records(cluster, topics[kafka.observations], sample_size)
    if not (size := sum(records.size for records in sample)):
        say("note", f'Topic "{kafka.observations}" is empty, so no model was tried.')
        return
    say("ok", f'Read {counted(size, "recent record")} of "{kafka.observations}".')
    schemas = SchemaRegistry(settings)
    for records in sample:
        await schemas.learn(records)
    encodings = schemas.encodings
    plan = Plan.of([*map(Model, settings.model)], catalog)
    router = Router(plan, kafka.shards, encodings)
    failed = [
        model.name for model in plan.models if not _try_model(model, router, sample, encodings)
    ]
    if failed:
        raise UserError(f"No row of the sample counts for {', '.join(map(json.dumps, failed))}.")


async def _check_deployment(
    cluster: Cluster, settings: Settings
) -> tuple[dict[str, Topic], Catalog]:
    """Refuse what a worker would refuse as it starts."""
    doubts = cluster.features.check() + await require_rights(cluster)
    plans = worker_plans(settings.kafka, cluster.features.delete_records, largest_records(settings))
    topics = await cluster.topics(*(plan.name for plan in plans))
    for doubt in doubts + await check_topics(cluster, plans, topics):
        say("note", doubt)
    if absent := [f'"{plan.name}"' for plan in plans if plan.name not in topics]:
        say("note", f"A worker would create {', '.join(absent)}.")
    else:
        say("ok", "All topics exist, with the right settings.")
    catalog_topic = CatalogTopic(cluster)
    await catalog_topic.load()
    names = [model.name for model in settings.model]
    for doubt in await refuse_rivals(cluster, catalog_topic.catalog, names):
        say("note", doubt)
    if catalog_topic.catalog.binding:
        catalog_topic.check_source()
        catalog_topic.check_identity(topics)
        catalog_topic.check_models(settings.model)
        catalog_topic.check_losses()
        await catalog_topic.check_whole(topics[settings.kafka.observations])
        say("ok", f'The state stored under id "{settings.kafka.id}" agrees with these settings.')
        for name, change in catalog_topic.changes(settings.model).items():
            changed = " and ".join(map(json.dumps, change.settings))
            say("note", f'A worker would change {changed} of model "{name}", and keep its curves.')
    return topics, catalog_topic.catalog


async def _recent_records(cluster: Cluster, topic: Topic, size: int) -> list[Records]:
    name = cluster.kafka.observations
    starts = await cluster.offsets(name, topic.leaders, end=False)
    ends = await cluster.offsets(name, topic.leaders, end=True)
    filled = [partition for partition in sorted(ends) if ends[partition] > starts[partition]]
    sample = []
    for partition in filled:
        offset = max(starts[partition], ends[partition] - -(-size // len(filled)))
        room = MAX_SAMPLE_BYTES // len(filled)
        # An open transaction can hold the end back, so stop wherever a fetch brings nothing.
        while offset < ends[partition] and room > 0:
            fetched = await cluster.fetch({TopicPartition(name, partition): offset})
            batch = next(iter(fetched.values()), None)
            if not batch or batch.end == offset:
                break
            sample.append(batch.records)
            offset, room = batch.end, room - len(batch.records.data)
    return [records for records in sample if records.size]


def _try_model(model: Model, router: Router, sample: list[Records], encodings: Encodings) -> bool:
    """Report on one model, and return whether any row counts for it."""
    fields = fields_of(model.settings)
    skipped: Counter[Skip] = Counter()
    rejects: dict[str, list[Unusable]] = {}
    keys: set[str] = set()
    taken: list[Rows] = []
    times: dict[TimeField, np.ndarray] = {}
    seen = 0
    for records in sample:
        [(_, (columns, unusable, _), (rows, skips))] = router.select(records, [model], time.time())
        for field in fields.times:
            times[field] = np.append(times.get(field, []), columns.times[field])
        seen += columns.size
        skipped += skips
        taken.append(rows)
        keys.update(rows.keys[code] for code in np.unique(rows.runs["code"]))
        for fault in unusable.values():
            rejects.setdefault(fault.reason, []).append(fault)

    kept, who = seen - skipped.total(), f'Model "{model.name}"'
    if kept:
        examples = ", ".join(map(key_label, sorted(keys, key=key_order)[:KEYS_NAMED]))
        examples += ", ..." if len(keys) > KEYS_NAMED else ""
        under = f"{counted(len(keys), 'key')} ({examples})"
        say("ok", f"{who} takes {kept:,} of {counted(seen, 'row')}, under {under}.")
    else:
        say("FAIL", f"{who} takes no row.")
    verdict: Literal["note", "FAIL"] = "note" if kept else "FAIL"
    names = _field_names(sample, encodings) if not kept else []
    absent = [name for name in fields.names if names and name not in names]
    for name in absent:
        say(verdict, f'{who} reads field "{name}", but the records have {list_fields(names, name)}')
    for skip, count in [] if absent else skipped.most_common():
        say(verdict, f"{who} skips {explain_skip(skip, count)}.")
    if kept and (aside := explain_set_aside(_trial_curves(model, taken))):
        say("note", f"{who} would set aside {aside}.")
    for reason, faults in rejects.items():
        dead = counted(len(faults), "dead letter")
        say(verdict, f"{who} would make {dead} ({reason}), such as: {faults[0].detail}.")
    for doubt in filter(None, map(TimeField.doubt, times, times.values())):
        say("note", f"{who} reads seconds, but {doubt}")
    if lookalikes := explain_lookalikes(keys):
        say("note", f"{who}: {lookalikes}")
    if keys == {""}:
        say(
            "note", f'{who} has one curve, as the records have no key. For more, set key = "FIELD".'
        )
    if seem_unique(len(keys), kept, fewest=100):
        say(
            "note",
            f"{who} has a key for nearly every row. Unless there are far more keys than the sample"
            ' has rows, they are unique ids: set key = "FIELD", or key = [] for one curve.',
        )
    return kept > 0


def _trial_curves(model: Model, taken: list[Rows]) -> Iterator[Curve]:
    """The sample's curves. Keys with too few rows here to show what is usual share one."""
    shared = Curve.new(model, "")
    for rows in SortedRows(taken):
        curve = Curve.new(model, rows.key) if len(rows.values) >= HELD else shared
        curve.update(rows)
        if curve is not shared:
            yield curve
    yield shared


def _field_names(sample: list[Records], encodings: Encodings) -> list[str]:
    names: dict[str, None] = {}
    for records in sample:
        for value in whole_values(records.part(0, RECORDS_SEARCHED_FOR_NAMES), encodings):
            names |= dict.fromkeys(field_paths(value))
    return list(names)
