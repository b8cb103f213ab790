"""Online kernel estimators."""
