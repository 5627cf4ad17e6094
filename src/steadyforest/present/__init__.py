"""Results as words, pictures and pages."""
