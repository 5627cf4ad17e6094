"""Refitting any estimators over many seeds."""
