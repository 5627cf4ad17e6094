"""Plots of results. Each draws on `ax`, or else on a new figure, and returns the axes."""

from steadyforest.present.plots.changes import comparison, drift
from steadyforest.present.plots.columns import importance, partial_dependence, tree
from steadyforest.present.plots.decisions import calibration, precision_recall, roc
from steadyforest.present.plots.effects import balance, overlap
from steadyforest.present.plots.forecasts import backtest, lift
from steadyforest.present.plots.forests import (
    audit,
    forest_variance,
    oob_curve,
    seed_noise,
    tree_correlation,
    tuning,
)
from steadyforest.present.plots.rows import confusion, residuals, scaling, survival

__all__ = [
    "audit",
    "backtest",
    "balance",
    "calibration",
    "comparison",
    "confusion",
    "drift",
    "forest_variance",
    "importance",
    "lift",
    "oob_curve",
    "overlap",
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
