from pathlib import Path

import numpy as np
import pandas as pd

import steadyforest as sf


def written(labels_of):
    X = np.random.default_rng(0).normal(size=(120, 30))
    X[:, 1] = X[:, 0] + X[:, 1] / 2
    table = pd.DataFrame(X).add_prefix("gene").assign(visit=np.arange(120) // 2)
    table.assign(ill=np.where(labels_of(X), "yes", "no")).to_csv("in.csv", index=False)


def test_random_labels_give_no_leading_column_and_no_curve(cli):
    written(lambda X: np.random.default_rng(1).random(len(X)) < 0.5)
    cli("fit in.csv --trees 60 --report out.html")
    page = Path("out.html").read_text("utf-8")

    assert "No column is named" in page
    assert "this order may be chance" in page
    assert "leans most" not in page
    assert "Dependence on" not in page


def test_the_methods_give_a_mixture_as_shares(cli):
    written(lambda X: X[:, 0] > 0)
    X, y = sf.read_table("in.csv").pipe(lambda table: (table.filter(like="gene"), table["ill"]))
    model = sf.SteadyForestClassifier(20, mixture={"best_few": 3, "random_few": 1}, random_state=0)
    sf.save(model.fit(X, y), "m.sf")
    cli("explain m.sf in.csv")
    assert "(best_few 75%, random_few 25%)" in Path("m.html").read_text("utf-8")


def test_a_cause_is_named_with_a_caveat_and_the_methods_say_what_was_done(cli):
    written(lambda X: X[:, 0] > 0)
    cli("fit in.csv --method forest --trees 60 --min-leaf 2 --seed 7 --groups visit --model m.sf")
    assert "not a significance test" in cli("explain m.sf in.csv --conditional").out
    page = Path("m.html").read_text("utf-8")

    for words in (
        "It leans most on: gene0.",
        "steadyforest select",
        "The bands show seed noise only",
        "ill from 120 observations of 30 predictors",
        f"steadyforest {sf.__version__} (number of trees 60, seed 7)",
        "60 draws, with replacement, from the 60 groups",
        "min_samples_leaf=2",
        "conditional permutation importance (after Strobl et al., 2008)",
        "BMC Bioinformatics",
    ):
        assert words in page
    assert "Ishwaran" not in page
