"""Frames and arrays to a numeric matrix, a schema and targets."""
