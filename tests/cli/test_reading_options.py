"""A model reads other files as its own was read, in every command."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import steadyforest as sf

FOREST = "--method forest --trees 8 --jobs 1"
FLAGS = "--missing=-999 --missing unknown --encoding windows-1250 --separator : --day-first"
FLAGS += " --decimal , --footer-rows 1"


def table(seed, n=80):
    """Each column bears on the target, and nothing in a file shows how to read it."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(n) < 0.2, np.nan, rng.integers(1000, 9999, n) / 1000),
            "town": rng.choice(["Łódź", "Plzeň", None], n),
            "day": pd.to_datetime({"year": 2024, "month": rng.integers(1, 13, n), "day": 1 + seed}),
        }
    )
    votes = 1 * (X["size"].fillna(9) > 6) + (X["town"] == "Łódź") + (X["day"].dt.month > 6)
    return X.assign(label=np.where(votes > 1, "yes", "no"))


@pytest.fixture
def files(cli):
    """Write two tables twice under the same names: plainly, and in a way that needs flags."""
    for folder in ("plain", "odd"):
        Path(folder).mkdir()
    for seed, name in enumerate(["train.csv", "new.csv"]):
        table(seed).to_csv(f"plain/{name}", index=False)
        odd = table(seed).fillna({"size": -999, "town": "unknown"})
        text = odd.to_csv(
            index=False, sep=":", decimal=",", float_format="%.3f", date_format="%d/%m/%Y"
        )
        Path("odd", name).write_text(text + "1,000:Łódź:01/01/2024:end\n", "windows-1250")


@pytest.mark.parametrize(
    "command",
    [
        "predict m.sf new.csv --probabilities",
        "predict m.sf new.csv --reasons 2",
        "evaluate m.sf new.csv --json",
        "evaluate m.sf train.csv --json",
        "drift m.sf new.csv --json",
        "compare m.sf m.sf new.csv --json",
    ],
)
def test_the_flags_of_fit_need_not_be_given_again(cli, files, monkeypatch, tmp_path, command):
    printed = []
    for folder, flags in [("plain", ""), ("odd", FLAGS)]:
        monkeypatch.chdir(tmp_path / folder)
        cli(f"fit train.csv {FOREST} --model m.sf {flags}")
        printed.append(cli(command))
    plain, odd = (json.loads(p.out) if "json" in command else p.out for p in printed)
    if "json" in command:
        plain, odd = (
            {**facts, "sha256": 0, "notices": 0, "provenance": 0} for facts in (plain, odd)
        )
    assert odd == plain
    assert "count as missing: '-999', 'unknown'" in printed[1].err


def test_an_update_and_an_imputer_remember_too(cli, files):
    cli(f"fit odd/train.csv {FOREST} --model m.sf {FLAGS}")
    cli("update m.sf odd/new.csv --model u.sf --jobs 1")
    cli(f"impute odd/train.csv --trees 4 --model i.sf --jobs 1 {FLAGS}")
    for command in ("predict u.sf {} --probabilities", "impute {} --using i.sf"):
        assert cli(command.format("odd/new.csv")).out == cli(command.format("plain/new.csv")).out


def test_a_second_header_is_left_out_again(cli):
    Path("t.csv").write_text("q1,q2\nDo you agree?,Which colour?\n" + "yes,red\nno,blue\n" * 20)
    cli("fit t.csv --method tree --model m.sf")
    assert cli("predict m.sf t.csv").out.split()[1:] == ['"red"', '"blue"'] * 20


@pytest.mark.parametrize(
    "command", ["evaluate m.sf", "drift m.sf", "update m.sf --model u.sf", "cluster", "impute"]
)
def test_a_header_alone_is_called_that(cli, files, command):
    cli(f"fit plain/train.csv {FOREST} --model m.sf")
    Path("t.csv").write_text("size,town,day,label\n")
    assert "t.csv has no rows below its header" in cli(f"{command} t.csv", 2).err


def test_a_flag_overrides_the_model(cli, files):
    cli(f"fit odd/train.csv {FOREST} --model m.sf {FLAGS}")
    table(1).to_csv("us.csv", index=False, date_format="%m/%d/%Y")
    assert "read with the day first, as in the model's" in cli("predict m.sf us.csv").err
    assert cli("predict m.sf us.csv --month-first").out == cli("predict m.sf plain/new.csv").out


def test_a_frame_with_the_marker_of_the_models_table_draws_a_notice(cli):
    Path("t.csv").write_text("x,y\n1,0\n-999,1\n3,0\n")
    frame = sf.read_table("t.csv", missing=-999)
    sf.save(sf.DecisionTreeClassifier().fit(frame[["x"]], frame["y"]), "m.sf")
    with pytest.warns(UserWarning, match="these count as missing: '-999'"):
        sf.load("m.sf").predict(pd.DataFrame({"x": [-999]}))
    assert cli("predict m.sf t.csv").out.split()[1:] == ["0", "1", "0"]


def test_times_that_lose_their_zone_draw_a_notice(cli):
    text = "at,y\n2024-01-01T09:00+09:00,a\n2024-01-01T19:00+09:00,b\n"
    Path("zoned.csv").write_text(text)
    Path("bare.csv").write_text(text.replace("+09:00", ""))
    cli("fit zoned.csv --method tree --model m.sf")
    assert "time zone" not in cli("predict m.sf zoned.csv").err
    assert "had a time zone in training, and now has none" in cli("predict m.sf bare.csv").err


def test_the_last_date_and_durations_reach_a_report(cli):
    days = np.resize(np.array(["9999-12-31", "2020-05-06", "1500-01-01"], "M8[us]"), 60)
    spans = pd.to_timedelta(np.arange(60) * 997, "s")
    frame = pd.DataFrame({"end": days, "span": spans, "y": (days > days[1]) | (spans > spans[30])})
    frame.to_csv("t.csv", index=False)
    assert json.loads(cli(f"fit t.csv {FOREST} --report r.html --json").out)["score"] > 0.85
    assert Path("r.html").stat().st_size


@pytest.mark.parametrize("far", ["9999-12-31", "0001-01-01"])
@pytest.mark.parametrize("columns", ["end", ("end", "x")])
def test_a_far_date_is_drawn_beside_the_others(far, columns):
    days = np.resize(np.array([far, "2020-05-06", "2021-01-01"], "M8[us]"), 30)
    X = pd.DataFrame({"end": days, "x": np.arange(30)})
    model = sf.RandomForestRegressor(4, random_state=0).fit(X, X["x"] % 3)
    ax = sf.plots.partial_dependence(sf.partial_dependence(model, columns))
    assert {label.get_text() for label in ax.get_xticklabels()} == {far, "2020-05-06", "2021-01-01"}
