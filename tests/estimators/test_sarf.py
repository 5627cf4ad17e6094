import json
from pathlib import Path

import numba
import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.utils.estimator_checks import check_estimator

import steadyforest as sf
from steadyforest.kernels import draws
from steadyforest.training import grower
from steadyforest.training.sarf import pack_streams

X, y = make_classification(50, 9, n_informative=4, n_classes=3, random_state=0)
# Printed by JavaRandomVectors.java under OpenJDK 17.
JVM = json.loads(Path(__file__).with_name("java_random.json").read_text())
GENERATORS = ["java", "varied-lcg", "modern"]


def java_states(seed, multiplier=0x5DEECE66D, increment=11):
    state = (seed ^ multiplier) % 2**48
    while True:
        yield state
        state = (state * multiplier + increment) % 2**48


def trees_of(forest):
    return [tree.predict_proba(X + 0.3).tobytes() for tree in forest.estimators_]


def test_draws_equal_those_of_a_jvm():
    below = numba.njit(lambda stream, bound: draws.below(stream, bound))
    for case in JVM:
        stream = pack_streams("java", [case["seed"]], 1, 1)[0]
        assert [below(stream, case["bound"]) for _ in case["draws"]] == case["draws"]


def test_a_bag_holds_the_rows_that_a_jvm_draws():
    cases = [case for case in JVM if case["bound"] == 10 and case["seed"] in (0, 42, -1)]
    seeds = [case["seed"] for case in cases]
    forest = sf.SARFClassifier(3, n_streams=3, seeds=seeds, max_samples=8).fit(X[:10], y[:10])
    bags = [bag.tolist() for bag in forest.estimators_samples_]
    assert bags == [sorted(case["draws"]) for case in cases]


@pytest.mark.parametrize("generator", ["java", "varied-lcg"])
def test_a_packs_trees_draw_from_its_one_sequence_in_order_without_overlap(generator, monkeypatch):
    ends = []

    def grow_and_note_the_streams(table, task, limits, sampling, streams, *rest):
        done = grow_trees(table, task, limits, sampling, streams, *rest)
        ends.extend(streams[:, draws.STATE].tolist())
        return done

    grow_trees = grower.grow_trees
    monkeypatch.setattr(grower, "grow_trees", grow_and_note_the_streams)
    forest = sf.SARFClassifier(4, n_streams=1, generator=generator, random_state=7, max_features=9)
    streams = forest.fit(X, np.arange(50) % 2)._fit.model.bags.streams

    sequence = java_states(7, *streams[0, 1:].tolist())
    place = {next(sequence): k for k in range(10_000)}
    spans = np.array(
        [(place[a], place[b]) for a, b in zip(streams[:, 0].tolist(), ends, strict=True)]
    )
    assert spans[0, 0] == 0
    assert (np.diff(spans.ravel()) > 0).all()
    assert (np.diff(spans) > len(X)).all()  # The bag, and then the candidate columns.


@pytest.mark.parametrize("generator", GENERATORS)
def test_each_pack_is_a_classical_forest_with_its_own_seed(generator):
    options = {"generator": generator, "n_streams": 1}
    packs = [(3, 5), (3, 105), (2, 205)]
    apart = [sf.SARFClassifier(n, random_state=seed, **options).fit(X, y) for n, seed in packs]

    whole = sf.SARFClassifier(8, n_streams=3, generator=generator, random_state=5, n_jobs=4)

    trees = trees_of(whole.fit(X, y))
    assert trees == [tree for pack in apart for tree in trees_of(pack)]
    assert len(set(trees)) == 8
    assert trees == trees_of(whole.set_params(seeds=[5, 105, 205], random_state=1).fit(X, y))


def test_one_modern_stream_is_our_random_forest():
    sarf = sf.SARFClassifier(n_streams=1, generator="modern", random_state=3)
    forest = sf.RandomForestClassifier(30, criterion="entropy", max_features=4, random_state=3)
    assert trees_of(sarf.fit(X, y)) == trees_of(forest.fit(X, y))


def test_varied_streams_have_parameters_of_their_own_with_full_period():
    _, multipliers, increments = pack_streams("varied-lcg", range(0, 3000, 100), 30, 1).T
    assert len(set(multipliers)) == len(set(increments)) == 30
    assert (multipliers % 4 == 1).all()
    assert (increments % 2 == 1).all()


def test_a_sequence_that_would_repeat_is_refused():
    with pytest.raises(ValueError, match="generator='modern'"):
        pack_streams("java", [0], 3, 2**47)


@pytest.mark.parametrize(
    "settings",
    [
        {"n_streams": 0},
        {"generator": "mersenne"},
        {"seeds": [1, 2]},
        {"seeds": 3},
        {"n_streams": 2, "seeds": [1, 2.5]},
        {"n_streams": 2, "seeds": [1, 1]},
    ],
)
def test_refusals_name_the_parameter(settings):
    with pytest.raises(ValueError, match=list(settings)[-1]):
        sf.SARFRegressor(**settings).fit(X, y)


@pytest.mark.parametrize("kind", [sf.SARFClassifier, sf.SARFRegressor])
def test_scikit_learn_checks(kind):
    reason = "a bootstrap of weighted rows is not one of repeated rows"
    names = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
    check_estimator(kind(5), expected_failed_checks=dict.fromkeys(names, reason), on_skip=None)


@pytest.mark.parametrize("generator", GENERATORS)
@pytest.mark.parametrize("kind", [sf.SARFClassifier, sf.SARFRegressor])
def test_a_saved_forest_keeps_its_seeds_bags_and_predictions(kind, generator, tmp_path):
    forest = kind(4, n_streams=2, generator=generator, seeds=[-1, 2**40]).fit(X, y)
    sf.save(forest, tmp_path / "model")
    loaded = sf.load(tmp_path / "model")
    assert loaded.get_params() == forest.get_params()
    assert np.array_equal(loaded.estimators_samples_, forest.estimators_samples_)
    assert np.array_equal(loaded.predict(X + 0.3), forest.predict(X + 0.3))
