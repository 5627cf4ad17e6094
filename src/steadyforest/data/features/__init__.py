"""Columns that are derived from the user's: from dates, categories and text."""
