"""Comparing two models, and updating one."""
