"""`from_bytes` on bytes that are damaged, foreign or new."""

import struct

import google_crc32c
import numpy as np
import pytest

from estimators import Density, StateError, from_bytes
from estimators.state import VERSION
from tests.estimators.cases import every_case

ODD_WORDS = [
    *(struct.pack("<d", value) for value in (np.nan, np.inf, -np.inf, -1, 0, 1e308, 5e-324, 1e9)),
    *(struct.pack("<q", value) for value in (-1, 1, 2**31, 2**63 - 1, -(2**63))),
]


def resealed(body):
    return bytes(body) + struct.pack("<I", google_crc32c.value(bytes(body)))


def damaged(data, rng):
    """The bytes with one fault, most often near the start, where sizes and counts are."""
    data = bytearray(data)
    place = int(rng.integers(min(len(data), 700) if rng.random() < 0.6 else len(data)))
    fault = rng.integers(5)
    if fault == 0:
        data[place] ^= 1 << rng.integers(8)
    elif fault == 1:
        del data[place : place + rng.choice([1, 8, len(data)])]
    elif fault == 2:
        data[place:place] = rng.bytes(8)
    else:
        place = max(0, place - (place - len(data)) % 8) if fault == 3 else place
        data[place : place + 8] = ODD_WORDS[rng.integers(len(ODD_WORDS))]
    return bytes(data)


@every_case
def test_damage_is_refused(case):
    data, rng = case.fed(600).to_bytes(), np.random.default_rng(0)
    for broken in {damaged(data, rng) for _ in range(50)} - {data}:
        with pytest.raises(StateError):
            from_bytes(broken)


@every_case
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_damage_under_a_valid_checksum_is_refused_or_harmless(case):
    """A changed sum is just another state. Whatever loads must be safe to go on with."""
    bodies = [case.fed(n).to_bytes()[:-4] for n in (20, 600)]
    rng, rows, refused = np.random.default_rng(0), case.stream(40), 0
    for attempt in range(40):
        try:
            loaded = from_bytes(resealed(damaged(bodies[attempt % 2], rng)))
        except StateError:
            refused += 1
            continue
        loaded.snapshot()
        loaded.update(**rows)
        loaded.snapshot()
        loaded.to_bytes()
    assert refused


@pytest.mark.parametrize("data", [b"", b"LCRV", b'{"n": 1, "sums": []}', bytes(100)])
def test_foreign_bytes_are_named(data):
    with pytest.raises(StateError, match="not an estimator's state"):
        from_bytes(data)


def test_a_newer_version_is_named():
    body = bytearray(Density().to_bytes()[:-4])
    body[4:6] = struct.pack("<H", VERSION + 1)
    with pytest.raises(StateError, match=f"version {VERSION + 1}, from a newer livecurve"):
        from_bytes(resealed(body))
