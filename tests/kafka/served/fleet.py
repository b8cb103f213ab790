"""Two workers behind a token, with a model of each shape and keys that are awkward as text."""

import json
from urllib.parse import quote

import numpy as np

from tests.kafka.harness import Deployment, eventually

TOKEN = "correct-horse"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
MAX_KEYS = 3
SCRIPT = "<script>alert(1)</script>/ü"
WORN = 'T07 "north"\\1'  # loses power at high wind
KEYS = [*(f"T0{number}" for number in range(1, 7)), WORN, SCRIPT, "", "..", "50%2F?#\n&=+"]
MODELS = [
    {"name": "power", "estimator": "regression", "x": "wind", "y": "kw", "drift": True},
    {"name": "winds", "estimator": "density", "x": "wind", "drift": True},
    {"name": "surface", "estimator": "regression", "x": ["wind", "celsius"], "y": "kw"},
    {"name": "effects", "estimator": "varying-coefficient", "u": "wind", "x": "celsius", "y": "kw"},
    {"name": "fan", "estimator": "quantile-regression", "x": "wind", "y": "kw"},
]


class Fleet(Deployment):
    def __init__(self, broker, folder):
        super().__init__(
            broker,
            folder,
            MODELS,
            web={"token": TOKEN},
            metrics={"max_keys": MAX_KEYS},
        )
        self.random = np.random.default_rng(1)
        self.sent = dict.fromkeys(KEYS, 0)

    def start(self):
        self.pair = [self.start_worker("a"), self.start_worker("b")]
        for place, key in enumerate(KEYS):
            self.feed([key], 12_000 + 100 * place)
        self.feed([WORN], 3000, loss=0.15)
        self.settle()
        self.wait_for_shares(self.pair)

    def feed(self, keys, rows, loss=0):
        for key in keys:
            wind = 9 * self.random.weibull(2.2, rows)
            celsius = self.random.normal(10, 6, rows)
            power = 2000 / (1 + np.exp(-0.7 * (wind - 8 - 0.4 * KEYS.index(key) % 3)))
            power *= (1 - 0.006 * celsius) * (1 - loss * (wind > 12))
            power += self.random.normal(0, 120, rows)
            columns = {"wind": wind, "celsius": celsius, "kw": power}
            self.produce([(key, {name: v.round(3).tolist() for name, v in columns.items()})])
            self.sent[key] += rows

    def settle(self):
        """Wait until the API and the estimates topic both hold everything sent."""
        counts = {(model["name"], key): n for model in MODELS for key, n in self.sent.items()}
        self.wait_for_counts(counts, seconds=300)

        def served():
            models = self.ask("/api/models")[1].get("models", [])
            return sum(model["observations"] for model in models) == sum(counts.values())

        eventually(served, "the API to have every row")

    def wait_for_shares(self, workers):
        """Wait until these workers hold all four shards, and each has some."""

        def shared():
            marker = 'livecurve_shards{state="ready"} '
            pages = [worker.get("/metrics", BEARER)[1] for worker in workers]
            held = [int(page.partition(marker)[2][:1] or 0) for page in pages]
            listings = [self.ask("/api/models", worker)[1] for worker in workers]
            return (
                all(held)
                and sum(held) == 4
                and all(x.get("missing_shards") == [] for x in listings)
            )

        eventually(shared, "the shards to be shared out")

    def ask(self, path, worker=None):
        status, body = (worker or self.pair[0]).get(path, BEARER)
        return status, json.loads(body or "{}")


def key_path(model, key):
    return f"/api/models/{model}/keys/{quote(key, safe='')}"
