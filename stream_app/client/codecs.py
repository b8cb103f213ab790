"""For a Faust application of your own: estimators in its tables, and snapshots from its topics."""

from types import SimpleNamespace
from typing import Any

from faust.serializers.codecs import Codec

from estimators import Estimator, from_bytes
from stream_app.wire.snapshot import Snapshot, decode_snapshot, encode_snapshot


class EstimatorCodec(Codec):
    """Any estimator as its own bytes, which hold its settings and are never pickle."""

    def _dumps(self, s: Estimator) -> bytes:
        return s.to_bytes()

    def _loads(self, s: bytes) -> Estimator:
        return from_bytes(s)


class SnapshotCodec(Codec):
    """The values of the estimates topic."""

    def _dumps(self, s: Snapshot) -> bytes:
        return encode_snapshot(s)

    def _loads(self, s: bytes) -> Snapshot:
        return decode_snapshot(s)


class EstimatorValue:
    """The `value_type` of a table of estimators. A table takes its codec only from that type."""

    _options = SimpleNamespace(serializer=EstimatorCodec())

    @staticmethod
    def from_data(estimator: Estimator, **_: Any) -> Estimator:
        return estimator
