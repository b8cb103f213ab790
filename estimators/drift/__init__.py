"""Drift: whether the latest observations still come from the long-run curve, and where not."""

from estimators.drift.monitor import Monitor

__all__ = ["Monitor"]
