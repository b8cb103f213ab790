"""Drift on two public data sets, fed in file order."""

from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.drift.alarms import PEERS, peer_alarms
from benchmarks.paper.runs import print_table
from estimators import Density, Drift, Regression
from estimators.arrays import Floats

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def watch(fitted: Density | Regression, every: int, *stream: Floats) -> dict[int, Drift]:
    drifts = {}
    for start in range(0, len(stream[0]), every):
        fitted.update(*(values[start : start + every] for values in stream))
        drifts[fitted.n] = fitted.snapshot().drift
    return drifts


def latency() -> None:
    table = pd.read_csv(DATA / "nab_ec2_latency.csv")
    values, rows = table["value"].to_numpy(), []
    drifts = watch(Density(drift=True), 12, values)
    for alarm, group in groupby(drifts, key=lambda n: drifts[n].alarm):
        counts = list(group)
        if alarm:
            peak = max((drifts[n] for n in counts), key=lambda drift: drift.score)
            times = (table["timestamp"][n - 1][5:16] for n in (counts[0], counts[-1]))
            where = f"{peak.low:.1f} to {peak.high:.1f}"
            rows.append([*times, f"{peak.score:.1f}", where, f"{peak.difference:+.0%}"])
    alarms = sum(drift.alarm for drift in drifts.values())
    title = f"EC2 latency: {alarms} of {len(drifts)} hourly snapshots alarm"
    print_table(title, ["from", "to", "highest score", "range", "change in its share"], rows)
    for name, peer in PEERS.items():
        times = table["timestamp"][peer_alarms(peer(), values)].str[5:16].tolist()
        print(f"{name}: {len(times)} alarms, at {', '.join(times)}")


def wind() -> None:
    table, rows = pd.read_csv(DATA / "wind_dswe_data1.csv"), []
    half = len(table) // 2
    orders = {"file": table, "shuffled": table.sample(frac=1, random_state=0)}
    for order, ordered in orders.items():
        speed, power = ordered["V"].to_numpy(), ordered["Y"].to_numpy()
        for loss in (0, 0.05):
            output = power * (1 - loss * (np.arange(len(power)) >= half))
            drifts = watch(Regression(drift=True), 144, speed, output)
            early = [drift for n, drift in drifts.items() if n <= half]
            late = [drift for n, drift in drifts.items() if n > half]
            first = next(
                (f"{n - half:,}" for n, d in drifts.items() if n > half and d.alarm), "none"
            )
            after = next(drift for n, drift in drifts.items() if n >= half + 3000)
            shares = (f"{np.mean([d.alarm for d in part]):.0%}" for part in (early, late))
            said = (
                f"{after.score:.1f}; {after.difference:+.1f} at {after.low:.1f} to {after.high:.1f}"
            )
            rows.append([order, f"{loss:.0%}", *shares, first, said])
    head = ["order", "loss", "alarms, first half", "second half", "rows to the first of those"]
    title = "Wind power on speed, a snapshot every 144 rows"
    print_table(title, [*head, "3,000 rows in: score; difference"], rows)
