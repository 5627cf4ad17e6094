"""Each public docstring is a whole reference page, and its example runs."""

import doctest
import inspect
import re

import pytest
from matplotlib import pyplot

import steadyforest as sf

PUBLIC = {name: getattr(sf, name) for name in sf.__all__ if name != "plots"}
PUBLIC |= {f"plots.{name}": getattr(sf.plots, name) for name in sf.plots.__all__}
ESTIMATORS = [name for name, it in PUBLIC.items() if hasattr(it, "fit")]
FUNCTIONS = [name for name, it in PUBLIC.items() if inspect.isfunction(it)]
ORDER = [
    "Parameters",
    "Attributes",
    "Returns",
    "Raises",
    "Warns",
    "See Also",
    "Notes",
    "References",
    "Examples",
]


def sections(name):
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(PUBLIC[name]), flags=re.M)
    assert parts[::2] == [heading for heading in ORDER if heading in parts[::2]]
    return dict(zip(parts[::2], parts[1::2], strict=True))


def described(section):
    """Return the names that have a type and, below it, a description."""
    entries = re.findall(r"^(\w[\w, ]*) : .+\n    \S", section, flags=re.M)
    return {name for entry in entries for name in entry.split(", ")}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs_and_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(sections(name)["Examples"], {}, name, None, 0)
    report = []

    result = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    pyplot.close("all")

    assert not result.failed, "".join(report)
    assert any(f"sf.{name}" in step.source for step in example.examples)


@pytest.mark.parametrize("name", ESTIMATORS + FUNCTIONS)
def test_every_argument_is_described_and_no_other(name):
    arguments = inspect.signature(PUBLIC[name]).parameters
    assert described(sections(name)["Parameters"]) == set(arguments)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_says_what_it_returns(name):
    returns = inspect.signature(PUBLIC[name]).return_annotation is not None
    assert ("Returns" in sections(name)) == returns


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_attributes_described_are_those_of_a_fitted_model(name, mixed):
    X, amount, label = mixed
    model, y = PUBLIC[name](), label if "Classifier" in name else amount
    wanted = {"n_estimators": 30, "oob_score": True, "bootstrap": True}
    model.set_params(**{key: wanted[key] for key in wanted.keys() & model.get_params().keys()})
    if name == "SurvivalForest":
        y = amount.abs().to_frame("time").assign(event=label == "yes")
    model.fit(X, y)

    held = {it for it in dir(model) if re.fullmatch(r"[a-z]\w*_", it) and hasattr(model, it)}

    # A forest of a given size has no converged_.
    assert described(sections(name)["Attributes"]) - {"converged_"} == held
