"""Rows drawn at random from a file of any length, to show behind its curves."""

import numpy as np

from stream_app.formats.columns import Floats
from stream_app.wire.rows import Rows

MOST_ROWS = 6000


class Sample:
    """Every row has the same chance, which halves whenever too many are held."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._chance = 1.0
        self._keys = np.empty(0, object)
        self._values = np.empty((0, 0))

    def extend(self, rows: Rows) -> None:
        taken = self._random.random(len(rows.values)) < self._chance
        codes, values = rows.runs["code"].repeat(rows.runs["length"])[taken], rows.values[taken]
        self._values = np.concatenate([self._values, values]) if len(self._keys) else values
        self._keys = np.append(self._keys, np.array(rows.keys, object)[codes])
        while len(self._keys) > MOST_ROWS:
            kept = self._random.random(len(self._keys)) < 0.5
            self._keys, self._values = self._keys[kept], self._values[kept]
            self._chance /= 2

    def by_key(self) -> dict[str, Floats]:
        places: dict[str, list[int]] = {}
        for place, key in enumerate(self._keys.tolist()):
            places.setdefault(key, []).append(place)
        return {key: self._values[own] for key, own in places.items()}
