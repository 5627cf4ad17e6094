"""Judging a model as a validator does: scores with their errors, segments and thresholds."""
