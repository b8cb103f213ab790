"""Records as producers write them, to columns. No I/O."""
