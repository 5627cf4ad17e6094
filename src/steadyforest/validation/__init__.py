"""Judging a model as a validator does: scores with errors, segments, thresholds and drift."""
