"""Scores with their errors, leaks and drift."""
