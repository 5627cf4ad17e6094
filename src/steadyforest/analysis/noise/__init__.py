"""How far results move with the seed or the sample."""
