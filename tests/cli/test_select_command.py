import json

import numpy as np
import pandas as pd
import pytest

import steadyforest as sf


def test_the_command_gives_the_list_that_the_function_does(cli, mixed):
    X, _, label = mixed
    X.join(label).to_csv("in.csv", index=False)
    expected = sf.select(X, label, 0.05, max_rounds=1, random_state=3)
    command = "select in.csv --fdr 0.05 --max-rounds 1 --seed 3"

    found = json.loads(cli(f"{command} --json --csv out.csv").out)
    assert found["selected"] == ["size", "colour"]
    assert [one["q_value"] for one in found["columns"]] == expected["q_value"].tolist()
    assert pd.read_csv("out.csv")["p_value"].tolist() == pytest.approx(expected["p_value"].tolist())
    said = cli(command).out
    assert "2 of 4 columns, at a false-discovery rate of 0.05" in said
    assert "unrelated to the target" in said


def test_groups_are_shuffled_whole_and_are_no_column(cli):
    rng, who = np.random.default_rng(0), np.repeat(np.arange(24), 6)
    table = pd.DataFrame(rng.normal(size=(24, 9))[who]).add_prefix("c")
    table.assign(patient=who, died=who % 4 > 0, days=rng.random(24)[who]).to_csv(
        "in.csv", index=False
    )
    command = "select in.csv --time days --event died --max-rounds 1 --json"

    blind, grouped = (
        cli(f"{command} --no-groups"),
        json.loads(cli(f"{command} --groups patient").out),
    )
    assert json.loads(cli(command).out)["selected"] == []
    assert len(json.loads(blind.out)["selected"]) > 4
    assert (grouped["task"], grouped["selected"], len(grouped["columns"])) == ("survival", [], 9)


def test_mistakes_end_with_status_2(cli, mixed):
    mixed[0][:5].join(mixed[1]).to_csv("in.csv", index=False)
    assert "at least 8 rows" in cli("select in.csv", 2).err
    assert "--fdr" in cli("select in.csv --fdr 10", 2).err
    assert "already an input" in cli("select in.csv --csv in.csv", 2).err
