"""How accurate the automatic estimators are. Run `python -m benchmarks.accuracy --help`."""
