"""A pytest plugin that runs scikit-learn's own tests on our classes: `make compatibility`.

The wording of errors and warnings is ignored, though not their types. Only tests that make or fit
one of our estimators are counted. Those in `differences.toml` must fail, and all others must pass.
"""

import functools
import tomllib
import unittest
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import sklearn
from packaging.specifiers import SpecifierSet
from sklearn import ensemble, tree

import steadyforest as sf
from steadyforest.estimators.base import Supervised

DIFFERENCES = tomllib.loads(Path(__file__).with_name("differences.toml").read_text())
REACHED_US = pytest.StashKey[bool]()
SKIPS = (pytest.skip.Exception, pytest.xfail.Exception, unittest.SkipTest)
outcomes = Counter()


class ExtraTreeClassifier(sf.DecisionTreeClassifier):
    __init__ = functools.partialmethod(
        sf.DecisionTreeClassifier.__init__, splitter="random", max_features="sqrt"
    )


class ExtraTreeRegressor(sf.DecisionTreeRegressor):
    __init__ = functools.partialmethod(sf.DecisionTreeRegressor.__init__, splitter="random")


def pytest_configure(config):
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    for task in ("Classifier", "Regressor"):
        for module, kind in [
            (ensemble, "RandomForest"),
            (ensemble, "ExtraTrees"),
            (tree, "DecisionTree"),
        ]:
            patch.setattr(module, kind + task, getattr(sf, kind + task))
    for kind in (ExtraTreeClassifier, ExtraTreeRegressor):
        patch.setattr(tree, kind.__name__, kind)
    for name in ("raises", "warns"):
        patch.setattr(pytest, name, in_any_words(getattr(pytest, name)))


def in_any_words(expect):
    return lambda *arguments, match=None, **options: expect(*arguments, **options)


@pytest.hookimpl(tryfirst=True)  # Before -k leaves any out.
def pytest_collection_modifyitems(items):
    for difference in DIFFERENCES["difference"]:
        if sklearn.__version__ not in SpecifierSet(difference.get("versions", "")):
            continue
        for file in ("forest", "tree"):
            for entry in difference.get(file, []):
                named = [item for item in items if is_named(item, file, *entry.split())]
                if not named:
                    raise pytest.UsageError(f"test_{file}.py has no test such as {entry!r}.")
                for item in named:
                    item.add_marker(pytest.mark.xfail(reason=difference["reason"], strict=True))


def is_named(item, file, function, *words):
    parameters = item.name.removeprefix(function).strip("[]").split("-")
    here = (item.path.stem, item.originalname) == (f"test_{file}", function)
    return here and set(words) <= set(parameters)


@pytest.fixture(autouse=True)
def seed_the_unseeded():
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture(autouse=True)
def note_whether_it_reaches_us(request, monkeypatch):
    def noting(method):
        @functools.wraps(method)
        def noted(*arguments, **options):
            request.node.stash[REACHED_US] = True
            return method(*arguments, **options)

        return noted

    for name in ("_keep", "fit"):
        monkeypatch.setattr(Supervised, name, noting(getattr(Supervised, name)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    ran = call.when == "call" and not (call.excinfo and call.excinfo.errisinstance(SKIPS))
    if ran and item.stash.get(REACHED_US, False):
        outcomes[item.path.name, call.excinfo is None] += 1
    return report


def pytest_terminal_summary(terminalreporter):
    for name in sorted({name for name, _ in outcomes}):
        passed, total = outcomes[name, True], outcomes[name, True] + outcomes[name, False]
        terminalreporter.write_line(
            f"scikit-learn {sklearn.__version__}, {name}: {passed} of the {total} tests that "
            f"reach our classes pass ({passed / total:.1%})."
        )
