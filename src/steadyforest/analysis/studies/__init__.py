"""Analyses that a study rests on: treatment effects, and pooling after imputation."""
