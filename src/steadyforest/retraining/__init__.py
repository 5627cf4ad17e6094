"""Replacing a model that is in use: what changes, and keeping that within a budget."""
