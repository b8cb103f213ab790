"""Which sums are kept at each point.

Write v = [1, covariates, y] and d = x - g for an observation and a point g. Each stored term is

    the sum over observations of  kernel(d) * monomial(d) * v[a] * v[b]

for one of three kernels: K itself, for the estimate; its square, for the variance; and a wider
pilot, whose estimate differs from K's by a known multiple of the bias.
"""

from itertools import combinations_with_replacement

MAIN, SQUARED, PILOT = range(3)
Term = tuple[int, tuple[int, ...], int, int]
"""The kernel, the monomial as the inputs it multiplies, and a <= b."""
KERNEL, MONOMIAL, A, B, SHORTER = range(5)
"""The columns of a table of terms. SHORTER is the term whose monomial is one input shorter."""


def number_terms(
    inputs: int, covariates: int, degree: int, density: bool
) -> tuple[dict[Term, int], list, list, int]:
    """A layout's `rows`, `gram`, `moments` and `fold_terms`. States are stored in this order."""
    regressors = [(m, a) for m in monomials_up_to(inputs, degree) for a in range(covariates + 1)]
    rows: dict[Term, int] = {}

    def row(kernel: int, left: tuple[tuple, int], right: tuple[tuple, int]) -> int:
        (m, a), (n, b) = left, right
        return rows.setdefault((kernel, tuple(sorted(m + n)), min(a, b), max(a, b)), len(rows))

    one, y = ((), 0), ((), covariates + 1)
    for other in regressors if density else [*regressors, y]:
        row(MAIN, one, other)
    fold_terms = len(rows)
    gram = [[[row(k, r, s) for s in regressors] for r in regressors] for k in range(3)]
    moments = [
        [row(MAIN, y, y) if k == SQUARED else row(k, r, y) for r in regressors if not density]
        for k in range(3)
    ]
    return rows, gram, moments, fold_terms


def monomials_up_to(inputs: int, degree: int) -> list[tuple[int, ...]]:
    return [m for d in range(degree + 1) for m in combinations_with_replacement(range(inputs), d)]
