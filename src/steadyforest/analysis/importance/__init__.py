"""Ranking and selecting columns."""
