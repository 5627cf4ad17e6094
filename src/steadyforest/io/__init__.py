"""Table files, model files, and the formats of other libraries."""
