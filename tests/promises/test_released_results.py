"""What commit 973d9e9 fitted and saved for each case. Those files are never written again."""

from pathlib import Path

import numpy as np
import pytest
from promises.cases import CASES, X, answers

import steadyforest as sf

KEPT = Path(__file__).parents[1] / "files/format1/cases"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def released(case):
    with np.load(KEPT / "answers.npz") as then:
        return pytest.approx(then[case], rel=1e-9, nan_ok=True)


@pytest.mark.parametrize("case", CASES)
def test_a_saved_model_opens_whole_and_can_be_saved_again(case, tmp_path):
    model = sf.load(KEPT / f"{case}.sf")
    sf.save(model, tmp_path / "again")

    assert answers(case, model) == released(case)
    assert answers(case, sf.load(tmp_path / "again")) == released(case)
    assert model.random_state == 3


def test_a_model_that_the_command_saved_opens():
    model = sf.load(KEPT / "command.sf")
    assert (type(model), model.converged_) == (sf.SteadyForestClassifier, True)
    assert model.predict_proba(X) == released("command")


def test_attributes_that_the_user_added_are_kept():
    assert sf.load(KEPT / "tree.sf").approved_ == {"by": "risk committee"}
