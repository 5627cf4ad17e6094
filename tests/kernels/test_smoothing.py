"""Smoothed leaves and held-out votes, against a walk down each row's path."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import steadyforest as sf
from steadyforest.kernels.layout import ABSENT
from steadyforest.model.leaf_refit import LeafRefitter, Smoothing
from steadyforest.model.storage import join_forests
from steadyforest.model.traversal import leaves_of, mean_outputs


def shrunk(paths, targets, weights, row, others, strength):
    """Walk down a row's path, damping each step between the means of the other rows."""
    value, above, n_above = 0, 0, None
    for node in np.flatnonzero(paths[row]):
        inside = paths[:, node] & others
        mean = np.average(targets[inside], axis=0, weights=weights[inside])
        value += (mean - above) * (1 if n_above is None else 1 / (1 + (strength / n_above) ** 2))
        above, n_above = mean, inside.sum()
    return value


@settings(max_examples=40)
@given(
    st.integers(0, 999),
    st.sampled_from([0, 1.5, 20]),
    st.sampled_from([0, 0.4]),
    *[st.booleans()] * 3,
)
def test_leaves_match_a_naive_shrinkage(seed, strength, sharpness, classes, weighted, grouped):
    rng, everyone = np.random.default_rng(seed), np.arange(40)
    rows, labels = rng.normal(size=(40, 3)), rng.permutation(40) % 3
    targets = np.eye(3)[labels] if classes else rng.normal(size=(40, 2))
    weights = rng.uniform(0.2, 9, 40) if weighted else np.ones(40)
    groups, class_factors = (
        rng.integers(15, size=40) if grouped else everyone,
        rng.uniform(0.5, 2, 3),
    )
    kind = sf.RandomForestClassifier if classes else sf.RandomForestRegressor
    tree = kind(1, min_samples_leaf=1, random_state=seed)
    tree.fit(rows, labels if classes else targets, groups=groups if grouped else None)
    model, paths = tree._fit.model, tree.decision_path(rows)[0].toarray() > 0
    leaves = leaves_of(model.forest, rows, model.schema)
    smoothing = Smoothing(strength, sharpness, tuple(class_factors) if classes else ())
    refitter = LeafRefitter.of(tree._fit.training, weights, smoothing, 1, model.bags.groups)

    def expected(row, others):
        value = shrunk(paths, targets, weights, row, others, strength)
        if classes:
            value = class_factors * np.maximum(value, 0) ** (1 + sharpness)
            return pytest.approx(value / value.sum(), abs=5e-4)
        value += sharpness * (value - np.average(targets, axis=0, weights=weights))
        return pytest.approx(np.clip(value, targets.min(axis=0), targets.max(axis=0)), abs=1e-12)

    forest = join_forests(refitter.refitted(model.forest, leaves))
    for row, found in enumerate(mean_outputs(forest, rows, model.schema, targets.shape[1])):
        assert found == expected(row, everyone >= 0)

    scored = everyone[::2]
    [(picks, votes)] = refitter.held_out(model.forest, leaves, model.bags.membership(), scored)
    assert ((picks[0] == ABSENT) == (model.bags.counts(0)[scored] > 0)).all()
    for row, pick in zip(scored, picks[0], strict=True):
        assert pick == ABSENT or votes[pick, 0] == expected(row, groups != groups[row])


@pytest.mark.parametrize("seed", range(5))
def test_a_constrained_vote_is_that_of_a_tree_refitted_without_the_row(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(60, 2)), rng.normal(size=60)
    tree = sf.RandomForestRegressor(1, max_features=2, random_state=seed).fit(X, y)
    model, smoothing = tree._fit.model, Smoothing(3, directions=(1, 0))
    leaves, left_out = (
        leaves_of(model.forest, X, model.schema),
        np.flatnonzero(model.bags.counts(0) == 0),
    )

    def refitter(weights):
        return LeafRefitter.of(tree._fit.training, weights, smoothing, 1)

    [(_, votes)] = refitter(np.ones(60)).held_out(
        model.forest, leaves, model.bags.membership(), left_out
    )
    for row, vote in zip(left_out, votes.ravel(), strict=True):
        forest = join_forests(refitter(1.0 * (np.arange(60) != row)).refitted(model.forest, leaves))
        assert vote == pytest.approx(mean_outputs(forest, X[[row]], model.schema, 1)[0, 0])
