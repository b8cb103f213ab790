"""Telling a model whose key is a request's or a message's id, and so will never have a curve."""

_MOST_ROWS_A_KEY = 1.05


def seem_unique(keys: int, rows: int, fewest: int) -> bool:
    """A fleet's first round looks the same, so it takes `fewest` keys to say."""
    return keys >= fewest and rows <= _MOST_ROWS_A_KEY * keys
