"""The worked examples run, on small stand-ins for their data."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_digits


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(name, arguments):
        monkeypatch.setattr("sys.argv", [name, *arguments.split(), "--trees", "20"])
        runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))
        assert Path(f"{name}.png").read_bytes().startswith(b"\x89PNG")
        return capsys.readouterr().out

    return run


def test_mnist(run):
    X, y = load_digits(return_X_y=True)
    np.savez("digits.npz", X=X, y=y)
    assert "forest: out of bag error" in run("mnist", "digits.npz --tuning-rows 300")


def test_spam(run):
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    X.assign(spam=y).to_csv("table.csv", index=False)
    pd.DataFrame({"test": (X.index % 3 == 0) * 1}).to_csv("split.csv", index=False)
    assert "gradient boosting: test error" in run("spam", "table.csv split.csv")
