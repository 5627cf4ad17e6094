"""Results as plain words, and as one self-contained HTML page."""
