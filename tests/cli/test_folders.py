"""`fit` on a folder of Parquet files. tests/partitions/test_dask.py gives it a scheduler."""

import json
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest

import steadyforest as sf


@pytest.fixture
def table(cli, mixed):
    """Written to the folder `rows`, a file for each class."""
    X, amount, label = mixed
    table = pd.concat([X.assign(amount=amount, label=label)] * 4, ignore_index=True)
    table["size"] += np.arange(len(table)) / 1e4
    Path("rows").mkdir()
    for name, own in table.groupby("label"):
        own.to_parquet(f"rows/{name}.parquet")
    return table.sort_values("label", kind="stable")


def test_a_small_folder_gives_what_one_file_gives(cli, table):
    table.to_parquet("all.parquet")
    flags = "--target amount --drop label --trees 10 --test all.parquet --json"
    folder, file = (json.loads(cli(f"fit {name} {flags}").out) for name in ("rows", "all.parquet"))

    assert folder | {"file": "all.parquet"} == file


def test_a_large_folder_shows_progress_and_says_which_rows_were_judged(cli, table, monkeypatch):
    monkeypatch.setattr("steadyforest._utils.parallel._SECONDS_IN_A_LOG", -1)
    table[:7].assign(label=pd.Series(dtype="string")).to_parquet("rows/unlabelled.parquet")
    with dask.config.set({"steadyforest.part-size": 1}):
        printed = cli("fit rows --drop amount --types count=category --trees 8 --model m.sf")

    assert "Left out 7 of 1,207 rows" in printed.err
    assert printed.err.count("Growing trees") > 2
    assert f"1,200 rows, 4 columns, {table.isna().sum().sum()} missing cells" in printed.out
    assert "2: 'colour', 'count'" in printed.out
    assert "Judged on   a random 2" in printed.out
    assert "Seed noise" in printed.out
    assert sf.load("m.sf").score(table, table["label"]) > 0.8


def test_a_class_in_a_folders_name_and_gaps_in_whole_numbers_are_read(cli, table):
    table["grade"] = (table["amount"] > 0).astype(float).mask(table.index == 3)
    table.drop(columns="amount").to_parquet("by", partition_cols=["label"])
    for target, classes in {"label": ["no", "yes"], "grade": [0, 1]}.items():
        facts = json.loads(cli(f"fit by --target {target} --trees 5 --json").out)
        assert repr(facts["classes"]) == repr(classes)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--groups colour", "--groups does not apply to a folder"),
        ("--missing -1", "--missing does not apply to a folder"),
        ("--report r.html", "--report does not apply to a folder"),
        ("--types count=date", "only COLUMN=category"),
        ("--target lable", "nearest are 'label'"),
        ("--method oblique", "cannot be fitted"),
        ("--weights size", "weight"),
    ],
)
def test_flags_that_a_folder_cannot_obey_are_refused(cli, table, flags, said):
    assert said in cli(f"fit rows {flags}", 2).err


def test_files_that_differ_or_are_damaged_are_named(cli, table):
    table.assign(extra=1).to_parquet("rows/z.parquet")
    assert "z.parquet do not agree on the column 'extra'" in cli("fit rows", 2).err
    Path("rows/z.parquet").write_text("a,b\n1,2\n")
    assert "z.parquet is not a Parquet file" in cli("fit rows", 2).err
    Path("empty").mkdir()
    assert "holds no file" in cli("fit empty", 2).err
