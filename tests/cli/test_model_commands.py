import csv
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import steadyforest as sf


@pytest.fixture
def table(cli, mixed):
    X, amount, label = mixed
    whole = pd.concat([X, amount, label], axis=1)
    whole.drop(columns="amount").to_csv("classes.csv", index=False)
    whole.drop(columns="label").to_csv("amounts.csv", index=False)
    return whole


def rows(printed):
    return pd.read_csv(io.StringIO(printed.out), dtype={"id": str}, float_precision="round_trip")


@pytest.mark.parametrize(
    ("file", "flags", "same"),
    [
        ("classes", "", sf.BoostedForestClassifier()),
        ("classes", "--trees 20 --min-leaf 4", sf.SteadyForestClassifier(20, min_samples_leaf=4)),
        (
            "classes",
            "--trees 20 --balanced",
            sf.SteadyForestClassifier(20, class_weight="balanced"),
        ),
        ("classes", "--method forest --trees auto", sf.RandomForestClassifier("settled")),
        ("classes", "--method SARF", sf.SARFClassifier()),
        ("classes", "--method tree --max-depth 2", sf.DecisionTreeClassifier(max_depth=2)),
        ("amounts", "--tolerance 0.03", sf.BoostedForestRegressor(tolerance=0.03)),
        ("amounts", "--method bagging", sf.BaggingRegressor(n_estimators=100)),
        ("amounts", "--monotonic SIZE=up", sf.BoostedForestRegressor(monotonic_cst={"size": 1})),
        (
            "amounts",
            "--method forest --monotonic size=up",
            sf.RandomForestRegressor(monotonic_cst={"size": 1}),
        ),
    ],
)
def test_fit_then_predict_is_the_estimator(cli, table, file, flags, same):
    cli(f"fit {file}.csv --model m --seed 3 {flags}")
    X, y = table.iloc[:, :4], table["label" if file == "classes" else "amount"]
    expected = same.set_params(random_state=3).fit(X, y).predict(X)

    assert rows(cli(f"predict m {file}.csv"))["prediction"].tolist() == expected.tolist()
    loaded = sf.load("m")
    assert loaded.get_params() | {"n_jobs": None} == same.get_params() | {"n_jobs": None}


def test_the_summary_has_the_score_beside_its_noise_and_a_baseline(cli, table):
    facts = json.loads(cli("fit classes.csv --target LABEL --model m --json").out)
    noise = sf.seed_noise(sf.load("m"), table.iloc[:, :4], table["label"], out_of_bag=True)

    assert (facts["score"], facts["score_sd"], facts["churn"]) == (
        noise.score,
        noise.score_sd,
        noise.churn,
    )
    judged = noise.rows["prediction"].notna()
    assert facts["baseline"] == table["label"][judged].value_counts(normalize=True).max()
    assert list(facts["columns"].values()) == ["number", "category", "date", "number"]
    said = cli("fit classes.csv").out
    assert all(f"{facts[name]:.2%}" in said for name in ("score", "baseline", "churn"))


def test_a_default_fit_imports_no_scikit_learn(table):
    code = "import sys, steadyforest.cli.main as m; sys.exit(m.main(['fit', 'classes.csv', '--model', 'm']) or 'sklearn' in sys.modules)"  # noqa: E501
    source = {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.run([sys.executable, "-c", code], env=os.environ | source).returncode == 0


def test_predict_reads_by_the_models_schema(cli):
    Path("train.csv").write_text("code,x,y\n" + "007,1,=a\n7,1,NA\nA1,1,None\n" * 20)
    Path("new.csv").write_text("X,id,extra,Code\n1,01,?,7\n1,02,?,007\n,,,\n1,04,?,B2\n")
    cli("fit train.csv --model m")
    printed = cli("predict m new.csv --id id --probabilities --seed-noise")
    lines = list(csv.reader(printed.out.splitlines()))

    assert lines[0][:4] == ["id", "prediction", "seed_se", "flip_probability"]
    assert [line[:2] for line in lines[1:3]] == [["01", "NA"], ["02", "'=a"]]
    assert [line[0] for line in lines[3:]] == ["", "04"]
    assert "1 of 4 rows: 'B2'" in printed.err


def test_arff_headers_that_differ_are_matched_by_value(cli):
    for name, levels in {"train": "red,Red,blue", "new": "blue,Red,red"}.items():
        head = f"@relation r\n@attribute c {{{levels}}}\n@attribute y {{a,b,c}}\n@data\n"
        Path(name).write_text(head + "red,a\nRed,b\nblue,c\n" * 10)
    cli("fit train --model m")
    assert rows(cli("predict m new"))["prediction"].tolist() == ["a", "b", "c"] * 10


def test_a_threshold_moves_the_labels(cli, table):
    cli("fit classes.csv --model m --trees 30")
    found = rows(cli("predict m classes.csv --threshold 0.2 --probabilities"))
    assert ((found["prediction"] == "yes") == (found["probability_yes"] >= 0.2)).all()


def test_quantiles(cli, table):
    cli("fit amounts.csv --model m --method quantile --report r.html")
    found, model = (
        rows(cli("predict m amounts.csv --quantiles 0.1,0.9 --interval 0.8")),
        sf.load("m"),
    )
    assert (found[["quantile_0.1", "quantile_0.9"]] == model.predict(table, [0.1, 0.9])).all().all()
    assert (found[["lower", "upper"]] == model.predict_interval(table, 0.8)).all().all()
    assert "Mean width" in Path("r.html").read_text()


def test_survival(cli, table):
    status = np.resize(["alive", "dead", "dead", "moved"], len(table))
    table.iloc[:, :4].assign(days=np.exp(-table["amount"] / 2), status=status).to_csv(
        "s.csv", index=False
    )
    assert "--event 'status=" in cli("fit s.csv --time days --event status", 2).err
    facts = json.loads(
        cli("fit s.csv --time days --event status=Dead --censored alive,moved --model m --json").out
    )
    explained = json.loads(
        cli("explain m s.csv --event status=dead --censored alive,moved --json").out
    )

    assert explained["score"] == facts["score"] > 0.75
    assert "150 events, 150 censored" in Path("m.html").read_text()
    found = rows(cli("predict m s.csv --times 1,2"))
    assert (found["survival_1"] == sf.load("m").predict_survival_function(table, 1)[:, 0]).all()


def test_clusters_and_imputation(cli, table):
    table.iloc[:, :4].assign(id=[f"{n:04}" for n in range(300)]).to_csv("t.csv", index=False)
    found = rows(cli("cluster t.csv --clusters 3 --trees 40 --id id --report c.html --model c"))
    assert (found["cluster"] == sf.load("c").labels_).all()
    assert found["id"][7] == "0007"
    assert "mean little" in Path("c.html").read_text()

    printed = cli("impute t.csv --trees 10 --id id --model i --report i.html")
    assert rows(printed).notna().all().all()
    assert (rows(printed)["size"] == table["size"]).all()
    assert cli("impute t.csv --using i --id id").out == printed.out
    assert "46 cells were filled" in Path("i.html").read_text()


def test_tune_names_flags_that_fit_takes(cli, table):
    flags = re.search(r"--max-features.*\d", cli("tune classes.csv --trees 30 --csv t.csv").out)[0]
    score = json.loads(cli(f"fit classes.csv --json {flags}").out)["score"]
    assert score == pytest.approx(pd.read_csv("t.csv")["score"].max())


@pytest.mark.parametrize(
    "command", ["fit odd.csv --trees 30", "audit odd.csv --seeds 3 --folds 2 --no-cache --jobs 1"]
)
def test_a_report_is_one_file_in_which_text_stays_text(cli, table, command):
    odd = table.drop(columns="amount").replace({"yes": "<script>x</script>", "red": r"$\bad{$"})
    odd.rename(columns={"size": "<b>$x$", "label": "<i>日本"}).to_csv("odd.csv", index=False)
    cli(f"{command} --report one.html")
    cli(f"{command} --report two.html")
    page = Path("one.html").read_text("utf-8")

    assert page == Path("two.html").read_text("utf-8")
    assert "&lt;i&gt;日本" in page
    assert not re.search(r"<script|<i>|<b>\$|https?:|src=\"(?!data:)", page)
    assert "Data SHA-256" in page


def test_explain_tells_training_rows_from_new_ones(cli, table):
    facts = json.loads(cli("fit amounts.csv --model m --trees 40 --json").out)
    table[:100].assign(size=lambda t: t["size"] + 0.01).to_csv("new.csv", index=False)
    old, new = (json.loads(cli(f"explain m {f} --json").out) for f in ("amounts.csv", "new.csv"))

    assert (old["out_of_bag"], new["out_of_bag"], old["score"]) == (True, False, facts["score"])
    assert [line["column"] for line in old["importance"][:2]] == ["size", "colour"]
    assert "size ≤" in cli("explain m amounts.csv --tree 0").out


def test_the_demo_leaves_a_model_and_a_report_without_a_caveat(cli):
    printed, page = cli("demo"), Path("steadyforest-demo/report.html").read_text("utf-8")
    assert "out-of-bag accuracy" in printed.out
    assert "Note" not in printed.err
    assert "predicts clearly better than guessing" in page
    assert "probabilities are off" not in page
    assert len(rows(cli("predict steadyforest-demo/cancer.sf steadyforest-demo/cancer.csv"))) == 569


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("fit classes.csv --target lable", "nearest are 'label'"),
        ("fit absent.csv", "No such file"),
        ("fit classes.csv --model classes.csv", "already an input"),
        ("fit classes.csv --trees many", "n_estimators"),
        ("fit classes.csv --method forest --tolerance 0.1", "--tolerance does not apply"),
        ("fit classes.csv --method quantile", "need a quantity"),
        ("fit classes.csv --method tree --report r.html", "no report"),
        ("fit amounts.csv --balanced", "--balanced does not apply"),
        ("fit amounts.csv --time amount", "both --time"),
        ("tune amounts.csv --metric roc_auc", "cannot score these numbers"),
        ("predict classes.csv classes.csv", "not a steadyforest model"),
    ],
)
def test_a_mistake_is_explained_and_exits_with_2(cli, table, command, said):
    assert said in cli(command, 2).err


def test_a_model_from_python_reads_booleans_from_a_file(cli):
    X = pd.DataFrame({"flag": pd.array([True, False, None] * 20, "boolean"), "x": 1})
    sf.save(sf.RandomForestClassifier(10, random_state=0).fit(X, ["a", "b", "c"] * 20), "m")
    Path("new.csv").write_text("flag,x\nTRUE,1\nfalse,1\nNA,1\n")
    assert rows(cli("predict m new.csv"))["prediction"].tolist() == ["a", "b", "c"]


def test_no_rows_give_the_whole_header(cli, table):
    cli("fit classes.csv --model m --trees 5")
    table[:0].to_csv("none.csv", index=False)
    empty, full = (
        cli(f"predict m {f}.csv --probabilities --seed-noise").out for f in ("none", "classes")
    )
    assert empty.splitlines() == full.splitlines()[:1]


def test_impute_keeps_every_row_and_the_form_of_its_cells(cli):
    lines = [f'{n % 7},"2024-01-{1 + n % 9:02}"' for n in range(30)]
    Path("t.csv").write_text("\n".join(["n,day", *lines[:9], ",", *lines[9:]]))
    written = cli("impute t.csv --trees 5").out.splitlines()[1:]
    assert re.fullmatch(r'\d,"2024-01-0\d"', written.pop(9))
    assert written == lines
    Path("t.csv").write_text("code,x\n12345678901234567,1\n,2\n5,3\n")
    assert "12345678901234567,1" in cli("impute t.csv").out


def test_explain_refuses_some_of_the_training_rows(cli, table):
    cli("fit amounts.csv --model m --trees 20")
    table[:150].to_csv("half.csv", index=False)
    assert "flatter" in cli("explain m half.csv", 2).err
