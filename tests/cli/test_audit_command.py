import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification

import steadyforest as sf
from steadyforest.cli.main import main

X, y = make_classification(60, 5, flip_y=0.3, random_state=0)
TABLE = pd.DataFrame(X.round(2)).add_prefix("x").assign(label=np.array(["no", "yes"])[y])
QUICK = "--trees 6 --seeds 4 --folds 2 --jobs 1"


@pytest.fixture
def run(capsys):
    def run(command, status=0):
        assert main(command.split()) == status
        return capsys.readouterr()

    return run


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_: tmp_path / "kept")
    (tmp_path / "sets").mkdir()
    (tmp_path / "sets/notes.md").write_text("not a table")
    TABLE.to_csv("sets/a.csv", index=False)
    TABLE[:40].to_csv("sets/b.CSV.gz", index=False, sep=";")
    TABLE.iloc[:, ::-1].to_csv("values.csv", index=False)
    return tmp_path


def test_the_command_gives_what_python_gives_in_every_form(run):
    methods = {"forest": sf.SARFClassifier(6, n_streams=1), "sarf6": sf.SARFClassifier(6)}
    expected = sf.audit(methods, TABLE.iloc[:, :-1], TABLE["label"], n_seeds=4, cv=2).summary
    command = f"audit sets/a.csv {QUICK} --methods forest SARF6"

    text = run(f"{command} --csv out.csv --runs-csv runs.csv")
    again = run(f"{command} --json")

    assert f"{100 * expected.loc['sarf6', 'sd']:.3f}" in text.out
    assert pd.read_csv("out.csv")["sd"].tolist() == pytest.approx(expected["sd"].tolist())
    assert len(pd.read_csv("runs.csv")) == 8
    assert [row["sd"] for row in json.loads(again.out)["summary"]] == expected["sd"].tolist()
    assert "Reusing 16 of 16" in again.err


def test_a_folder_gets_the_papers_methods_and_a_pooled_comparison(folder, run):
    document = json.loads(run(f"audit sets {QUICK} --json --no-cache").out)

    assert document["n_folds"] == {"a": 2, "b": 2}
    assert [row["method"] for row in document["pooled"]] == ["bagging", "sarf2", "sarf6"]
    assert not (folder / "kept").exists()
    assert "SD won-lost" in run(f"audit sets {QUICK}").out


def test_a_numeric_target_means_regression(run):
    printed = run(f"audit values.csv {QUICK} --methods bagging,breiman --groups x1").out
    assert printed.startswith("r2 over 4 seeds")
    assert "seed SD" in printed


def test_rows_keep_their_numbers_when_some_have_no_target(run):
    TABLE.assign(label=TABLE["label"].mask(TABLE.index < 3)).to_csv("gaps.csv", index=False)
    result = run(f"audit gaps.csv {QUICK} --methods forest --rows-csv rows.csv")
    assert "gaps.csv: Left out 3 of 60 rows" in result.err
    assert sorted(pd.read_csv("rows.csv")["row"]) == list(range(3, 60))


def test_a_manifest_lists_files_and_targets(folder, run):
    (folder / "manifest.csv").write_text("file,target\nvalues.csv,label\nsets/b.CSV.gz,\n")
    rows = json.loads(run("profile . --json").out)
    assert [(row["data"], row["rows"], row["classes"]) for row in rows] == [
        ("values", 60, 2),
        ("sets/b", 40, 2),
    ]


def test_profile_as_text(run):
    found = sf.profile(X, y)
    line = run("profile values.csv --target LABEL").out.splitlines()[2]
    unbalance = [f"{found[name]:.4f}" for name in ("unbalance", "unbalance_formula")]
    assert line.split() == ["values", "5", "60", "0.00", "2", *unbalance]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--methods forrest", "no method 'forrest'"),
        ("--methods sarf7", "at least 7 trees"),
        ("--target lable", "no column 'lable'"),
        ("--baseline sarf30", "not among the methods"),
        ("--trim 2", "at least 6 seeds"),
        ("--csv sets/a.csv", "already an input"),
        ("--csv nowhere/out.csv", "Cannot write"),
        ("values.csv", "Audit them apart"),
    ],
)
def test_mistakes_are_refused_before_any_fit(arguments, message, folder, run):
    assert message in run(f"audit sets {QUICK} {arguments}", status=2).err
    assert not (folder / "kept").exists()
