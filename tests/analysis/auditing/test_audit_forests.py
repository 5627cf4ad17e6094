"""The audit on our own estimators."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline

import steadyforest as sf
from steadyforest.analysis.auditing.audit import named_method, paper_methods
from steadyforest.training import method as recipe


def noisy(seed, n_rows=120):
    return make_classification(n_rows, 8, n_informative=4, flip_y=0.3, random_state=seed)


X, y = noisy(0)
FRAME = pd.DataFrame(X).add_prefix("x").assign(colour=np.where(X[:, 0] > 0, "red", None))


class OnOtherSeeds(sf.RandomForestClassifier):
    def fit(self, X, y):
        self.random_state += 1000
        return super().fit(X, y)


def test_it_detects_a_real_difference_and_invents_none():
    methods = {
        "30": sf.RandomForestClassifier(30),
        "300": sf.RandomForestClassifier(300),
        "30 again": OnOtherSeeds(30),
    }
    result = sf.audit(methods, {f"set {k}": noisy(k) for k in range(3)}, n_seeds=40, cv=2)

    pooled = result.compare().pooled
    assert pooled.loc["300", "high"] < 0.9
    assert pooled.loc["300", "sd_wins"] == 3
    assert pooled.loc["30 again", "low"] < 1 < pooled.loc["30 again", "high"]
    assert pooled.loc["30 again", "sd_ratio"] != 1


@pytest.mark.parametrize(
    ("classifying", "scoring"), [(True, None), (True, "neg_brier_score"), (False, None)]
)
def test_coded_folds_and_shared_trees_change_no_result(classifying, scoring):
    names = [*paper_methods(7), "breiman"]
    ours = {name: named_method(name, 7, "java", classifying) for name in names}
    ours["coarse"] = named_method("sarf2", 7, "java", classifying).set_params(max_bins=4)
    plain = {name: make_pipeline(estimator) for name, estimator in ours.items()}

    fast, slow = (sf.audit(m, FRAME, y, n_seeds=2, cv=2, scoring=scoring) for m in (ours, plain))

    pd.testing.assert_frame_equal(fast.runs, slow.runs, check_exact=True)
    pd.testing.assert_frame_equal(fast.rows, slow.rows, check_exact=True)


def test_each_fold_is_coded_once(monkeypatch):
    binned, bin_table = [], recipe.bin_table
    monkeypatch.setattr(recipe, "bin_table", lambda *a: binned.append(a) or bin_table(*a))
    methods = {name: named_method(name, 6, "java", True) for name in paper_methods(6)}
    sf.audit(methods, FRAME, y, n_seeds=4, cv=3)
    assert len(binned) == 3


@pytest.mark.parametrize("wrap", [lambda sarf: sarf, make_pipeline])
def test_no_two_runs_of_sarf_share_a_pack(wrap):
    fold = [(np.arange(10), np.arange(10, 20))]
    result = sf.audit(wrap(sf.SARFClassifier(3, n_streams=3)), X, y, n_seeds=205, cv=fold)

    seeds = result.runs["seed"].tolist()
    assert seeds[:100] == list(range(100))
    assert len({seed + 100 * pack for seed in seeds for pack in range(3)}) == 205 * 3


def test_a_list_of_seeds_is_refused():
    with pytest.raises(ValueError, match="seeds=None"):
        sf.audit(sf.SARFClassifier(n_streams=2, seeds=[1, 2]), X, y)
