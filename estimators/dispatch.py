"""Which method serves which settings."""

from functools import lru_cache

from estimators.method import Method
from estimators.online import SumsAtPoints
from estimators.settings import EstimatorSettings
from estimators.smoothers.density import AutoDensity
from estimators.smoothers.neighbors import Neighbors
from estimators.smoothers.quantiles import QuantileCurves
from estimators.smoothers.regression import AutoRegression


@lru_cache(maxsize=256)
def method_class(settings: EstimatorSettings) -> type[Method]:
    """The method for sized settings, or a ValueError that says what to set."""
    if settings.has_quantile_curves:
        if settings.inputs > 2:
            raise ValueError(f"quantile curves take one or two inputs, not {settings.inputs}")
        return QuantileCurves
    neighbors = settings.kind == "nearest-neighbor"
    if not neighbors and (settings.c is not None or settings.plugin or settings.inputs > 2):
        if settings.budget:
            raise ValueError("budget limits cells, but this state's size follows at; leave it out")
        return SumsAtPoints
    recursion_only = {
        "alpha": settings.alpha is not None and not neighbors,
        "scaled": settings.scaled,
        "beta": settings.beta,
        "theta": settings.theta,
    }
    for keyword, given in recursion_only.items():
        if given:
            remedy = "leave it out" if neighbors else "give c as well, or leave it out"
            raise ValueError(f"{keyword} belongs to the recursion of Kong and Xia; {remedy}")
    if settings.is_density:
        return AutoDensity
    return Neighbors if neighbors else AutoRegression
