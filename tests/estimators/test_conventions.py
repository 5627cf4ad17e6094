"""What holds for all estimators because they share one way of fitting."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import steadyforest as sf
from steadyforest.training import method as method
from steadyforest.training import quantiles, survival


@pytest.mark.parametrize(
    "name", [it for it in sf.__all__ if it.startswith(("Boosted", "Steady", "Oblique"))]
)
def test_the_command_line_has_the_estimators_defaults(name):
    model = getattr(sf, name)()
    assert model._method.defaults(model._kind) == model.get_params()


def test_methods_load_no_scikit_learn():
    code = (
        "import importlib, pkgutil, sys, steadyforest.training as it\n"
        "for one in pkgutil.iter_modules(it.__path__, it.__name__ + '.'):\n"
        "    importlib.import_module(one.name)\n"
        "sys.exit('sklearn' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "act",
    [
        lambda X, y: sf.SteadyForestClassifier(max_estimators=20).fit(X, y),
        lambda X, y: make_pipeline(sf.SteadyForestClassifier(max_estimators=20)).fit(X, y),
        lambda X, y: sf.RandomForestClassifier(2, oob_score=True).fit(X, y),
        lambda X, y: sf.RandomForestClassifier(2, warm_start=True).fit(X, y).fit(X, y),
        lambda X, y: sf.RandomForestClassifier(2, max_samples=0.1).fit(X, y, np.full(300, 1e3)),
        lambda X, y: sf.RandomForestClassifier(2).fit(X, y).predict(X.to_numpy()),
        lambda X, y: sf.seed_noise(sf.RandomForestClassifier(9).fit(X[:99], y[:99]), X, y),
        lambda X, y: sf.DecisionTreeClassifier().fit(X.assign(row=range(300)), y),
    ],
)
def test_a_warning_blames_the_users_line(act, mixed):
    with pytest.warns(UserWarning) as caught:
        act(mixed[0], mixed[2])
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize(
    ("kind", "module"), [(sf.QuantileForestRegressor, quantiles), (sf.SurvivalForest, survival)]
)
def test_an_interrupted_fit_leaves_the_earlier_one_whole(kind, module, mixed, monkeypatch):
    X, y, label = mixed
    y = y.abs().to_frame("time").assign(event=label == "yes") if module is survival else y
    model = kind(5, random_state=0).fit(X, y)
    before = model.predict(X)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(module, "list_leaf_samples", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(random_state=1).fit(X, y)
    assert (model.predict(X) == before).all()


@pytest.mark.parametrize("kind", [sf.RandomForestRegressor, sf.SteadyForestRegressor])
def test_tuning_codes_the_table_once(kind, mixed, monkeypatch):
    codings, bin_table = [], method.bin_table
    monkeypatch.setattr(method, "bin_table", lambda *a: codings.append(a) or bin_table(*a))
    sf.tune(kind(random_state=0), *mixed[:2], min_samples_leaf=[1, 5], n_estimators=10)
    assert len(codings) == 1
