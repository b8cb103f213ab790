"""The stated limits, and the name of each way in which a record can be unusable."""

from enum import StrEnum

MAX_RECORD_BYTES = 4 << 20
MAX_BATCH_ROWS = 100_000
MAX_NESTING = 64
MAX_KEY_LENGTH = 512
MAX_VALUES = 10_000_000  # in a binary record; more than one of a flat schema can hold
# What the topics that livecurve creates accept: any state, snapshot or dead letter.
MAX_MESSAGE_BYTES = 8 << 20


class Reason(StrEnum):
    TOMBSTONE = "tombstone"
    TOO_LARGE = "too_large"
    TOO_DEEP = "too_deep"
    TOO_MANY_ROWS = "too_many_rows"
    KEY_TOO_LONG = "key_too_long"
    INVALID_UTF8 = "invalid_utf8"
    INVALID_JSON = "invalid_json"
    NOT_AN_OBJECT = "not_an_object"
    WRONG_TYPE = "wrong_type"
    AMBIGUOUS_TIME = "ambiguous_time"
    OVERFLOW = "overflow"
    RAGGED = "ragged"
    AMBIGUOUS_KEY = "ambiguous_key"
    NO_SCHEMA_REGISTRY = "no_schema_registry"
    UNKNOWN_SCHEMA = "unknown_schema"
    INVALID_AVRO = "invalid_avro"
    INVALID_PROTOBUF = "invalid_protobuf"


class Unusable(Exception):
    """A record that becomes a dead letter."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail


def require_value(value: bytes | None) -> bytes:
    """A record's value, if it has one of a size that is read. Raises Unusable."""
    if value is None:
        raise Unusable(Reason.TOMBSTONE, "the record has no value")
    if len(value) > MAX_RECORD_BYTES:
        cut = " or more" * (len(value) == MAX_MESSAGE_BYTES)  # no more than that is kept
        raise Unusable(Reason.TOO_LARGE, f"{len(value)} bytes{cut}, over {MAX_RECORD_BYTES}")
    return value
