"""Errors, split by whose fault they are."""


class UserError(Exception):
    """Something only the user can put right. The message is one line: place, value, way out."""
