"""The asymptotic results of Kong and Xia, for p inputs and bandwidths h_i = c i^(-alpha).

Two constants describe a problem. `curvature` is the squared bias of the OFFLINE estimator over
h^4, and `variance` is its variance times n h^p. For a density f at a point they are
tr(H_f)^2 / 4 and f R_2(K); for a local linear fit, tr(H_m)^2 / 4 and sigma^2 R_2(K) / f.
Integrate or average both to get results for a whole curve.
"""

from estimators.numerics.kernels import KERNELS


def roughness(kernel: str = "gaussian", p: int = 1) -> float:
    """R_2(K), the integral of the squared product kernel."""
    return KERNELS[kernel].roughness ** p


def optimal_alpha(p: int) -> float:
    """The best exponent, ONLINE and OFFLINE, for MSE and CMSE (Lemmas 1 to 3)."""
    return 1 / (p + 4)


def bandwidth_ratio(p: int) -> float:
    """The best ONLINE bandwidth over the best OFFLINE one: (2.7), with the exponent 1/(p + 4)."""
    return ((p + 2) / (2 * (p + 4))) ** (1 / (p + 4))


def relative_efficiency(p: int) -> float:
    """The least OFFLINE AMSE over the least ONLINE AMSE (2.8)."""
    return 2 ** (4 / (p + 4)) * ((p + 2) / (p + 4)) ** ((2 * p + 4) / (p + 4))


def optimal_c(curvature: float, variance: float, p: int = 1, *, online: bool = True) -> float:
    """The c that minimises the AMSE: Lemma 2, or (2.6) for the OFFLINE h = c n^(-alpha)."""
    offline = (p * variance / (4 * curvature)) ** (1 / (p + 4))
    return offline * bandwidth_ratio(p) if online else offline


def amse(
    n: float,
    c: float,
    curvature: float,
    variance: float,
    p: int = 1,
    *,
    alpha: float | None = None,
    online: bool = True,
) -> float:
    """The asymptotic MSE after n observations: Lemma 2, or Lemma 1 with h = c n^(-alpha)."""
    alpha = optimal_alpha(p) if alpha is None else alpha
    return sum(_terms(n, c, curvature, variance, p, alpha, online))


def asymptotic_cmse(
    n: float, c: float, curvature: float, variance: float, p: int = 1, *, alpha: float | None = None
) -> float:
    """The asymptotic CMSE of the ONLINE estimator over n observations (Lemma 3)."""
    alpha = optimal_alpha(p) if alpha is None else alpha
    if not 0 < alpha < 1 / 4:
        raise ValueError(f"alpha is {alpha}, but Lemma 3 needs 0 < alpha < 1/4")
    squared_bias, noise = _terms(n, c, curvature, variance, p, alpha, online=True)
    return squared_bias / (1 - 4 * alpha) + noise / (p * alpha)


def _terms(
    n: float, c: float, curvature: float, variance: float, p: int, alpha: float, online: bool
) -> tuple[float, float]:
    h = c * n**-alpha
    squared_bias, noise = curvature * h**4, variance / (n * h**p)
    if not online:
        return squared_bias, noise
    if not 0 <= alpha < 1 / 2:
        raise ValueError(f"alpha is {alpha}, but Lemma 2 needs 0 <= alpha < 1/2")
    return squared_bias / (1 - 2 * alpha) ** 2, noise / (1 + p * alpha)
