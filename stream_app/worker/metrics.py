"""The catalogue of metrics. docs/metrics.md is checked against it."""

import heapq
import time
from collections import Counter as Tally
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.registry import Collector

from stream_app.engine.router import Routed
from stream_app.formats.limits import Reason
from stream_app.wire.snapshot import commonest
from stream_app.wire.stored import Summary
from stream_app.worker.notices import Change

_RATE_SECONDS = 5
_VALUES_LISTED = 5
_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300)

GAUGES = {
    "updates_per_second": (["model"], "Observations counted a second, over the last 5 seconds."),
    "keys": (["model"], "Keys that this worker owns."),
    "mean_cmse": (["model"], "Mean CMSE over this worker's keys that have one."),
    "max_cmse": (["model"], "Largest CMSE of this worker's keys."),
    "drift_alarms": (["model"], "Keys of this worker whose drift alarm is on."),
    "set_aside_keys": (["model"], "Keys whose estimator failed. Their rows are kept."),
    "set_aside": (["model"], "Observations left out as absurd or outside `bounds`."),
    "set_aside_value": (["model", "field", "value"], "Those left out for the commonest values."),
    "cmse": (["model", "key", "basis"], "Mean over the stream so far of the estimate's MSE."),
    "mse": (["model", "key", "basis"], "Mean squared error of the present estimate."),
    "key_observations": (["model", "key"], "Observations in the key's estimate."),
    "quantile": (["model", "key", "quantile"], "Quantiles of a one-input density."),
    "drift": (["model", "key"], "Drift score: -log10 of its chance on a steady stream."),
    "drift_alarm": (["model", "key"], "1 while the key's drift alarm is on."),
    "consumer_lag_records": (["partition"], "Records of the source partition not yet routed."),
    "stalled_seconds": (["cause"], "How long a partition has stood still for this cause."),
    "oldest_unpublished_seconds": ([], "Age of the oldest change that is in no snapshot yet."),
    "pending_bytes": ([], "Memory held by rows that wait for a checkpoint."),
    "journal_bytes": ([], "Size of the rows that are counted, and in no stored state yet."),
    "shards": (["state"], "Shards assigned to this worker, ready or recovering."),
}


class Status(NamedTuple):
    """The worker as it is at the moment of a scrape."""

    summaries: Iterable[Summary]
    lags: dict[int, int]
    stalled_seconds: dict[str, float]
    unpublished_seconds: float
    pending_bytes: int
    journal_bytes: int
    ready_shards: int
    recovering_shards: int


class Metrics(Collector):
    def __init__(self, models: list[str], max_keys: int, status: Callable[[], Status]) -> None:
        self._max_keys = max_keys
        self._status = status
        self._recent: dict[str, deque[tuple[float, int]]] = defaultdict(deque)
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"livecurve_{name}", meaning, labels, registry=self.registry)

        def histogram(name: str, meaning: str) -> Histogram:
            return Histogram(f"livecurve_{name}", meaning, registry=self.registry, buckets=_SECONDS)

        self._observations = counter("observations", "Observations counted.", "model")
        self._skipped = counter(
            "skipped_rows", "Rows that a model left out.", "model", "reason", "field"
        )
        self._dead_letters = counter("dead_letters", "Records that could not be used.", "reason")
        self._snapshots = counter("snapshots", "Snapshots published.", "model")
        self.checkpoint_failures = counter(
            "checkpoint_failures", "Times that a shard started over from its last checkpoint."
        )
        self.schema_registry_failures = counter(
            "schema_registry_failures", "Failed requests to the schema registry; each is retried."
        )
        self.ready = Gauge(
            "livecurve_ready", "1 while /readyz answers 200.", registry=self.registry
        )
        self._checkpoint_seconds = histogram("checkpoint_seconds", "Time of a shard's checkpoint.")
        self.recovery_seconds = histogram("recovery_seconds", "Time of a shard's recovery.")
        for reason in Reason:
            self._dead_letters.labels(reason.value)
        for model in models:
            self._snapshots.labels(model)
            self.count_observations(model, 0)
        self.registry.register(self)

    def count_observations(self, model: str, rows: int) -> None:
        self._observations.labels(model).inc(rows)
        self._window(model).append((time.monotonic(), rows))

    def count_routed(self, routed: Routed) -> None:
        reasons = Tally(fault.reason for fault in routed.dead_letters.values())
        for reason, records in reasons.items():
            self._dead_letters.labels(reason.value).inc(records)
        for model, skips in routed.skipped.items():
            for skip, rows in skips.items():
                self._skipped.labels(model, *skip).inc(rows)

    def count_checkpoint(self, changes: list[Change], refused: Tally[str], seconds: float) -> None:
        self._checkpoint_seconds.observe(seconds)
        published = (new for old, new in changes if new.published != (old.published if old else 0))
        for model, snapshots in Tally(summary.model for summary in published).items():
            self._snapshots.labels(model).inc(snapshots)
        for model, rows in refused.items():
            self._skipped.labels(model, "max_keys", "key").inc(rows)

    def collect(self) -> Iterator[Metric]:
        # Prometheus reserves the label `quantile` for summaries.
        families = {
            name: Metric(f"livecurve_{name}", meaning, "summary" if name == "quantile" else "gauge")
            for name, (_, meaning) in GAUGES.items()
        }
        for name, labels, value in self._samples():
            if value is not None:
                named = dict(zip(GAUGES[name][0], labels, strict=True))
                families[name].add_sample(f"livecurve_{name}", named, value)
        return iter(families.values())

    def _samples(self) -> Iterator[tuple[str, list[str], float | None]]:
        status = self._status()
        yield "oldest_unpublished_seconds", [], status.unpublished_seconds
        yield "pending_bytes", [], status.pending_bytes
        yield "journal_bytes", [], status.journal_bytes
        yield "shards", ["ready"], status.ready_shards
        yield "shards", ["recovering"], status.recovering_shards
        for partition, lag in sorted(status.lags.items()):
            yield "consumer_lag_records", [str(partition)], lag
        for cause, seconds in status.stalled_seconds.items():
            yield "stalled_seconds", [cause], seconds
        by_model: dict[str, list[Summary]] = defaultdict(list, {m: [] for m in self._recent})
        for summary in status.summaries:
            by_model[summary.model].append(summary)
        for model, summaries in by_model.items():
            errors = [summary.cmse for summary in summaries if summary.cmse is not None]
            recent = sum(rows for _, rows in self._window(model))
            yield "updates_per_second", [model], recent / _RATE_SECONDS
            yield "keys", [model], len(summaries)
            yield "mean_cmse", [model], sum(errors) / len(errors) if errors else None
            yield "max_cmse", [model], max(errors, default=None)
            yield "drift_alarms", [model], sum(summary.alarm for summary in summaries)
            yield "set_aside_keys", [model], sum(bool(summary.fault) for summary in summaries)
            yield "set_aside", [model], sum(summary.set_aside for summary in summaries)
            values = (value for summary in summaries for value in summary.set_aside_values)
            for each in commonest(values, _VALUES_LISTED):
                yield "set_aside_value", [model, each.field, f"{each.value:.12g}"], each.n
            for summary in heapq.nlargest(self._max_keys, summaries, _need_for_a_look):
                yield from _key_samples(summary)

    def _window(self, model: str) -> deque[tuple[float, int]]:
        recent, start = self._recent[model], time.monotonic() - _RATE_SECONDS
        while recent and recent[0][0] < start:
            recent.popleft()
        return recent


def _need_for_a_look(summary: Summary) -> tuple[float, float]:
    """Alarms first, then the largest errors. A quiet drift score is noise, and would churn."""
    return (summary.drift or 0) if summary.alarm else -1, summary.cmse or 0


def _key_samples(summary: Summary) -> Iterator[tuple[str, list[str], float | None]]:
    curve = [summary.model, summary.key]
    yield "cmse", [*curve, summary.cmse_basis], summary.cmse
    yield "mse", [*curve, summary.cmse_basis], summary.mse
    yield "key_observations", curve, summary.n
    if summary.drift is not None:
        yield "drift", curve, summary.drift
        yield "drift_alarm", curve, summary.alarm
    for probability, value in (summary.quantiles or {}).items():
        yield "quantile", [*curve, probability], value
