"""Learning from dates, text and many levels, on tables whose truth is known."""

import copy
import warnings

import dask
import dask.dataframe as dd
import numpy as np
import onnxruntime
import pandas as pd
import pytest

import steadyforest as sf
from steadyforest.cli.main import main
from steadyforest.io.model_file.container import read_blocks
from steadyforest.model.fitted import fitted_forest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FILLERS = [a + b + c for a in "bdklmn" for b in ("ar", "el", "ino", "ust") for c in "aeiou"]


def remarks(rng, n_rows, n_words=10):
    return np.array([" ".join(rng.choice(FILLERS, n_words)) for _ in range(n_rows)], object)


def tickets(n_rows, seed=0):
    """Weekends, afternoons, long waits and the word 'engine' each raise the cost."""
    rng = np.random.default_rng(seed)
    opened = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(10**8, size=n_rows), "s")
    wait, engine = rng.uniform(0, 20, n_rows), rng.random(n_rows) < 0.3
    X = pd.DataFrame(
        {
            "opened": opened,
            "closed": (opened + pd.to_timedelta(wait, "D")).round("s"),
            "remarks": remarks(rng, n_rows) + np.where(engine, " engine", " wheel"),
            "noise": rng.normal(size=n_rows),
        }
    )
    cost = 2.0 * (opened.weekday > 4) + (opened.hour > 12) + wait / 8 + 2 * engine
    return X, np.asarray(cost + rng.normal(0, 0.3, n_rows))


def shops(n_rows, seed=0):
    """Each pair of a shop and an item has its own effect, and rare sellers do worse."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(15, 15))
    shop, item, seller = *rng.integers(15, size=(2, n_rows)), rng.zipf(1.2, n_rows) % 4000
    X = pd.DataFrame({"shop": shop, "item": item, "seller": seller}).map("n{}".format)
    effects -= effects.mean(axis=0) + effects.mean(axis=1)[:, None]
    return X, effects[shop, item] - 2.0 * (seller > 40) + rng.normal(0, 0.3, n_rows)


def steady(n_trees=30, seed=0, **given):
    return sf.SteadyForestRegressor(n_trees, random_state=seed, **given)


X, Y = tickets(1500)
NEW, NEW_Y = tickets(500, 1)


@pytest.fixture(scope="module")
def model():
    return steady().fit(X, Y)


@pytest.mark.parametrize("stem", ["Steady", "Oblique", "Quantile", "Boosted"])
def test_dates_and_text_are_learned_unless_that_is_turned_off(stem):
    kind = getattr(sf, f"{stem}ForestRegressor")
    on, off = (kind(30, random_state=0, derived_features=it).fit(X, Y) for it in (True, False))
    assert off.score(NEW, NEW_Y) < 0.3 and on.score(NEW, NEW_Y) > 0.85
    assert off.derived_features_ == [] and on.n_features_in_ == 4


def test_a_classical_forest_derives_nothing():
    forest = sf.RandomForestRegressor(5).fit(X, Y)
    assert forest.derived_features_ == [] and forest.identifiers_ == ["remarks"]


def test_pairs_of_categories_and_the_rarity_of_a_level_are_learned():
    on, off = (steady(derived_features=it).fit(*shops(2500), groups=False) for it in (True, False))
    assert set(on.derived_features_) >= {"seller: how common it is"}
    assert sum("together with" in name for name in on.derived_features_) == 1
    assert 1 - on.score(*shops(2000, 1)) < 0.6 * (1 - off.score(*shops(2000, 1)))


def test_unseen_and_misspelt_titles_are_predicted_from_their_parts():
    rng, jobs = np.random.default_rng(0), ["engineer", "teacher", "cleaner", "surgeon", "cashier"]
    job, pay = rng.integers(5, size=1500), np.array([6.0, 4, 2, 12, 3])

    def misspelt(word, place):
        return word[:place] + rng.choice(list("aeioustr")) + word[place + 1 :]

    titles = pd.DataFrame({"title": [misspelt(jobs[k], rng.integers(7)) for k in job]})
    fitted = steady().fit(titles, pay[job] + rng.normal(0, 0.5, 1500))
    unseen = pd.DataFrame({"title": ["Engineerx", "teacherx", "xcleaner", "surgeonx", "cashierx"]})
    assert fitted.predict(unseen) == pytest.approx(pay, abs=1.5)


def test_a_random_target_scores_a_half_and_selects_nothing():
    aucs = []
    for rng in map(np.random.default_rng, range(4)):
        table = pd.DataFrame({"text": remarks(rng, 3000), "code": rng.integers(1000, size=3000)})
        table, labels = table.astype({"code": "category"}), rng.random(3000) < 0.5
        fitted = sf.SteadyForestClassifier(50, random_state=0).fit(table, labels)
        aucs.append(sf.evaluate(fitted).overall.loc["roc_auc", "value"])
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.015)
    assert not sf.select(table[:400], labels[:400])["selected"].any()


def test_no_row_is_scored_from_the_words_of_its_own_group():
    rng, who = np.random.default_rng(0), np.repeat(np.arange(250), 6)
    habits = np.array([f"{a}{b}" for a in FILLERS[:25] for b in FILLERS[-10:]], object)
    table = pd.DataFrame({"text": remarks(rng, 1500, 4) + " " + habits[rng.permutation(250)][who]})
    fitted = steady(oob_score=True).fit(table, rng.normal(size=250)[who], groups=who)
    assert fitted.oob_score_ < 0.03


def test_out_of_bag_scores_and_seed_noise_hold_for_new_rows(model):
    (new, truth), noise = tickets(3000, 2), sf.seed_noise(model)
    assert noise.score == pytest.approx(model.score(new, truth), abs=0.02)
    refits = [steady(seed=seed).fit(X, Y).predict(NEW) for seed in range(6)]
    stated = np.sqrt(np.mean(sf.seed_noise(model, NEW).rows["seed_se"] ** 2))
    assert stated == pytest.approx(np.sqrt(np.var(refits, axis=0, ddof=1).mean()), rel=0.2)


def test_the_order_of_rows_and_columns_changes_nothing(model):
    shuffled = np.random.default_rng(0).permutation(len(X))
    other = steady().fit(X.iloc[shuffled, ::-1], Y[shuffled])
    assert np.array_equal(other.predict(NEW), model.predict(NEW))


def test_results_are_by_the_users_columns_and_can_name_the_part(model):
    table, parts = sf.importance(model), sf.importance(model, parts=True)
    assert set(table.index) == set(sf.drift(model, NEW).index) == set(X)
    assert table.index[-1] == "noise" and table.loc["closed", "importance"] > 0.2
    assert {"opened: its weekday", "closed: the days since opened"} < set(parts.index[:6])
    assert table["impurity"].sum() == pytest.approx(model.feature_importances_.sum())

    shap = sf.shap_values(model, NEW[:50])
    assert shap.values.shape == shap.data.shape == (50, 4)
    assert shap.base_values + shap.values.sum(axis=1) == pytest.approx(model.predict(NEW[:50]))

    reasons = sf.reasons(model, NEW[:50]).set_index("column", append=True)
    on_text = reasons.xs("remarks", level=1)
    assert on_text["contribution"].to_numpy() == pytest.approx(shap.values[:, 2])
    assert on_text["value"].tolist() == NEW["remarks"][:50].tolist()
    assert on_text["part"].str.contains("the word '(?:engine|wheel)'").all()
    assert "its weekday" in set(reasons["part"])
    assert "its " in sf.tree_text(model, max_depth=4)


def test_selection_finds_a_date_by_its_weekday_and_a_text_by_its_words():
    found = sf.select(X[:600].drop(columns="closed"), Y[:600])
    assert found["selected"].to_dict() == {"opened": True, "remarks": True, "noise": False}


def test_dependence_is_the_mean_prediction_and_a_part_can_be_set_alone(model):
    curve = sf.partial_dependence(model, "opened", NEW, n_values=4)["dependence"]
    assert curve.tolist() == pytest.approx(
        [model.predict(NEW.assign(opened=it)).mean() for it in curve.index]
    )
    by_day = sf.partial_dependence(model, "opened: its weekday")["dependence"]
    assert by_day["Sun"] - by_day["Tue"] == pytest.approx(2, abs=0.4)
    with pytest.raises(ValueError, match="no string is common"):
        sf.partial_dependence(model, "remarks")


def test_a_saved_model_has_the_same_answers_and_no_rare_word(tmp_path):
    table = X.assign(remarks=X["remarks"].where(X.index > 3, "zebra engine " + X["remarks"][0]))
    fitted = steady().fit(table, Y)
    sf.save(fitted, tmp_path / "m.sf")
    loaded, stored = (
        sf.load(tmp_path / "m.sf"),
        read_blocks(tmp_path / "m.sf")[0].unpack().tobytes(),
    )
    assert np.array_equal(loaded.predict(NEW), fitted.predict(NEW))
    assert b"engine" in stored and b"zebr" not in stored and b"ebra" not in stored
    assert sf.seed_noise(loaded, table, Y).out_of_bag


def test_updates_and_warm_starts_keep_the_derived_columns(model):
    both = pd.concat([X, NEW], ignore_index=True), np.append(Y, NEW_Y)
    updated = sf.update(model, *both, max_churn=0.05)
    grown = copy.copy(model).set_params(warm_start=True, n_estimators=40).fit(X, Y)
    for other in (updated, grown):
        assert other.derived_features_ == model.derived_features_
        assert other.score(*tickets(500, 3)) > 0.85
    assert updated.update_["rows_added"] == 500


def test_later_rows_are_scored_by_words_that_were_learned_before_them():
    rng, days = np.random.default_rng(0), pd.date_range("2020-01-01", periods=1000)
    is_new = (np.arange(1000) >= 800) & (rng.random(1000) < 0.5)
    engine = rng.random(1000) < 0.5
    text = remarks(rng, 1000, 3) + np.where(engine, " engine", "") + np.where(is_new, " fraud", "")
    y = np.cumsum(rng.normal(0, 0.2, 1000)) + 2 * engine + 2 * is_new
    later = sf.evaluate(steady().fit(pd.DataFrame({"day": days, "text": text}), y)).predicted
    assert len(later) == 200
    assert abs(np.corrcoef(later.outputs[:, 0], is_new[800:])[0, 1]) < 0.25


def test_a_constrained_date_keeps_its_direction():
    fitted = steady(monotonic_cst={"opened": 1}).fit(X, Y)
    rows = NEW.iloc[[0] * 200].assign(opened=pd.date_range("2021-06-01", periods=200, freq="53h"))
    assert (np.diff(fitted.predict(rows)) >= 0).all()
    assert "closed: its hour" in fitted.derived_features_


def test_dask_derives_the_same_kinds_of_column():
    table, y = tickets(4000)
    lazy = dd.from_pandas(table.assign(y=y), npartitions=3)
    with dask.config.set({"steadyforest.part-size": "300kB", "scheduler": "synchronous"}):
        fitted = steady(12).fit(lazy[list(table)], lazy["y"])
    assert fitted_forest(fitted).sample is not None
    assert fitted.score(NEW, NEW_Y) > 0.8


@pytest.mark.parametrize(
    "kind", [sf.SteadyForestRegressor, sf.ObliqueForestRegressor, sf.BoostedForestRegressor]
)
def test_onnx_computes_the_parts_of_dates_and_categories(kind):
    def table(n_rows, seed):
        (dated, cost), (sold, effect) = tickets(n_rows, seed), shops(n_rows, seed)
        opened = dated["opened"].dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
        both = sold.assign(opened=opened, closed=dated["closed"])
        return both.mask(np.random.default_rng(seed).random(both.shape) < 0.02), cost / 3 + effect

    fitted, new = kind(8, random_state=0).fit(*table(3000, 0), groups=False), table(1000, 1)[0]
    session = onnxruntime.InferenceSession(sf.to_onnx(fitted).SerializeToString())
    inputs = {name: new[name].fillna("").to_numpy(object) for name in ("shop", "item", "seller")}
    for name in ("opened", "closed"):
        since = pd.to_datetime(new[name], utc=True) - pd.Timestamp(0, tz="UTC")
        inputs[name] = since.dt.total_seconds().to_numpy()
    assert len({type(it) for it in fitted_forest(fitted).schema.derived}) == 4
    assert session.run(None, inputs)[0] == pytest.approx(fitted.predict(new), abs=1e-9)


def test_onnx_refuses_words_with_the_way_out(model):
    with pytest.raises(ValueError, match=r"words of 'remarks'.*--types COLUMN=category"):
        sf.to_onnx(model)


def test_awkward_cells_get_a_result(model):
    odd = NEW[:6].astype({"opened": "datetime64[s]"})
    odd["remarks"] = ["engine " * 1_500_000, "", None, "🔥🔥", "\x00", "x" * 10**7]
    odd.loc[[0, 1], "opened"] = np.array(["9999-12-31", "NaT"], "datetime64[s]")
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        assert np.isfinite(model.predict(odd)).all()
        fitted = steady().fit(pd.concat([odd, X]), np.append(NEW_Y[:6], Y))
    assert fitted.score(NEW, NEW_Y) > 0.85


def test_the_command_finds_text_or_is_told_and_reports_the_parts(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X.assign(cost=Y).to_csv("t.csv", index=False)
    assert main(["fit", "t.csv", "--trees", "30", "--model", "m", "--report", "r.html"]) == 0
    assert "1: 'remarks'" in capsys.readouterr().out
    page = (tmp_path / "r.html").read_text("utf-8")
    for part in ("Dependence on opened: its hour", "Dependence on opened: its weekday", "engine"):
        assert part in page
    NEW.to_csv("new.csv", index=False)
    assert main(["predict", "m", "new.csv", "--reasons", "1", "--out", "out.csv"]) == 0
    assert not capsys.readouterr().err
    assert pd.read_csv("out.csv")["reason_1_part"].notna().all()

    few = X[:200].assign(remarks=np.resize(["bad engine", "good wheel"], 200), cost=Y[:200])
    few.to_csv("few.csv", index=False)
    for flags, is_text in ([], False), (["--types", "remarks=text"], True):
        main(["fit", "few.csv", "--trees", "9", "--model", "m", *flags])
        assert bool(fitted_forest(sf.load("m")).schema.text) == is_text
    main(["fit", "t.csv", "--trees", "9", "--model", "m", "--no-derive"])
    assert sf.load("m").derived_features_ == []
