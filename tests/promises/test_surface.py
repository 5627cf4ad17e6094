"""A program written against a release keeps working. surface.json is that of commit 973d9e9."""

import json
from pathlib import Path

import pytest
from promises.surface import describe

RELEASED = json.loads(Path(__file__).with_name("surface.json").read_text())
# A new fit of the steady forest may be a better model, and the classical regressor's node size was
# a mistake. Every explicit value keeps its meaning.
BETTER_DEFAULTS = {
    ("SteadyForestClassifier", "max_features"),
    ("SteadyForestClassifier", "max_samples"),
    ("SteadyForestRegressor", "max_features"),
    ("SteadyForestRegressor", "min_samples_leaf"),
    ("SteadyForestRegressor", "tolerance"),
    ("RandomForestRegressor", "min_samples_leaf"),
    ("RandomForestRegressor", "min_samples_split"),
}
pytestmark = pytest.mark.xdist_group("surface")


@pytest.fixture(scope="module")
def today():
    return describe()


def test_no_name_flag_or_key_is_gone(today):
    gone = {
        owner: set(names) - set(today["names"].get(owner, ()))
        for owner, names in RELEASED["names"].items()
    }
    assert {owner: names for owner, names in gone.items() if names} == {}


def test_every_argument_keeps_its_place_and_default(today):
    changed = {
        (call, name)
        for call, arguments in RELEASED["calls"].items()
        for name, then in arguments.items()
        if today["calls"][call].get(name) != then
    }
    assert changed == BETTER_DEFAULTS


def test_no_new_argument_is_required(today):
    assert not [
        (call, name)
        for call, then in RELEASED["calls"].items()
        for name, (_, default) in today["calls"][call].items()
        if name not in then and default == "required"
    ]
