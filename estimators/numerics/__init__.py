"""Arithmetic, and how it is compiled. Nothing here knows of observations or estimators."""
