"""One fit's seed noise."""
