"""Compiled routines: arrays in, arrays out. The only package that imports Numba."""
