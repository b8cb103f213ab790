"""Snapshots for people: in a terminal, or as a picture. A key is always shown as plain text."""
