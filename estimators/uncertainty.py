"""What the 95% bands of all methods share: their quantiles, and folds.

Rows that come together may be correlated, which makes an estimate less steady than their number
suggests. So runs of rows are dealt in turn to a few *folds*, which keep sums of their own. Folds
that disagree more than independent rows would allow raise the variance. Each method compares what
it smooths (kernel sums, a spectrum or residuals), and so has its own allowance for chance.
"""

from estimators.arrays import Floats
from estimators.numerics.compiling import inlined

Z_95 = 1.96
FOLD_ROWS = 128
"""Consecutive rows that share a fold. Correlation over more rows than this is partly missed."""


@inlined
def student_95(freedom: float) -> float:
    """Student's t in place of Z_95, to 2% from one degree of freedom on."""
    inverse = 1 / freedom
    return Z_95 + 2.4 * inverse + 3 * inverse**2 + 5.3 * inverse**4


@inlined
def thin_margin(freedom: float) -> float:
    """A factor on Z_95 for a local fit: the first term of `student_95`, held to under 6.

    Such a fit has few degrees of freedom wherever data are thin, and its band there allows for the
    noise in its bias as well. With the whole quantile it would cover far more than 95%.
    """
    return 1 + 1.2 / max(freedom, 0.25)


@inlined
def disagreement(sums: Floats, shares: Floats, folds: int) -> tuple[float, float]:
    """The squares by which the folds' sums miss their shares of the total, added up.

    Also what that is on average for independent rows, as a share of the total's variance.
    With a constant number of `folds`, the loops unroll.
    """
    total, squares, expected = 0.0, 0.0, 1.0
    for fold in range(folds):
        total += sums[fold]
    for fold in range(folds):
        squares += (sums[fold] - shares[fold] * total) ** 2
        expected -= shares[fold] * shares[fold]
    return squares, expected
