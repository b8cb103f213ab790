"""A router and a shard, with lists for topics, a dict for RocksDB, and clocks that tests move."""

import json
from collections import Counter

from stream_app.config import Settings, model_settings
from stream_app.engine import Model, Plan
from stream_app.engine.ledger import Ledger
from stream_app.engine.outputs import OUTPUTS, Budget
from stream_app.engine.pace import Clocks
from stream_app.engine.router import Router, Unrouted
from stream_app.engine.shard import Shard
from stream_app.formats.records import Records
from stream_app.wire import stored
from stream_app.wire.stored import Progress, Summary

KEYWORDS = {"c": 0.3, "at": [0.2, 0.8]}


def model(generation=1, **settings):
    given = {"name": "m", "estimator": "regression", "x": "x", "y": "y"} | (settings or KEYWORDS)
    return Model(model_settings(**given), generation)


def record(key, x, y=0.0, **more):
    return key.encode(), json.dumps({"x": x, "y": y, **more}).encode()


class Rig:
    def __init__(self, *models, plan=None, outputs=OUTPUTS, **sections):
        plan = plan or Plan.of(models or [model()])
        self.models = {each.generation: each for each in plan.models}
        self.router = Router(plan, 1)
        self.settings = Settings(kafka={"shards": 1}, **sections)
        self.now, self.worked, self.work_a_look = 1000.0, 0.0, 0.0
        self.routed, self.changelog, self.estimates = [], [], []
        self._outputs, self._offset = outputs, 0
        self.restart()

    def restart(self):
        """Build the shard from the compacted changelog alone, and read the routed topic again."""
        last = {key: place for place, (key, _) in enumerate(self.changelog)}
        self.table = {}
        self._store(self.changelog[place] for place in sorted(last.values()))
        marked = {
            mark: [(key, value) for key, value in sorted(self.table.items()) if key[:1] == mark]
            for mark in (stored.SUMMARY_MARK, stored.PAGE_MARK)
        }
        summaries = {key[1:]: stored.load(Summary, raw) for key, raw in marked[stored.SUMMARY_MARK]}
        self.ledger = Ledger(lambda key: self.table.get(key), summaries)
        self.ledger.recover(marked[stored.PAGE_MARK], self.models)
        raw = self.table.get(stored.PROGRESS_KEY)
        progress = stored.load(Progress, raw) if raw else Progress()
        clocks = Clocks(lambda: self.now, self._work_clock)
        self.shard = Shard(self.settings, self.ledger, progress, clocks, self._outputs)
        self._deliver()

    def route(self, pairs, offset=None, partition=0, epoch="e", positions=None):
        """Without an offset, the records follow the last ones."""
        offset = self._offset if offset is None else offset
        self._offset = offset + len(pairs)
        positions = positions or dict.fromkeys(self.models, 0)
        batch = Unrouted(Records.of(pairs, offset), partition, epoch, positions)
        return self.route_together([batch])

    def route_together(self, batches):
        routed = self.router.route(batches)
        self.receive(*(parcel for parcels in routed.parcels.values() for parcel in parcels))
        return routed

    def receive(self, *values):
        self.routed += values
        self._deliver()

    def checkpoint(self, seconds=5, share=1, is_behind=False, expiry=None):
        """Let an interval pass, and commit a checkpoint. Returns it."""
        self.now += seconds
        checkpoint = self.shard.checkpoint(self.models, Budget(share, is_behind), expiry)
        self.steps = list(checkpoint.steps())
        writes = [write for step in self.steps for write in step]
        entries = [(key, value) for topic, key, value in writes if topic == "changelog"]
        self.changelog += entries
        self._store(entries)
        self.published = {
            key.decode(): value and json.loads(value)
            for topic, key, value in writes
            if topic == "estimates"
        }
        self.estimates += self.published.items()
        self.shard.commit(checkpoint)
        return checkpoint

    def counts(self):
        """Checkpoint, and give each curve's n, on which listings and queries must agree."""
        self.checkpoint()
        counts = {key.decode(): summary.n for key, summary in self.ledger.summaries.items()}
        assert counts == {name: self.curve(name).estimator.n for name in counts}
        return counts

    def curve(self, name):
        model_name, _, key = name.partition("/")
        [found] = (each for each in self.models.values() if each.name == model_name)
        return self.ledger.curve(found, key)

    def stored_bytes(self):
        """What the changelog keeps after compaction, by the first character of the key."""
        sizes = Counter()
        for key, value in dict(self.changelog).items():
            sizes[key[:1].decode()] += len(value or b"")
        return sizes

    def _work_clock(self):
        self.worked += self.work_a_look
        return self.worked

    def _deliver(self):
        start = self.shard.inbox.end
        records = Records.of([(None, value) for value in self.routed[start:]], start)
        if records.size:
            self.shard.accept(records, len(self.routed))

    def _store(self, entries):
        for key, value in stored.indexed(entries):
            self.table.pop(key, None)
            if value is not None:
                self.table[key] = value
