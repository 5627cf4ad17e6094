"""The forest as plain arrays: growing it, walking it and summing over its trees."""
