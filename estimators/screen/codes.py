"""The numbers that instruments and databases write for "no value".

Only its form tells -9999 from a timeout of 30,000: both are exact, far out, and recur. A huge value
needs an entry here only to be caught among other large ones; elsewhere its size gives it away.
"""

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import borrowing
from estimators.numerics.search import rank

NETCDF_FILL = 15 * 2.0**119
CEILINGS = (255.0, 1023.0, 4095.0)
"""Short codes that are just as often the true reading of a converter that saturates."""


def _all_codes() -> Floats:
    nines = [
        float("9" * digits + decimals)
        for digits in range(3, 16)
        for decimals in ("", ".9", ".99", ".999", ".9999")
    ]
    codes = [*nines, *(-value for value in nines), -99.0, -99.9, -99.99, -999.25]
    codes += -6999.0, -7999.0  # Data loggers.
    for digits in range(4, 10):  # Surveys and networks that need several codes take these too.
        codes += [sign * float(digit * digits) for digit in "78" for sign in (1, -1)]
        codes += [2.0 - 10**digits, 3.0 - 10**digits]
    codes += [*CEILINGS, *(2.0**bits - 1 for bits in (14, 18, 20, 48))]  # Converters and counters.
    codes += [65534.0, *(2.0**32 - k for k in range(1000))]  # Small negatives, read as unsigned.
    for scaled in ((2**32 - 1) / 10**k for k in range(5)):
        codes += scaled, float(f"{scaled:.7g}")  # As a float32 is printed.
    for bits in (16, 24, 32, 64):
        half = 2.0 ** (bits - 1)
        for end in (2 * half - 1, half - 1, 1 - half, -half):
            # A register often holds tenths, hundredths or thousandths.
            codes += [end / 10**k for k in range(4)] + [end * 10.0**-k for k in range(4)]
    for fill in (1e15, 1e20, 1e30, 9.97e36, NETCDF_FILL, 3.4e38, float(np.finfo(np.float32).max)):
        codes += fill, -fill
    exact = np.array(codes)
    forms = np.append(exact, exact.astype(np.float32))
    # Long runs of nines round to powers of ten, which are ordinary limits and timeouts.
    return np.unique(forms[~np.isin(np.abs(forms), [10.0**k for k in range(15)])])


CODES = _all_codes()
"""Sorted: runs of one digit, the ends of registers and huge fills, also in their float32 forms."""


@borrowing
def is_code(value: float) -> bool:
    return CODES[min(rank(CODES, value, False), len(CODES) - 1)] == value
