"""`fit`, `evaluate` and their reports, as a validator uses them."""

import hashlib
import html
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from analysis.validation import test_hard_scores as hard
from sklearn.metrics import recall_score, roc_auc_score

import steadyforest as sf

FOREST = "--method forest --trees 40 --min-leaf 10"
DECIDED = f"{FOREST} --groups who --weights w --positive bad --threshold 0.1 --drop day"


@pytest.fixture
def loans(cli):
    rng, who = np.random.default_rng(0), np.repeat(np.arange(600), 2)
    debt = rng.normal(size=600)[who] + rng.normal(0, 0.1, 1200)
    table = pd.DataFrame(
        {
            "who": [f"c{k}" for k in who],
            "day": pd.Timestamp("2024-01-01 15:00") + pd.to_timedelta(who // 2, "D"),
            "debt": debt.round(3),
            "region": rng.choice(["<north>", "south"], 600)[who],
            "w": rng.integers(1, 4, 1200),
            "status": np.where(1.5 * debt + rng.logistic(size=600)[who] > 3.5, "bad", "good"),
        }
    )
    table.to_csv("loans.csv", index=False)
    return table


def facts(cli, command):
    return json.loads(cli(f"{command} --json").out)


def text_of(page):
    return html.unescape(re.sub(r"<[^>]*>", " ", Path(page).read_text("utf-8")))


def test_a_rare_class_is_judged_by_auc_and_gets_a_threshold_suggested(cli, loans):
    printed = cli(f"fit loans.csv {FOREST} --groups who --drop day,w --report r.html --model m")
    flags = re.search(r"--positive bad --threshold [\d.]+", printed.err)[0]
    churn = facts(cli, f"evaluate m loans.csv {flags}")["churn"]

    assert re.search(r"Score +0\.\d+ out-of-bag ROC AUC", printed.out)
    assert "Brier score" in printed.out
    assert float(flags.split()[-1]) == pytest.approx((loans["status"] == "bad").mean(), rel=0.05)
    assert f"would change about {churn:.2%}" in printed.out
    assert "model is clearly better than guessing: its out-of-bag ROC AUC" in text_of("r.html")
    assert facts(cli, "evaluate m loans.csv")["metric"] == "accuracy"


def test_a_split_in_time_is_the_estimator_on_the_earlier_rows(cli, loans):
    found = facts(cli, f"fit loans.csv {DECIDED} --test-after day=2024-07-31 --model m --oob o.csv")
    early, late = (loans[keep == (loans["day"] < "2024-08")] for keep in (True, False))
    model = sf.RandomForestClassifier(40, min_samples_leaf=10, random_state=0, oob_score=True)
    model.set_params(threshold=0.1, pos_label="bad")
    model.fit(early[["debt", "region"]], early["status"], early["w"], early["who"])
    risks, oob = model.predict_proba(late[["debt", "region"]])[:, 0], pd.read_csv("o.csv")
    auc = roc_auc_score(late["status"] == "bad", risks, sample_weight=late["w"])

    assert (found["rows"], found["test"]["rows"]) == (len(early), len(late))
    assert found["test"]["metrics"]["roc_auc"]["value"] == pytest.approx(auc)
    assert found["metrics"]["recall"]["low"] == sf.evaluate(model).metrics.loc["recall", "low"]
    assert oob["probability_bad"].to_numpy() == pytest.approx(model.oob_decision_function_[:, 0])
    assert ((oob["prediction"] == "bad") == (oob["probability_bad"] >= 0.1)).all()
    assert (
        oob[["who", "status"]].to_numpy().tolist() == early[["who", "status"]].to_numpy().tolist()
    )
    late.to_csv("late.csv", index=False)
    for file in ("loans.csv", "late.csv"):
        again = facts(cli, f"evaluate m {file}")
        assert again["metrics"]["roc_auc"] == found["test"]["metrics"]["roc_auc"]


def test_a_test_file_may_lack_the_weights_and_is_checked_for_overlap(cli, loans):
    loans[:800].to_csv("train.csv", index=False)
    loans[550:].drop(columns=["w", "day"])[:625].to_csv("test.csv", index=False)
    printed = cli(
        f"fit train.csv {DECIDED} --test test.csv --metric recall --model m --report r.html"
    )
    cells = pd.MultiIndex.from_frame(loans[["debt", "region"]])
    new = loans[800:1175][~cells[800:1175].isin(cells[:800])]
    labels = sf.load("m").predict(new[["debt", "region"]])

    recall = recall_score(new["status"], labels, pos_label="bad")
    stated = re.search(r"([\d.]+)% recall on new rows", printed.out)[1]
    assert float(stated) == pytest.approx(100 * recall, abs=0.01)
    assert "no column 'w'" in printed.err
    assert "40.0% of the test rows have a 'who'" in printed.err
    assert re.search(r"Left out 2[5-9]\d of the 625 rows", printed.err)
    page = text_of("r.html")
    for line in printed.err.splitlines():
        assert (
            line.removeprefix("Note: ").partition("'")[0]
            in page[: page.index("How well it predicts")]
        )
    origin = sf.load("m").provenance_
    for part in (origin["command"], origin["sha256"], "0.1 (in use)", "<north>"):
        assert part in page
    for plot in ("ROC curve", "Precision and recall", "Calibration"):
        assert f'alt="{plot}"' in Path("r.html").read_text("utf-8")


def test_the_model_records_how_to_repeat_it_whatever_the_threads(cli, loans):
    cli(f"fit loans.csv {DECIDED} --jobs 2 --model m")
    origin = sf.load("m").provenance_
    cli([*shlex.split(origin["command"])[1:], "--jobs", "1", "--model", "again"])

    assert Path("again").read_bytes() == Path("m").read_bytes()
    assert origin["sha256"] == hashlib.sha256(Path("loans.csv").read_bytes()).hexdigest()
    assert (origin["file"], origin["rows"], origin["version"]) == (
        "loans.csv",
        1200,
        sf.__version__,
    )


def test_segments_may_be_of_a_column_that_the_model_lacks(cli, loans):
    printed = cli(f"fit loans.csv {DECIDED} --drop region --by region --model m")
    found = facts(cli, "evaluate m loans.csv --by REGION --by w")
    sizes = {(one["by"].lower(), one["segment"]): one["rows"] for one in found["segments"]}

    assert found["out_of_bag"]
    assert re.search(rf"south +{sizes['region', 'south']} ", printed.out)
    assert sizes["region", "south"] == (loans["region"] == "south").sum()
    assert [size for (by, _), size in sizes.items() if by == "w"] == [*loans.groupby("w").size()]


def test_tune_takes_groups_a_decision_and_a_loss(cli, loans):
    flags = "--groups who --weights w --drop day --positive bad --max-features 1 --trees 30"
    found = facts(cli, f"tune loans.csv --method forest --metric brier --min-leaf 1,40 {flags}")
    assert (found["metric"], found["pos_label"]) == ("neg_brier_score", "bad")
    assert found["best"]["min_samples_leaf"] == 40


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--test-after day=2030-01-01", "no rows to test on"),
        ("--test-after day=01/02/2024", "written as 2024-06-30"),
        ("--test-after region=south", "needs dates or numbers"),
        ("--test-after day", "COLUMN=VALUE"),
        ("--test-after day=2024-05 --test other.csv", "not both"),
        ("--weights debt", "numbers from 0 up"),
        ("--groups woh", "no column 'woh'"),
        ("--groups status --target status", "cannot also be"),
        ("--positive default", "must be 'bad' or 'good'"),
        ("--metric gini", "There is no metric 'gini'"),
        ("--method tree --oob o.csv", "no --oob"),
        ("--oob loans.csv", "already an input"),
    ],
)
def test_mistakes_are_named(cli, loans, flags, said):
    assert said in cli(f"fit loans.csv {flags}", 2).err


def test_validating_flags_need_no_scikit_learn(loans):
    flags = "--trees 20 --groups who --positive bad --threshold 0.1 "
    flags += "--by region --test-after day=2024-06 --oob o"
    code = (
        "import sys; from steadyforest.cli.main import main; "
        f"assert main('fit loans.csv {flags}'.split()) == 0; assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def written(X, y, **more):
    X.assign(**more, y=y).to_csv("t.csv", index=False)
    return "fit t.csv --method forest --trees 50"


def test_hard_tables_get_honest_scores(cli):
    X, y, who = hard.subjects()
    fit = written(X, y, who=who)
    assert "by near copies" in cli(f"{fit} --drop who").err
    assert facts(cli, f"{fit} --groups who")["score"] < 0.65
    assert (
        "clearly worse on the test" in cli(f"{fit} --drop who --no-groups --test-after who=24").err
    )

    X, y, weights = hard.weightless()
    assert facts(cli, written(X, y, w=weights) + " --weights w --model m")["score"] > 0.97
    assert facts(cli, "evaluate m t.csv")["score"] > 0.97

    cli(written(*hard.rare()) + " --balanced --model m --oob o.csv")
    assert pd.read_csv("o.csv")["probability_1"].notna().all()
    assert "'written_off' nearly gives the target" in cli(written(*hard.leaking())).err

    X, y = hard.wide()
    cli(written(X, y) + " --max-features 50 --model m")
    written(X.assign(x1=-X["x1"]), y)
    printed = cli("evaluate m t.csv --json")
    assert json.loads(printed.out)["score"] < 0.05
    assert "training rows" in printed.err


def test_explain_keeps_a_report_that_it_was_not_told_to_replace(cli, loans):
    cli(f"fit loans.csv {DECIDED} --by region --model m.sf --report m.html")
    signed = Path("m.html").read_bytes()

    assert "The earlier m.html is now m.1.html" in cli("explain m.sf loans.csv").err
    assert Path("m.1.html").read_bytes() == signed != Path("m.html").read_bytes()
    assert "earlier" not in cli("explain m.sf loans.csv").err
    assert not Path("m.2.html").exists()


def test_groups_that_span_the_split_are_noticed_whenever_it_is_scored(cli, loans):
    loans.assign(who=np.arange(1200) % 400).to_csv("loans.csv", index=False)
    said = "100.0% of the test rows have a 'who' that is also among the training rows"
    assert said in cli(f"fit loans.csv {DECIDED} --test-after day=2024-07-31 --model m").err
    assert said in cli("evaluate m loans.csv").err
