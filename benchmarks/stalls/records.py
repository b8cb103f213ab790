"""Records that are slow to decode, and batches that inflate."""

import json
from datetime import date, timedelta

from benchmarks.stalls.keys import DENSITY
from benchmarks.stalls.trial import LARGE_RECORDS, Trial
from stream_app.formats.limits import MAX_BATCH_ROWS

_ZSTD = {"compression.type": "zstd", "linger.ms": 60_000, "batch.num.messages": 1_000_000}


def long_text(trial: Trial) -> str:
    """A 1.3 MB record: 100,000 values of x beside 1 MB of text for y."""
    trial.prepare([{"name": "m", "estimator": "regression", "x": "x", "y": "y"}])
    worker = trial.start().wait_until_ready()
    texts = {"number": "0." + "1" * 1_000_000, "word": "y" * 1_000_000}
    records = [(key, {"x": [1] * MAX_BATCH_ROWS, "y": text}) for key, text in texts.items()]
    trial.produce(records, **LARGE_RECORDS)
    trial.expect({("m", "number"): MAX_BATCH_ROWS})
    [letter] = trial.dead_letters()
    trial.produce(records, **LARGE_RECORDS)
    trial.terminate(worker)
    reason = dict(letter.headers())["reason"].decode()
    return f"n = {MAX_BATCH_ROWS:,} if the text spells a number; else a dead letter, `{reason}`"


def dates(trial: Trial) -> str:
    """A 3.5 MB record of 200,000 spelled-out dates, read in two time zones."""
    spellings = ("%d %B %Y", "%B %d, %Y", "%d-%b-%Y", "%b %d %Y", "%d.%m.%Y", "%Y/%m/%d")
    days = (date(1800, 1, 1) + timedelta(number) for number in range(2 * MAX_BATCH_ROWS))
    texts = [f"{day:{spellings[day.toordinal() % len(spellings)]}}" for day in days]
    model = {"estimator": "regression", "x": "x", "y": "y"}
    zones = {"utc": "UTC", "berlin": "Europe/Berlin"}
    trial.prepare([model | {"name": name, "timezone": zone} for name, zone in zones.items()])
    worker = trial.start().wait_until_ready()
    trial.produce([("k", {"x": texts[::2], "y": texts[1::2]})], **LARGE_RECORDS)
    trial.terminate(worker)
    trial.start()
    trial.expect({(name, "k"): MAX_BATCH_ROWS for name in zones})
    return f"n = {MAX_BATCH_ROWS:,} in each, after a restart in the middle"


def nested_arrays(trial: Trial) -> str:
    """A 4 MB record of two million nested arrays."""
    trial.prepare([DENSITY])
    trial.start().wait_until_ready()
    nested = b'{"x": [%b]}' % b",".join([b"[" * 20 + b"]" * 20] * MAX_BATCH_ROWS)
    trial.produce([("k", nested, 0), ("k", {"x": 0.5}, 0)], **LARGE_RECORDS)
    trial.expect({("m", "k"): 1})
    [letter] = trial.dead_letters()
    return f"A dead letter, `{dict(letter.headers())['reason'].decode()}`"


def many_models(trial: Trial) -> str:
    """100 models, and a record of 100,000 rows with numbers as text."""
    names = [f"m{number}" for number in range(100)]
    trial.prepare([DENSITY | {"name": name, "key": "key", "time": "time"} for name in names])
    trial.start().wait_until_ready()
    rows = range(MAX_BATCH_ROWS)
    record = {
        "key": [row % 10 for row in rows],
        "x": [str(row / 8) for row in rows],
        "time": [str(1_700_000_000 + row) for row in rows],
    }
    trial.produce([(None, record)], **LARGE_RECORDS)
    trial.expect({(name, str(key)): len(rows) // 10 for name in names for key in range(10)})
    return f"{len(rows):,} rows in each model"


def zstd_backlog(trial: Trial) -> str:
    """A zstd backlog of 1 MB batches on 200 partitions, 3 GB in all."""
    partitions, records = 200, 1500
    trial.prepare([DENSITY], partitions)
    value = _padded(10_000)
    for partition in range(0, partitions, 10):
        some = range(partition, partition + 10)
        batches = ((f"k{each}", value, each) for each in some for _ in range(records))
        trial.produce(batches, **_ZSTD | {"batch.size": 1_000_000})
    trial.start()
    trial.expect({("m", f"k{partition}"): records for partition in range(partitions)})
    return f"{partitions * records:,} rows"


def huge_batch(trial: Trial) -> str:
    """One zstd batch that inflates to 1 GB."""
    records, size = 99_000, 1_000_000_000  # the most that librdkafka puts in a batch
    trial.prepare([DENSITY], 1)
    producer, value = trial.producer(**_ZSTD | _one_batch_of(size)), _padded(10_000)
    producer.list_topics(trial.topics["observations"])
    for _ in range(records):
        producer.produce(trial.topics["observations"], value, "k", 0)
    assert producer.flush(60) == 0
    trial.start()
    trial.expect({("m", "k"): records})
    return f"n = {records:,}"


def _one_batch_of(size: int) -> dict[str, int]:
    return {
        "batch.size": size,
        "message.max.bytes": size,
        "queue.buffering.max.kbytes": size // 512,
    }


def _padded(size: int) -> bytes:
    """An observation with a field that no model reads, and that compresses well."""
    return json.dumps({"x": 0.5, "note": "n" * size}).encode()


CASES = [long_text, dates, nested_arrays, many_models, zstd_backlog, huge_batch]
