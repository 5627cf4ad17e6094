"""A forest of old trees and new ones."""

from dataclasses import replace

import numpy as np

from steadyforest.forest.calibration import Calibration
from steadyforest.forest.model import Model
from steadyforest.forest.storage import join_forests, take_trees
from steadyforest.kernels.trees import Trees
from steadyforest.retraining.recognising import Matches, cohorts_of


def on_todays_rows(old: Model, fresh: Model, matches: Matches | None) -> Model:
    """Return the old model with bags that are about the rows of the fresh one."""
    assert fresh.bags is not None
    streams = old.bags.streams if old.bags else fresh.bags.streams
    cohorts = cohorts_of(old, matches, fresh.bags)
    return replace(old, bags=replace(fresh.bags, streams=streams, cohorts=cohorts))


def mixed(old: Model, fresh: Model, n_new: int) -> Model:
    """Replace the oldest trees. `old` is from `on_todays_rows`, and has as many as `fresh`."""
    assert old.bags is not None
    assert fresh.bags is not None
    if n_new in (0, old.n_trees):
        return fresh if n_new else replace(old, seed=fresh.seed)
    cohorts = tuple(
        replace(cohort, in_bag=cohort.in_bag[max(n_new - trees.start, 0) :])
        for cohort, trees in zip(old.cohorts, old.bags.strata, strict=False)
        if trees.stop > n_new
    )
    # The fresh fit's first bags are those that were lent to the trees that go.
    streams = np.concatenate([old.bags.streams[n_new:], fresh.bags.streams[:n_new]])
    parts = take_trees(old.forest, n_new, old.n_trees), take_trees(fresh.forest, 0, n_new)
    return replace(
        fresh,
        forest=_joined(*parts),
        bags=replace(fresh.bags, streams=streams, cohorts=cohorts),
        calibration=calibration_between(old, fresh, n_new / old.n_trees),
    )


def calibration_between(old: Model, fresh: Model, share: float) -> Calibration | None:
    """Move the map as far as the trees move. Fitted anew, it could spend the budget by itself."""
    if old.calibration is None and fresh.calibration is None:
        return None
    plain = Calibration(np.ones(1), np.zeros(fresh.target.n_slots))
    a, b = old.calibration or plain, fresh.calibration or plain
    bounds = b.bounds
    if a.bounds is not None and bounds is not None:
        bounds = np.array([np.minimum(a.bounds, bounds)[0], np.maximum(a.bounds, bounds)[1]])
    slopes, offsets = a.slopes + share * (b.slopes - a.slopes), a.offsets
    return Calibration(slopes, offsets + share * (b.offsets - offsets), bounds)


def _joined(old: Trees, new: Trees) -> Trees:
    """Oblique trees of two fits have a basis each. Join the entries that are in use."""
    terms = np.concatenate([old.terms, new.terms])
    terms["place"][len(old.terms) :] += len(old.basis)
    used, terms["place"] = np.unique(terms["place"], return_inverse=True)
    basis = np.concatenate([old.basis, new.basis])[used]
    return join_forests([old, new])._replace(terms=terms, basis=basis)
