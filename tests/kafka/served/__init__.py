"""Tests that share two running workers. A package, so that the workers stop after them."""
