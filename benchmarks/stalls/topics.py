"""Records that a topic has no room for, and records that it no longer has."""

import numpy as np

from benchmarks.stalls.keys import DENSITY
from benchmarks.stalls.trial import SHARDS, Trial
from tests.kafka.ailing import AILING, delete_records, held_back


def huge_snapshot(trial: Trial) -> str:
    """30,000 points and four covariates, whose snapshot would pass 8 MiB."""
    model = {"name": "m", "estimator": "varying-coefficient", "u": "u", "x": [*"abcd"], "y": "y"}
    trial.prepare([model | {"at": np.linspace(0, 1, 30_000).tolist()}])
    words = trial.refusal()
    assert "a snapshot can take" in words, words
    return f"Refused: {words}"


def small_topic(trial: Trial) -> str:
    """A changelog made with Kafka's limit of 1 MB, for states of 3 MB."""
    trial.prepare([DENSITY | {"budget": 3_000_000}])
    trial.create_topic(f"{trial.id}-state-changelog", SHARDS, {"cleanup.policy": "compact"})
    words = trial.refusal()
    assert "max.message.bytes" in words, words
    return f"Refused: {words.replace(trial.id, 'ID')}"


def retention(trial: Trial) -> str:
    """Retention takes half of a million rows before a backfill has read them."""
    records, rows = 1000, 1000
    record = ("k", {"x": np.linspace(0, 1, rows).tolist()})
    trial.prepare([DENSITY], 1)
    trial.produce([record] * records)
    worker = trial.start()
    trial.expect({("m", "k"): records * rows})
    trial.terminate(worker)
    trial.configure([DENSITY, DENSITY | {"name": "history", "backfill": True}])
    with held_back(worker.data_dir):
        worker = trial.start(program=AILING).wait_until_ready()
        delete_records(trial, records // 2)
    trial.produce([record])
    whole, half = (records + 1) * rows, (records // 2 + 1) * rows
    trial.expect({("m", "k"): whole, ("history", "k"): half})
    assert 'Retention has overtaken model "history"' in worker.log.read_text(), "the log"
    return f"The old model has n = {whole:,}, and the new one {half:,}, with a warning"


CASES = [huge_snapshot, small_topic, retention]
