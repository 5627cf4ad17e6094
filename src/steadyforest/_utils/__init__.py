"""Small tools for every layer."""
