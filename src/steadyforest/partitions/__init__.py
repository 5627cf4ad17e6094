"""Fitting to a Dask DataFrame that no one machine holds, and predicting one."""
