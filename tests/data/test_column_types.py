"""Frames whose columns have an order, a zone or several spellings."""

import datetime as dt
import unicodedata
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import steadyforest as sf
from steadyforest.data.frames import describe_frame, frame_to_floats, joint_schema

GRADES = [f"grade {k * 37 % 200}" for k in range(200)]  # in no alphabetical order


def graded(ranks):
    return pd.DataFrame({"grade": pd.Categorical.from_codes(ranks, GRADES, ordered=True)})


def floats(then, now):
    return frame_to_floats(pd.DataFrame({"x": now}), describe_frame(pd.DataFrame({"x": then})))[
        :, 0
    ]


@pytest.mark.parametrize(
    "kind", [sf.RandomForestClassifier, sf.SteadyForestClassifier, sf.ObliqueForestClassifier]
)
def test_an_ordered_category_places_the_levels_that_training_lacked(kind, tmp_path):
    even, odd = np.arange(0, 200, 2), np.arange(1, 200, 2)
    sf.save(kind(20, random_state=0).fit(graded(even), even > 100), tmp_path / "m")
    model = sf.load(tmp_path / "m")

    assert model.score(graded(odd), odd > 100) >= 0.97
    assert (model.predict(graded(odd).astype(str)) == model.predict(graded(odd))).all()


def test_an_order_holds_in_dependence_plots_constraints_and_onnx():
    runtime = pytest.importorskip("onnxruntime")
    ranks = np.tile([3, 0, 2, 1], 20)
    X, y = graded(ranks), np.array([0.0, 5.0, 1.0, 9.0])[ranks]
    model = sf.RandomForestRegressor(5, random_state=0).fit(X, y)
    rising = sf.RandomForestRegressor(5, random_state=0, monotonic_cst={"grade": 1}).fit(X, y)
    ax = sf.plots.partial_dependence(sf.partial_dependence(model, "grade"))
    session = runtime.InferenceSession(sf.to_onnx(model).SerializeToString())

    assert [label.get_text() for label in ax.get_yticklabels()] == GRADES[:4]
    assert (np.diff(rising.predict(graded(np.arange(4)))) >= 0).all()
    assert session.run(None, {"grade": X["grade"].to_numpy(object)})[0].ravel() == pytest.approx(y)


def test_an_update_says_that_an_order_gains_no_level():
    ranks = np.tile(np.arange(4), 20)
    model = sf.RandomForestClassifier(10, random_state=0).fit(graded(ranks), ranks > 1)
    X = graded(ranks).astype(str)
    X.iloc[0, 0] = "unheard of"
    with pytest.warns(UserWarning, match="order that lacks 'unheard of'"):
        assert sf.update(model, X, ranks > 1, random_state=0).score(X[1:], ranks[1:] > 1) == 1


def test_partitions_keep_an_order_that_they_share():
    parts = [describe_frame(graded(ranks)) for ranks in ([5, 1], [7])]
    assert joint_schema(parts) == describe_frame(graded([0]))


@pytest.mark.parametrize(
    "cells",
    [
        pd.to_timedelta(["1h", None, "90s"]),
        [dt.timedelta(hours=1), None, dt.timedelta(seconds=90)],
        [dt.time(1), None, dt.time(0, 1, 30)],
        pd.array([3600, None, 90], pd.ArrowDtype(pa.duration("s"))),
        pd.array([dt.time(1), None, dt.time(0, 1, 30)], pd.ArrowDtype(pa.time64("us"))),
    ],
)
def test_durations_and_times_of_day_are_seconds(cells):
    np.testing.assert_equal(floats(cells, cells), [3600, np.nan, 90])
    with pytest.warns(UserWarning, match="held durations in training, but now holds numbers"):
        floats(cells, [60])


def test_the_last_date_is_not_out_of_bounds():
    cells = [dt.date(9999, 12, 31), None, dt.date(1970, 1, 2)]
    np.testing.assert_equal(floats(cells, cells), [253402214400, np.nan, 86400])


def test_a_zone_that_comes_or_goes_draws_a_notice():
    naive = pd.to_datetime(["2024-06-01 12:00"])
    zoned = naive.tz_localize("Asia/Tokyo")
    with pytest.warns(UserWarning, match="had a time zone in training, and now has none"):
        floats(zoned, naive)
    with pytest.warns(UserWarning, match="had no time zone in training, and now has one"):
        floats(naive, zoned)
    with warnings.catch_warnings(action="error"):
        assert floats(zoned, zoned.tz_convert("UTC")) == floats(zoned, zoned)


@pytest.mark.parametrize(
    ("one", "other"),
    [("North East", "North\xa0East"), ("é", unicodedata.normalize("NFD", "é")), ("a", "a\u200b")],
)
def test_spellings_that_look_the_same_are_one_level_except_in_format_1(one, other):
    with pytest.warns(UserWarning, match="two ways that look the same"):
        assert floats([one, other, "0"], [other, one]).tolist() == [1, 1]
    assert floats([one, "0"], [other]) == floats([other, "0"], [one]) == 1

    old = replace(describe_frame(pd.DataFrame({"x": [one]})), verbatim=True)
    assert np.isnan(frame_to_floats(pd.DataFrame({"x": [other]}), old)).all()
    both = replace(old, levels={0: (other, one)})
    assert frame_to_floats(pd.DataFrame({"x": [one, other]}), both).tolist() == [[1], [0]]


def test_levels_that_spell_times_are_found_among_times():
    assert floats(["0:05:00", "1 day, 0:00:00"], pd.to_timedelta(["24h"])) == 1
    assert floats(["1960-01", "1960-02"], pd.to_datetime(["1960-02-01"])) == 1
    with pytest.raises(ValueError, match="Give it the type that it had"):
        floats(["early", "late"], pd.to_timedelta(["24h"]))


@pytest.mark.parametrize("form", ["1,25{}.5", "${}.00", "1 00{},5", "{}%", "1{}/03/2024"])
def test_text_that_is_not_plainly_a_number_or_a_date_is_refused_unless_declared(form):
    frame = pd.DataFrame({"x": [form.format(k) for k in range(5)]})
    with pytest.raises(ValueError, match="s as text, and"):
        describe_frame(frame)
    assert describe_frame(frame.astype("category")).levels
    assert (
        len(
            describe_frame(
                pd.DataFrame({"codes": list("1234"), "words": ["a1", "2b", "c", "d"]})
            ).levels
        )
        == 2
    )


@pytest.mark.parametrize("words", [("False", "True"), ("false", "true"), ("FALSE", "TRUE")])
def test_booleans_and_their_words_stand_for_each_other(words):
    flags = pd.DataFrame({"paid": pd.array([True, False, None] * 20, "boolean")})
    texts = pd.DataFrame({"paid": pd.Categorical([words[1], words[0], None] * 20)})
    y = np.array([1.0, 2, 3] * 20)
    for fitted_on, given in (flags, texts), (texts, flags):
        model = sf.DecisionTreeRegressor().fit(fitted_on, y)
        assert model.predict(given).tolist() == y.tolist()
        assert model.predict(given[:1].astype(object)).tolist() == [1]


@pytest.mark.parametrize("kind", [sf.RandomForestRegressor, sf.SteadyForestRegressor])
def test_constraints_in_a_series_go_by_its_labels(kind, tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), columns=["a", "b"])
    signs, y = {"b": 1, "a": 0}, -X["a"] - X["b"]
    by_dict, by_series = (
        kind(5, monotonic_cst=given, random_state=0).fit(X, y)
        for given in (signs, pd.Series(signs))
    )
    sf.save(by_series, tmp_path / "model")
    assert np.array_equal(by_series.predict(X), by_dict.predict(X))
    assert sf.load(tmp_path / "model").monotonic_cst == signs
