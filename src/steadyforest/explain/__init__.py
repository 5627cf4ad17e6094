"""Questions to put to a fitted forest."""
