"""False alarms and delay on simulated streams.

River's detectors watch one series. For a density they get x. For a regression they get the
residuals from the true curve before any change, which is better than any fit could give them.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from river.drift import ADWIN, KSWIN
from scipy.special import ndtr

from benchmarks.paper.plugin import autoregressive, sine
from benchmarks.paper.runs import Runs, print_table
from estimators import Density, Regression
from estimators.arrays import Floats

PEERS = {"ADWIN": ADWIN, "KSWIN": partial(KSWIN, seed=0)}
STEADY_ROWS, EVERY = 20_000, 1_000
KSWIN_RUNS = 2
"""KSWIN takes a third of a millisecond a row, and alarms so often that few runs tell its rate."""
DEADLINE, STEP = 3_000, 100

Stream = tuple[Floats, ...]


def regression(memory: float, moves: bool, rng: np.random.Generator, n: int) -> Stream:
    position = autoregressive(rng, n, memory)
    if moves:  # slides to one end, then jumps to a narrow slice of the other
        index = np.arange(n) / n
        position = np.where(index < 0.6, position + 3 * index, position / 4 - 1)
    x = ndtr(position)
    return x, sine(x) + autoregressive(rng, n, memory)


STEADY: dict[str, Callable[[np.random.Generator, int], Stream]] = {
    "density, independent": lambda rng, n: (autoregressive(rng, n, 0),),
    "density, AR(1)": lambda rng, n: (autoregressive(rng, n, 0.9),),
    "regression, independent": partial(regression, 0, False),
    "regression, AR(1) x and noise": partial(regression, 0.9, False),
    "regression, x alone moves": partial(regression, 0, True),
}


def peer_alarms(detector: ADWIN | KSWIN, series: Floats) -> np.ndarray:
    flags = np.zeros(len(series), bool)
    for index, value in enumerate(series.tolist()):
        detector.update(value)
        flags[index] = detector.drift_detected
    return flags


def steady_run(name: str, with_kswin: list[bool], rng: np.random.Generator) -> list[float]:
    stream = STEADY[name](rng, STEADY_ROWS)
    fitted, scores = (Density if len(stream) == 1 else Regression)(drift=True), []
    for start in range(0, STEADY_ROWS, EVERY):
        fitted.update(*(values[start : start + EVERY] for values in stream))
        drift = fitted.snapshot().drift
        scores.append((drift.score >= 1, drift.score >= 2, drift.alarm))
    series = stream[0] if len(stream) == 1 else stream[1] - sine(stream[0])
    shares = [
        peer_alarms(peer(), series).reshape(-1, EVERY).any(axis=1).mean()
        if peer is ADWIN or (with_kswin and with_kswin.pop())
        else np.nan
        for peer in PEERS.values()
    ]
    return [*np.mean(scores, axis=0), *shares]


def false_alarms(runs: Runs) -> None:
    rows = []
    for name in STEADY:
        results = runs.repeat(name, partial(steady_run, name, [True] * KSWIN_RUNS))
        rows.append([name, *(f"{share:.1%}" for share in np.nanmean(results, axis=0))])
    count = runs.replications * STEADY_ROWS // EVERY
    title = f"Steady streams: the share of {count:,} snapshots, {EVERY:,} rows apart"
    print_table(title, ["", "score ≥ 1", "score ≥ 2", "alarm", *PEERS], rows)


def shifted_run(before: int, rng: np.random.Generator) -> list[float]:
    """Each detector's delay, then how well ours is placed at its first alarm and at the end."""
    x, noise, low = (
        rng.random(before + DEADLINE),
        rng.normal(size=before + DEADLINE),
        0.8 * rng.random(),
    )
    noise[before:] += 0.5 * ((x[before:] > low) & (x[before:] < low + 0.2))
    y, fitted = sine(x) + noise, Regression(drift=True)
    fitted.update(x[:before], y[:before])
    delay, first = math.inf, None
    for start in range(before, len(x), STEP):
        fitted.update(x[start : start + STEP], y[start : start + STEP])
        if first is None and (drift := fitted.snapshot().drift).alarm:
            delay, first = start + STEP - before, drift
    last = fitted.snapshot().drift
    placed = [bool(d and d.alarm and low < (d.low + d.high) / 2 < low + 0.2) for d in (first, last)]
    shared = min(last.high, low + 0.2) - max(last.low, low)
    overlap = max(shared, 0) / (max(last.high, low + 0.2) - min(last.low, low))
    return [
        delay,
        *(peer_delay(peer(), noise, before) for peer in PEERS.values()),
        *placed,
        overlap,
        last.difference,
    ]


def peer_delay(detector: ADWIN | KSWIN, series: Floats, before: int) -> float:
    # KSWIN remembers only its window, so it need not see the whole past.
    start = before - detector.window_size if isinstance(detector, KSWIN) else 0
    peer_alarms(detector, series[start:before])
    for offset in range(0, DEADLINE, STEP):
        if peer_alarms(detector, series[before + offset :][:STEP]).any():
            return offset + STEP
    return math.inf


def delays(runs: Runs) -> None:
    found, placed = [], []
    for before in (2_000, 10_000, 100_000):
        results = runs.repeat(f"a shift after {before:,}", partial(shifted_run, before)).T
        cells = [f"{np.isfinite(d).mean():.0%}, {np.median(d):,.0f}" for d in results[:3]]
        found.append([f"{before:,}", *(cell.replace("inf", "none") for cell in cells)])
        shares = (f"{values.mean():.0%}" for values in results[3:5])
        placed.append([f"{before:,}", *shares, *(f"{np.median(v):.2f}" for v in results[5:])])
    title = f"A shift of 0.5 over a fifth of x: runs flagged within {DEADLINE:,} rows, median delay"
    print_table(title, ["rows before", "livecurve", *PEERS], found)
    head = [
        "rows before",
        "centre inside, first alarm",
        f"at {DEADLINE:,}",
        "overlap",
        "difference",
    ]
    print_table("Where it is placed", head, placed)
