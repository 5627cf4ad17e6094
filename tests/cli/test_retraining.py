import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import steadyforest as sf


@pytest.fixture
def months(cli):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"debt": rng.normal(size=900).round(4), "who": np.arange(900) // 2})
    table["region"] = rng.choice(["north", "<b>south"], 900)
    table["grade"] = (table["debt"] + rng.normal(size=900) > 0).astype(int)
    table.loc[400:449, ["region", "grade"]] = "east", 7
    for name, rows in {"old": table[:400], "today": table[:600], "next": table[600:]}.items():
        rows.to_csv(f"{name}.csv", index=False)
    cli("fit old.csv --method forest --trees 40 --groups who --model old.sf")
    return table


def test_update_learns_new_levels_and_classes_and_keeps_the_groups(cli, months):
    printed = cli("update old.sf today.csv --max-churn 0.5 --model new.sf --json")
    facts, new = json.loads(printed.out), sf.load("new.sf")
    assert "'east'. The new trees learn it" in printed.err
    assert "the old model lacks: 7." in printed.err
    assert facts["rows_added"] == 200
    assert set(new.predict(months[400:450])) == {7}
    assert new.provenance_["command"].startswith("steadyforest update old.sf today.csv")
    assert new.provenance_["groups"] == "who"


def test_compare_with_some_labels_and_with_none(cli, months):
    assert "Fresh fit" in cli("update old.sf today.csv --max-churn 0.05 --model new.sf").out
    assert "judged out of bag" in cli("evaluate new.sf today.csv").out
    later = months[600:]
    later.assign(grade=later["grade"].where(later.index < 800)).to_csv("some.csv", index=False)
    later.drop(columns="grade").to_csv("none.csv", index=False)

    facts = json.loads(cli("compare old.sf new.sf some.csv --json --out o.csv --report r.html").out)

    found = sf.compare(sf.load("old.sf"), sf.load("new.sf"), later[["debt", "region"]])
    assert (facts["rows"], facts["rows_scored"], facts["churn"]) == (300, 200, found.churn)
    assert pd.read_csv("o.csv")["changed"].sum() == found.rows["changed"].sum()
    assert "<b>south" not in Path("r.html").read_text("utf-8")
    assert "only the predictions" in cli("compare old.sf new.sf none.csv").err
    assert "no column 'grad'" in cli("compare old.sf new.sf next.csv --target grad", 2).err


def test_drift_is_noticed_and_shown(cli, months):
    months[600:].assign(debt=months["debt"] * 100, region="NORTH").to_csv("bad.csv", index=False)
    assert "'debt' has shifted" in cli("predict old.sf bad.csv").err
    assert not cli("predict old.sf next.csv").err
    assert "Columns that matter have drifted" in cli("evaluate old.sf bad.csv").out
    table = json.loads(cli("drift old.sf bad.csv --json").out)["drift"]
    assert [row["status"] for row in table] == ["shifted", "unknown levels"]


def test_a_table_without_rows_is_refused(cli, months):
    months[:0].to_csv("empty.csv", index=False)
    for command in ("drift old.sf", "compare old.sf old.sf"):
        assert "has no rows" in cli(f"{command} empty.csv", 2).err


def test_the_old_model_cannot_be_overwritten(cli, months):
    assert "already an input" in cli("update old.sf today.csv --model old.sf", 2).err
