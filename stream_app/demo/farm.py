"""A wind farm whose true power curve is known, so that the estimates' errors can be measured."""

from typing import Any

import numpy as np

from stream_app.formats.columns import Floats

TURBINES = tuple(f"T{number:02}" for number in range(1, 7))
FAULTY = "T04"
RATED_KILOWATTS = 2000
# The faulty turbine is held to this share of its rated power.
FAULTY_SHARE = 0.8
WIND_SPEEDS = np.linspace(2, 16, 57)

AUTOMATIC, PAPER = "power-curve", "power-curve-paper"


def true_power(wind: Floats) -> Floats:
    return RATED_KILOWATTS / (1 + np.exp(-(wind - 8.5) / 1.2))


def models() -> list[dict[str, Any]]:
    """`at` and `truth` are here only to measure the error; the automatic model needs neither."""
    measured = {
        "estimator": "regression",
        "x": "wind_speed",
        "y": "power",
        "at": WIND_SPEEDS.tolist(),
        "truth": true_power(WIND_SPEEDS).tolist(),
    }
    return [
        {"name": AUTOMATIC, **measured, "drift": True},
        {"name": PAPER, **measured, "c": 1.5, "degree": 1},
        {"name": "wind", "estimator": "density", "x": "wind_speed"},
    ]


class Farm:
    """Readings start slowly and speed up, so that the first rough curves can be seen."""

    FIRST_RATE, FULL_RATE, DOUBLING_SECONDS = 10, 800, 1.5  # readings a second, each turbine

    def __init__(self, fault_seconds: float, seed: int = 0) -> None:
        self.fault_seconds = fault_seconds
        self._random = np.random.default_rng(seed)
        self._seconds = 0.0
        self._owed = 0.0

    def readings(self, seconds: float) -> list[tuple[str, dict[str, float]]]:
        """Each turbine's observations from the previous call until `seconds` after the start."""
        rate = min(self.FIRST_RATE * 2 ** min(seconds / self.DOUBLING_SECONDS, 20), self.FULL_RATE)
        count, self._owed = divmod(self._owed + rate * min(seconds - self._seconds, 1), 1)
        self._seconds = seconds
        readings = []
        for turbine in TURBINES:
            wind = 9 * self._random.weibull(2.2, int(count))
            power = true_power(wind)
            if turbine == FAULTY and seconds >= self.fault_seconds:
                power = np.minimum(power, FAULTY_SHARE * RATED_KILOWATTS)
            power += self._random.normal(0, 30 + 0.05 * power)
            for speed, output in np.column_stack([wind, power]).round(2).tolist():
                readings.append((turbine, {"wind_speed": speed, "power": output}))
        return readings
