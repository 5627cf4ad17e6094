"""Trying a forest's settings."""
