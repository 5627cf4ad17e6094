"""Seed noise of any estimator, by refitting it over seeds."""
