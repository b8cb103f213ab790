"""Nearest-neighbour regression, after Doksum, Jiang, Sun and Wang. See docs/regression.md."""

from estimators.smoothers.neighbors.method import Neighbors

__all__ = ["Neighbors"]
