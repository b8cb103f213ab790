"""The stated limits, and the name of each way in which a record can be unusable."""

from enum import StrEnum

MAX_RECORD_BYTES = 4 << 20
MAX_BATCH_ROWS = 100_000
MAX_NESTING = 64
MAX_KEY_LENGTH = 512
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
    NO_SCHEMA_REGISTRY = "no_schema_registry"
    INVALID_AVRO = "invalid_avro"


class Unusable(Exception):
    """A record that becomes a dead letter."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail
