"""Fitting to a Dask DataFrame, by top trees and subtrees."""
