"""Growing trees: from settings and coded rows to a model."""
