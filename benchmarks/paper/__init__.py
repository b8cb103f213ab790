"""Kong and Xia's figure, tables and lemmas, rerun with livecurve's own estimators."""
