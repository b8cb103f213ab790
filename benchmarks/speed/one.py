"""One drain with every choice open, for tuning: `python -m benchmarks.speed.one --help`."""

import shlex
import signal
import subprocess
from typing import Annotated

import typer
from typer import Option

from benchmarks.speed.contenders import PEERS, Livecurve
from benchmarks.speed.drain import INTERVAL, Arena
from benchmarks.speed.models import MODELS
from benchmarks.speed.stage import Stage
from benchmarks.speed.traffic import Traffic


def main(
    contender: Annotated[str, typer.Argument(help=f"livecurve, {', '.join(PEERS)}")] = "livecurve",
    model: Annotated[str, Option(help=", ".join(MODELS))] = "regression",
    keys: int = 1000,
    zipf: Annotated[bool, Option(help="The k-th key has a share of 1/k.")] = False,
    rows: Annotated[int, Option(help="Observations in a message.")] = 1,
    batch: Annotated[int, Option(help="Messages in a producer's batch.")] = 1000,
    seconds: Annotated[float, Option(help="Work in each backlog.")] = 12,
    repeats: int = 1,
    interval: Annotated[float, Option(help="Seconds between snapshots.")] = INTERVAL,
    attach: Annotated[
        str, Option(help="Run this beside one more round, with the contender's id for {pid}.")
    ] = "",
    keep: Annotated[
        int, Option(help="Only write this many observations, and keep the broker up until Ctrl-C.")
    ] = 0,
) -> None:
    """Drain backlogs with one contender."""
    if model not in MODELS or contender not in ("livecurve", *PEERS):
        raise typer.BadParameter("--help lists the contenders and the models")
    chosen = PEERS.get(contender) or Livecurve(MODELS[model])
    traffic = Traffic(keys, zipf, rows, batch, MODELS[model].fields)
    with Stage() as stage, Arena(stage, chosen, keys, interval) as arena:
        if keep:
            arena.topics.write(traffic, -(-keep // traffic.block_rows))
            print(shlex.join(chosen.command(arena.topics, stage.folder, interval)), flush=True)
            signal.pause()
        process = arena.join()
        result = arena.measure(traffic, seconds, repeats, chosen.guess * min(rows, 10))
        for done in result.rounds:
            print(
                f"{done.rate:,.0f} a second, {1e6 * done.cpu_seconds / done.observations:.3f} µs of"
                f" CPU each: {done.observations:,} in {done.seconds:.1f} s, of which"
                f" {done.waited:.1f} s waiting for the last snapshots; {result.megabytes:.0f} MB"
            )
        if attach:
            _attach(arena, traffic, result.rate * seconds, attach.format(pid=process.pid))


def _attach(arena: Arena, traffic: Traffic, observations: float, command: str) -> None:
    """The command starts once the backlog is written, and gets Ctrl-C when it is drained."""
    started: list[subprocess.Popen[bytes]] = []

    def start() -> None:
        if not started:
            started.append(subprocess.Popen(shlex.split(command)))

    arena.meanwhile = start
    try:
        arena.drain(traffic, observations)
    finally:
        for tool in started:
            tool.send_signal(signal.SIGINT)
            tool.wait()


if __name__ == "__main__":
    typer.run(main)
