"""Fitted forests: holding their trees, and asking them about rows."""
