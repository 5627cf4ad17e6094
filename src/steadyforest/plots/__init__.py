"""Plots of results. Each draws on `ax`, or else on a new figure, and returns the axes."""

from steadyforest.plots.changes import comparison, drift
from steadyforest.plots.columns import importance, tree
from steadyforest.plots.decisions import calibration, precision_recall, roc
from steadyforest.plots.dependence import partial_dependence
from steadyforest.plots.forests import (
    audit,
    forest_variance,
    oob_curve,
    seed_noise,
    tree_correlation,
    tuning,
)
from steadyforest.plots.rows import confusion, residuals, scaling
from steadyforest.plots.survival_curves import survival

__all__ = [
    "audit",
    "calibration",
    "comparison",
    "confusion",
    "drift",
    "forest_variance",
    "importance",
    "oob_curve",
    "partial_dependence",
    "precision_recall",
    "residuals",
    "roc",
    "scaling",
    "seed_noise",
    "survival",
    "tree",
    "tree_correlation",
    "tuning",
]
