import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import KFold
from sklearn.tree import ExtraTreeClassifier

import steadyforest as sf
from steadyforest.analysis.auditing.store import fingerprint

X, y = make_classification(40, 5, random_state=0)
FITS = []


class Counted(ExtraTreeClassifier):
    interrupt_after = None

    def fit(self, X, y):
        if len(FITS) == self.interrupt_after:
            raise KeyboardInterrupt
        FITS.append(self.random_state)
        return super().fit(X, y)


def run(cache, **change):
    FITS.clear()
    settings = {"estimators": {"tree": Counted()}, "X": X, "y": y, "n_seeds": 3, "cv": 2}
    return sf.audit(**settings | change, cache=cache)


def test_an_interrupted_audit_resumes_with_the_same_result(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Counted, "interrupt_after", 4)
        run(tmp_path)

    resumed = run(tmp_path)

    assert len(FITS) == 2
    whole = run(None)
    pd.testing.assert_frame_equal(resumed.summary, whole.summary, check_exact=True)
    pd.testing.assert_frame_equal(resumed.rows, whole.rows, check_exact=True)


@pytest.mark.parametrize(
    ("change", "n_new_fits"),
    [
        ({"estimators": {"renamed": Counted(random_state=9)}}, 0),
        ({"n_seeds": 2}, 0),
        ({"n_seeds": 4, "trim": 1}, 2),
        ({"X": np.where(X[0, 0] == X, np.nextafter(X[0, 0], 9), X)}, 6),
        ({"y": 1 - y}, 6),
        ({"cv": KFold(2)}, 6),
        ({"scoring": "f1"}, 6),
        ({"estimators": {"tree": Counted(max_depth=2)}}, 6),
    ],
)
def test_only_fits_of_the_same_data_and_settings_are_reused(tmp_path, change, n_new_fits):
    run(tmp_path)
    run(tmp_path, **change)
    assert len(FITS) == n_new_fits


def test_edited_code_has_another_fingerprint():
    def defined(source):
        space = {"__name__": "__main__"}
        exec(source, space)
        return fingerprint(space["thing"])

    sources = [
        "thing = lambda x: x + 1",
        "thing = lambda x: x + 2",
        "k = [1]\ndef thing(x): return x + k",
        "k = [2]\ndef thing(x): return x + k",
        "class thing:\n depth = 1",
        "class thing:\n depth = 2",
        "import abc\nclass thing(abc.ABC):\n depth: int = 1\n def fit(self, X: list): pass",
        "import abc\nclass thing(abc.ABC):\n depth: int = 2\n def fit(self, X: list): pass",
        "thing = (lambda k: lambda x: x + k)(1)",
        "thing = (lambda k: lambda x: x + k)(2)",
        "class thing:\n def fit(self): return super().fit(1)",
        "class thing:\n def fit(self): return super().fit(2)",
    ]
    assert len({defined(source) for source in sources}) == len(sources)
    assert list(map(defined, sources)) == list(map(defined, sources))
    assert len({fingerprint(make_scorer(fbeta_score, beta=beta)) for beta in (1, 2)}) == 2


def test_fingerprints_are_the_same_in_another_process():
    settings = "({'a', 'b', 'c', 'd'}, range(3), str.upper)"
    code = f"from {fingerprint.__module__} import *; print(fingerprint{settings}.hex())"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.strip() == fingerprint(*eval(settings)).hex()


def test_a_damaged_store_is_named_and_left_alone(tmp_path):
    store = tmp_path / "runs.sqlite"
    store.write_text("not a database, but somebody's notes")
    with pytest.raises(ValueError, match=r"runs\.sqlite"):
        run(tmp_path)
    assert store.read_text().endswith("notes")


def test_a_folder_may_start_with_a_tilde_that_names_no_user(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("~$runs")
    assert (tmp_path / "~$runs" / "runs.sqlite").exists()
