"""The light predictor, and rows as dicts: the same answers and refusals as for a frame."""

import datetime as dt
import json
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import steadyforest as sf

KEPT = Path(__file__).parents[1] / "files"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    words = rng.choice(["engine", "tyre", "door", "seat", "lamp", "roof", "boot"], (n_rows, 3))
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows).round(2),
            "shop": [f"s{k:02}" for k in rng.integers(45, size=n_rows)],
            "seen": pd.Timestamp("2024", tz="UTC")
            + pd.to_timedelta(rng.integers(9000, size=n_rows), "h"),
            "remarks": list(map(" ".join, words)),
            "flag": rng.random(n_rows) < 0.5,
        }
    )
    y = X["size"] + X["shop"].str[1:].astype(int) % 2 + (words == "engine").any(axis=1)
    y += (X["seen"].dt.hour > 12) + rng.normal(0, 0.3, n_rows)
    return X.assign(size=X["size"].mask(rng.random(n_rows) < 0.1)), y


def as_json(X):
    return json.loads(X.to_json(orient="records", date_format="iso"))


MODELS = {
    "boosted number": (sf.BoostedForestRegressor(4), lambda y: y),
    "boosted counts": (
        sf.BoostedForestRegressor(4, criterion="poisson"),
        lambda y: y.abs().round(),
    ),
    "boosted threshold": (
        sf.BoostedForestClassifier(4, threshold=0.3, pos_label="a"),
        lambda y: np.where(y > 1.5, "a", "b"),
    ),
    "steady classes": (sf.SteadyForestClassifier(20), lambda y: y.clip(0, 3).round()),
    "oblique": (sf.ObliqueForestRegressor(12), lambda y: y),
    "classical": (sf.RandomForestClassifier(20, threshold=0.4), lambda y: y > 1.5),
    "two outputs": (sf.ExtraTreesRegressor(5), lambda y: np.c_[y, -y]),
}


@pytest.mark.parametrize("name", MODELS)
def test_it_answers_as_the_full_model_does(name, tmp_path):
    (X, y), new, (model, target) = table(500, 0), table(60, 1)[0], MODELS[name]
    new.loc[3, "shop"], new.loc[4, ["shop", "seen", "remarks"]] = "unseen", None
    model.set_params(random_state=0).fit(X, target(y))
    if name == "steady classes":
        model = sf.update(model, X, target(y), 0.05)
    sf.save(model, tmp_path / "m.sf")
    light, rows = sf.load_predictor(tmp_path / "m.sf"), as_json(new)
    expected, noise = model.predict(new), sf.seed_noise(model, new).rows

    for given in rows, new, new.to_dict("list"), new.to_numpy(object):
        assert np.array_equal(light.predict(given), expected)
    assert np.array_equal(model.predict(rows), expected)
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(np.concatenate(list(pool.map(light.predict, rows))), expected)
    if hasattr(model, "predict_proba"):
        assert np.array_equal(light.predict_proba(rows), model.predict_proba(new))
    if hasattr(model, "predict_interval"):
        assert np.array_equal(light.predict_interval(rows), model.predict_interval(new))
    for column in "seed_se", "flip_probability":
        found = light.seed_noise(rows)[column]
        assert found == pytest.approx(noise[column].to_numpy(), rel=1e-3, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize(
    "path", sorted(KEPT.glob("format*/*-classifier.sf")), ids=lambda it: it.stem
)
def test_files_of_earlier_formats_answer_alike(path):
    model, light = sf.load(path), sf.load_predictor(path)
    row = dict.fromkeys(light.feature_names_in_)
    assert np.array_equal(light.predict_proba(row), model.predict_proba(row))


CELLS = [
    *(None, np.nan, pd.NA, pd.NaT, 1, 2.5, True, np.float32(0.5), Decimal("1.5"), np.inf, 1j),
    *("1.5", " 2 ", "1,5", "1_0", "true", "s01", "S01", "e\u0301", "abc", [1], {"a": 1}),
    *("2024-03-05", "2024-03-05T10:30:00.25Z", "2024-03-05 10:30+02:00", "05/03/2024", "20240305"),
    *(dt.date(2024, 3, 5), dt.datetime(2024, 3, 5, 7), pd.Timestamp("2024-03-05", tz="CET")),
    *(dt.timedelta(hours=2), dt.time(7, 30), np.datetime64("2024-03-05T01")),
]
COLUMNS = {
    "number": [0.5, 1.5],
    "category": ["s01", "\xe9"],
    "codes": pd.Categorical([1, 2]),
    "truth": ["False", "True"],
    "date": pd.to_datetime(["2024-01-01", "2024-06-01"]),
    "zoned": pd.to_datetime(["2024-01-01", "2024-06-01"], utc=True),
    "duration": pd.to_timedelta([1, 9], "h"),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_cell_in_a_dict_is_read_or_refused_as_in_a_frame(kind):
    from steadyforest.data.matrix import describe, refuse_infinity, validate_input

    schema = describe(pd.DataFrame({"x": COLUMNS[kind], "y": [0.0, 1.0]}))[0]

    def outcome(rows):
        with warnings.catch_warnings(record=True) as notices:
            warnings.simplefilter("always")
            try:
                return repr(refuse_infinity(validate_input(rows, schema), schema)[0, 0]), len(
                    notices
                )
            except (ValueError, TypeError):
                return "refused"

    for cell in CELLS:
        if not (isinstance(cell, complex | list | dict) and schema.levels):  # Only a dict refuses.
            assert outcome({"x": cell, "y": 0.0}) == outcome(
                pd.DataFrame({"x": [cell], "y": 0.0})
            ), cell


def test_mistakes_are_named(tmp_path):
    X, y = table(80, 0)
    sf.save(sf.SteadyForestRegressor(5).fit(X, y), tmp_path / "m.sf")
    light, rows = sf.load_predictor(tmp_path / "m.sf"), as_json(X[:2])
    with pytest.warns(UserWarning, match="'shop' has a category that the model has not seen"):
        light.predict(rows[0] | {"shop": "new", "spare": 1})
    del rows[1]["size"]
    with pytest.raises(ValueError, match="lack in row 1: 'size'"):
        light.predict(rows)
    with pytest.raises(ValueError, match="Give a dict"):
        light.predict([1, 2])
    (tmp_path / "m.sf").write_bytes((tmp_path / "m.sf").read_bytes()[:-9])
    with pytest.raises(ValueError, match="cut short"):
        sf.load_predictor(tmp_path / "m.sf")
    with pytest.raises(ValueError, match="survival forest, which needs"):
        sf.load_predictor(next(KEPT.glob("format2/survival*.sf")))


def test_it_imports_nothing_but_numpy(tmp_path):
    X, y = table(300, 0)
    sf.save(sf.BoostedForestClassifier(3, threshold=0.3).fit(X, y > 1.5), tmp_path / "a.sf")
    sf.save(sf.SteadyForestRegressor(9, criterion="gamma").fit(X, np.exp(y)), tmp_path / "b.sf")
    code = f"""
import sys
before = set(sys.modules)
import steadyforest as sf
row = {as_json(X[:1])[0]!r}
a, b = sf.load_predictor("a.sf"), sf.load_predictor("b.sf")
a.predict(row), a.seed_noise(row), b.predict_interval(row), b.seed_noise(row)
print(*sorted({{it.split(".")[0] for it in set(sys.modules) - before}} - sys.stdlib_module_names))
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.split() == ["numpy", "steadyforest"], done.stderr
