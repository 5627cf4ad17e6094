"""How much results depend on the seed."""
