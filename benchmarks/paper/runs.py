"""Replications, and the tables that report them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from rich.progress import Progress

from estimators.arrays import Floats


@dataclass
class Runs:
    replications: int
    progress: Progress

    def repeat(self, name: str, run: Callable[[np.random.Generator], Sequence[float]]) -> Floats:
        """One row of results for each replication, seeded by the name and its number."""
        numbers = self.progress.track(range(self.replications), description=name)
        results = np.array([run(np.random.default_rng([*name.encode(), k])) for k in numbers])
        self.progress.remove_task(self.progress.task_ids[-1])
        return results


def mean(values: Floats) -> tuple[float, float]:
    """The mean, and its standard error."""
    return values.mean(), values.std(ddof=1) / np.sqrt(len(values))


def ratio(top: Floats, bottom: Floats) -> tuple[float, float]:
    """The ratio of the means of paired values, and its standard error."""
    value = top.mean() / bottom.mean()
    return value, mean(top - value * bottom)[1] / bottom.mean()


def ten_roots(values: Floats) -> tuple[float, float]:
    """Ten times the root of the mean, as Table 1 prints it, and its standard error."""
    value, error = mean(values)
    return 10 * np.sqrt(value), 5 * error / np.sqrt(value)


def show(estimate: tuple[float, float], digits: int = 4) -> str:
    return f"{estimate[0]:.{digits}f} ± {estimate[1]:.{digits}f}"


def print_table(title: str, head: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print Markdown, as the manual has it."""
    print(f"\n{title}\n")
    for row in [head, ["---"] * len(head), *rows]:
        print("|", " | ".join(map(str, row)), "|", flush=True)
