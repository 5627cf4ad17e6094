"""What a forest makes of its columns and rows."""
