"""Prints the CPU seconds that KDEpy and River take on the values in a .npy file."""

import sys

import numpy as np
from KDEpy import FFTKDE
from river import sketch

from benchmarks.speed.timing import cpu_seconds


def main(path: str, singles: str) -> None:
    values = np.load(path)
    first = values[: int(singles)].tolist()

    def one_at_a_time() -> None:
        histogram = sketch.Histogram()
        for value in first:
            histogram.update(value)

    print(cpu_seconds(lambda: FFTKDE(bw="ISJ").fit(values).evaluate()), cpu_seconds(one_at_a_time))


if __name__ == "__main__":
    main(*sys.argv[1:])
