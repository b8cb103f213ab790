"""python -m benchmarks.paper [--quick]"""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

from benchmarks.paper import lemmas, tables
from benchmarks.paper.runs import Runs


def main(
    quick: Annotated[bool, typer.Option(help="20 replications, up to n = 10^4.")] = False,
    figure: Annotated[Path, typer.Option(help="Where to draw Figure 1.")] = Path("figure1.png"),
) -> None:
    """Redraw Figure 1, rerun Tables 1 and 2, and check Lemmas 3, 6 and 9."""
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        runs, n = Runs(20 if quick else 200, progress), 10**4 if quick else 10**5
        # First, so that the peak memory is its own.
        tables.long_run(runs, 10**7 if quick else 10**9)
        tables.figure(tables.densities(runs, n if quick else 10**6), figure)
        tables.varying_coefficients(runs, n)
        for lemma in (lemmas.cmse, lemmas.weights, lemmas.design_bias):
            lemma(runs, n)


typer.run(main)
