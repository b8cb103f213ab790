"""One browser and one staged worker for the live page's tests, with a model for each hard case."""

import numpy as np
import pytest

from tests.browser import KEEP_LABELS, chromium, watch
from tests.web.stage import Stage
from tests.web.visitor import Visitor

# Tests say when the page asks for news, so a slow machine changes neither their course nor cost.
NO_POLLING = """{
  const later = setTimeout;
  window.setTimeout = (task, delay) => (task.name === "refresh" ? 0 : later(task, delay));
}"""
REGRESSION = {"estimator": "regression", "x": "x", "y": "y"}
QUANTILES = {"estimator": "quantile-regression", "y": "wait"}
MODELS = {
    "waves": REGRESSION,
    "fixed": REGRESSION | {"c": 0.3, "at": [0.8, 0.2, 0.5]},
    "mains": REGRESSION | {"y": "hertz"},
    "latency": {"estimator": "density", "x": "ms"},
    "sizes": {"estimator": "density", "x": ["ms", "bytes"]},
    "trend": REGRESSION | {"x": "when", "y": "demand", "timezone": "Europe/Berlin"},
    "daily": REGRESSION | {"x": "hour(when)", "y": "demand"},
    "memory": REGRESSION | {"x": "heap_bytes", "y": "demand"},
    "jump": REGRESSION | {"y": "level", "drift": True},
    "effects": {"estimator": "varying-coefficient", "u": "x", "x": "dose", "y": "response"}
    | {"drift": True},
    "fan": QUANTILES | {"x": "load", "quantiles": [0.05, 0.5, 0.95, 0.9999]},
    "fans": QUANTILES | {"x": ["load", "size"]},
    "listed": {"estimator": "density", "x": "item", "c": 1.0, "at": [0.0, 1.0]},
    "unfed": {"estimator": "density", "x": "speed"},
}


def observations():
    random = np.random.default_rng(1)

    def noise(rows):
        return random.normal(size=rows)

    for place, key in enumerate("abcd"):
        x = random.uniform(0, 1 + place / 7, 2000 + 100 * place)
        y = np.sin(20 * x) + place + noise(len(x)) / 20
        yield key, {"x": x, "y": y, "hertz": 50 + 0.004 * np.sin(6 * x) + noise(len(x)) / 1e4}
    for place, key in enumerate("abc", 1):
        load, size = random.random((2, 1500))
        wait = 10 * place + (1 + 5 * load) * random.exponential(size=1500)
        yield key, {"load": load, "size": size, "wait": wait}
    slow = random.random(6000) < 0.04
    ms = np.where(slow, np.exp(random.uniform(5, 10.3, 6000)), 80 * np.exp(0.3 * noise(6000)))
    yield "a", {"ms": ms, "bytes": np.exp(6 + 1.5 * noise(6000))}
    when = 1_372_000_000 + 600.0 * np.arange(1000)
    yield "a", {"when": when, "heap_bytes": when, "demand": np.sin(when / 13_751) + noise(1000) / 9}
    x, dose, late = random.random(12_500), noise(12_500), np.arange(12_500) >= 11_000
    level, response = x + 30 * late + noise(12_500) / 9, x + (1 + 2 * late) * dose + noise(12_500)
    yield "a", {"x": x, "dose": dose, "level": level, "response": response}
    for place in range(60):
        yield f"plant/north/hall-7/line-12/station-4/sensor-{place:02}", {"item": noise(60 + place)}


@pytest.fixture(scope="session")
def staged(tmp_path_factory):
    stage = Stage(tmp_path_factory.mktemp("stage"), MODELS)
    stage.send(*observations())
    yield stage
    stage.close()


@pytest.fixture
def stage(staged):
    staged.put_right()
    return staged


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def tab(browser, staged):
    page = browser.new_page(has_touch=True)
    page.add_init_script(KEEP_LABELS)
    page.add_init_script(NO_POLLING)
    return page, watch(page, staged.url)


@pytest.fixture
def visitor(tab, stage):
    page, faults = tab
    page.set_viewport_size({"width": 1000, "height": 750})
    faults.clear()
    yield Visitor(page, stage.url)
    page.goto(f"{stage.url}/healthz")  # the next test starts with a fresh page
    assert faults == []
