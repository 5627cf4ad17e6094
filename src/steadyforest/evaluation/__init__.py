"""Scoring a fitted forest on rows."""
