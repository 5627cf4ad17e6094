"""What could mean two things is refused, and nothing private or precious is lost."""

import base64
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from defaults.truths import plain, score, twice, walk
from scipy import sparse
from sklearn.ensemble import VotingClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict, cross_val_score

import steadyforest as sf
from steadyforest.tasks.targets import are_class_codes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("rate", [0.03, 0.4, 2, 5])
def test_counts_are_a_quantity(rate):
    assert not are_class_codes(pd.Series(np.random.default_rng(0).poisson(rate, 5000)))


@pytest.mark.parametrize("shares", [[0.1] * 10, [0.7, 0.25, 0.05], [0.3, 0.1, 0.4, 0.195, 0.005]])
def test_numbered_classes_are_classes(shares):
    assert are_class_codes(pd.Series(np.random.default_rng(0).choice(len(shares), 2000, p=shares)))


def test_a_code_for_a_missing_target_is_refused_unless_it_is_declared_real(cli):
    X, _ = plain(400)
    y = (50 + X["c0"]).mask(X.index % 20 == 0, -999).rename("y")
    with pytest.raises(ValueError, match="-999"):
        sf.SteadyForestRegressor(5).fit(X, y)
    X.assign(y=y).to_csv("t.csv", index=False)
    assert "--missing=-999" in cli("fit t.csv", 2).err
    assert json.loads(cli("fit t.csv --trees 20 --missing=-999 --json").out)["rows"] == 380
    assert json.loads(cli("fit t.csv --trees 20 --types y=number --json").out)["rows"] == 400


def test_codes_for_missing_cells_are_remembered_in_python_and_noticed_in_new_rows(cli):
    X, y = plain(400)
    coded = X.assign(c0=X["c0"].mask(X.index % 10 == 0, -999))
    coded.assign(y=y).to_csv("t.csv", index=False)
    cli("fit t.csv --trees 10 --missing=-999 --model m.sf")
    model = sf.load("m.sf")
    assert np.array_equal(
        model.predict_proba(coded), model.predict_proba(coded.replace(-999, np.nan))
    )
    coded.replace(-999, -9999).to_csv("new.csv", index=False)
    assert "-9999 recurs" in cli("predict m.sf new.csv").err


def test_numbers_and_dates_as_text_are_read_as_such(tmp_path):
    X, y = walk(200)
    X["other"] = X["other"].round(3)
    serials = (X["day"] - pd.Timestamp("1899-12-30")).dt.days.astype(str)
    texts = X.astype(str).assign(day=lambda t: t["day"].mask(t.index % 9 == 0, serials))
    texts.to_csv(tmp_path / "t.csv", index=False)
    texts.to_parquet(tmp_path / "t.parquet")
    forest = sf.RandomForestRegressor(5, random_state=0)
    wanted = forest.fit(X, y).predict(X)
    for table in (texts, sf.read_table(tmp_path / "t.csv"), sf.read_table(tmp_path / "t.parquet")):
        assert np.array_equal(forest.fit(table, y).predict(table), wanted)
    with pytest.raises(ValueError, match="not plainly one"):
        forest.fit(texts.assign(other=[f"${k},000.5" for k in range(200)]), y)


def test_a_third_event_value_is_a_competing_risk_unless_it_is_explained(cli):
    X, _ = plain(90)
    X.assign(time=X["c1"].abs(), status=np.arange(90) % 3).to_csv("t.csv", index=False)
    fit = "fit t.csv --trees 5 --time time --event "
    assert "(30 of cause 2, 30 of cause 1), 30 censored" in cli(fit + "status=2").out
    assert "30 events" in cli(fit + "status=1 --censored 0,2").out
    assert "60 events" in cli(fit + "status=1,2").out


def test_a_threshold_needs_its_class():
    X, y = plain(100)
    labels = np.array(["bad", "good"])[y]
    with pytest.raises(ValueError, match="pos_label"):
        sf.SteadyForestClassifier(5, threshold=0.1).fit(X, labels)
    with pytest.raises(ValueError, match="pos_label"):
        sf.RandomForestClassifier(5).fit(X, labels).set_params(threshold=0.1).predict(X)


@pytest.mark.parametrize("labels", [[1, 2], ["bad", "good"]])
def test_the_positive_class_survives_tools_that_renumber_the_classes(labels):
    X, y = plain(200)
    y, new = np.array(labels)[y], plain(100, 1)[0]
    forest = sf.RandomForestClassifier(20, threshold=0.1, pos_label=labels[0], random_state=0)
    voting = VotingClassifier([("ours", forest)]).fit(X, y)

    assert np.array_equal(voting.predict(new), forest.fit(X, y).predict(new))
    assert cross_val_predict(forest, X, y, cv=2, method="predict_proba").shape == (200, 2)


def test_groups_are_routed_to_the_fit():
    X, y, rows = twice(100)
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(
            sf.SteadyForestClassifier(5), X, y, cv=GroupKFold(2), params={"groups": rows}
        )
    assert scores.mean() < 0.8


def test_nothing_that_is_passed_on_names_a_row_or_a_rare_level(cli):
    X, y = plain(400)
    X["mail"] = [f"person{k}@example.org" for k in range(400)]
    X["town"] = np.where(X.index < 3, "Hamlet", np.where(y, "Upton", "Downton"))
    X.assign(y=np.array(["no", "yes"])[y]).to_csv("t.csv", index=False, header=False)
    cli("fit t.csv --trees 20 --model m.sf --report r.html")
    model, page = sf.load("m.sf"), Path("r.html").read_text()
    pictures = "".join(base64.b64decode(it).decode() for it in re.findall(r'base64,([^"]+)', page))

    assert not re.search(
        "person|Hamlet|least steady rows", page + pictures + str(model.provenance_)
    )
    assert b"person" not in sf.to_onnx(model).SerializeToString()


def test_a_model_for_sharing_cannot_tell_whether_a_row_was_fitted(tmp_path):
    X, y = plain(300)
    model = sf.SteadyForestClassifier(20, oob_score=True).fit(X, y)
    sf.save(model, tmp_path / "m.sf", share=True)
    shared = sf.load(tmp_path / "m.sf")
    known = shared._fit.model.bags.fingerprint

    assert (known.keys, len(known.checksums)) == (None, 1)
    assert not hasattr(shared, "oob_decision_function_")
    assert np.array_equal(shared.predict_proba(X), model.predict_proba(X))
    assert score(shared, "accuracy", X, y) == pytest.approx(model.oob_score_)
    with pytest.raises(ValueError, match="another order"):
        sf.evaluate(shared, X[::-1], y[::-1])


def test_impute_leaves_known_cells_as_they_were_written(cli):
    lines = [f"0{1000 + k % 7},+4930123{k:03},1.{k % 9}0,{k % 30}%" for k in range(60)]
    Path("t.csv").write_text("\n".join(["zip,phone,size,share", *lines, "01000,+4930123999,,"]))
    *known, last = cli("impute t.csv --trees 5").out.splitlines()[1:]
    assert known == lines
    assert re.fullmatch(r"01000,\+4930123999,1[.\d]*,[.\d]+%", last)


def test_no_command_replaces_a_file_that_was_not_named_as_its_output(cli):
    X, y = plain(100)
    Path("data").mkdir()
    X.assign(y=y).to_parquet("data/a.parquet")
    assert "among the tables" in cli("fit data --model data/a.parquet", 2).err
    cli("fit data/a.parquet --trees 3 --model m.sf")
    Path("m.onnx").write_text("mine")
    cli("export m.sf")
    assert Path("m.1.onnx").read_text() == "mine"


def test_drift_sees_filled_gaps_flags_and_lost_levels_but_not_rounding():
    def table(seed, blank, flagged):
        rng = np.random.default_rng(seed)
        return pd.DataFrame(
            {
                "kind": rng.choice(list("abcd"), 2000),
                "gappy": pd.Series(rng.normal(size=2000)).mask(rng.random(2000) < blank),
                "flag": (rng.random(2000) < flagged) * 1,
                "fine": rng.normal(size=2000),
            }
        )

    X, new = table(0, 0.63, 0.1), table(1, 0, 0.7)
    model = sf.SteadyForestRegressor(20).fit(X, 3 * (X["kind"] == "a") + X["flag"] + X["fine"])
    new = new.assign(kind=new["kind"].mask(new.index % 5 == 0, "z"), fine=new["fine"].round())
    found = sf.drift(model, new)

    assert found["status"].to_dict() == {
        "kind": "unknown levels",
        "gappy": "shifted",
        "flag": "shifted",
        "fine": "ok",
    }
    assert re.fullmatch(r"1 in (6\d|7\d)%", found.loc["flag", "typical"])
    with pytest.warns(UserWarning, match="has not seen in 1 of 1 rows"):
        model.predict(new[:1])


def test_a_dask_frame_keeps_its_names_everywhere():
    frames = pytest.importorskip("dask.dataframe")
    (X, y), (new, truth) = plain(300), plain(300, 1)
    model, lazy = sf.SteadyForestClassifier(10).fit(X, y), frames.from_pandas(new.iloc[:, ::-1], 2)
    assert score(model, "accuracy", lazy, truth) == pytest.approx(model.score(new, truth))


def test_the_users_names_may_be_ours(cli):
    X, y = plain(300)
    labels = np.resize(np.array(["(other)", "(missing)", None], object), 300)
    X.rename(columns={"c0": "output"}).assign(y=y).to_csv("t.csv", index=False)
    cli("fit t.csv --trees 30 --report r.html")
    segments = sf.evaluate(
        sf.SteadyForestClassifier(100, random_state=0).fit(X, y), by=labels
    ).segments
    assert segments["rows"].tolist() == [100] * 3


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_targets_give_finite_explanations(unit):
    X, _ = plain(200)
    model = sf.SteadyForestRegressor(20, random_state=0).fit(X, X["c0"] * unit)
    assert np.isfinite(sf.partial_dependence(model, "c0")["seed_se"]).all()
    assert sf.reasons(model, X[:3])["repeat_probability"].notna().all()
    assert sf.importance(model).index[0] == "c0"
    assert "nan" not in repr(sf.compare(model, model, plain(1, 1)[0]))


def test_out_of_bag_proximities_take_the_matrix_that_was_fitted():
    X, y = plain(80)
    X = sparse.coo_matrix(X.to_numpy())
    assert sf.proximity(sf.RandomForestClassifier(20).fit(X, y), X, out_of_bag=True).shape == (
        80,
        80,
    )
