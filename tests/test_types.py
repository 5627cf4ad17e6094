"""What a type checker makes of a user's program."""

import os
import re
import subprocess
import sys
from pathlib import Path

import steadyforest as sf

RESULTS = {
    "forest.fit(X, X)": "RandomForestClassifier",
    "forest.predict(X)": "ndarray",
    "forest.predict_proba(X)": "ndarray",
    "forest.classes_": "ndarray",
    "sf.QuantileForestRegressor().predict(X, 0.5, return_seed_se=True)": "tuple",
    "sf.SurvivalForest().predict_survival_function(X)": "ndarray",
    "sf.seed_noise(forest).churn": "float",
    "sf.proximity(forest)": "ndarray",
    "sf.load('model.sf')": "Estimator",
}
# None of this may be an error.
PROGRAM = """\
import numpy as np
import steadyforest as sf

class DaskFrame:
    npartitions = 2

X = np.zeros((2, 2))
forest: sf.RandomForestClassifier = sf.load("model.sf")
forest.predict(DaskFrame()).compute()
sf.load("model.sf").predict_interval(X)
"""
# Reading the other libraries' types would take most of a minute.
SETTINGS = """\
[mypy]
cache_dir = /dev/null
follow_imports = skip
ignore_missing_imports = true
[mypy-numpy.*]
follow_imports = silent
[mypy-steadyforest.*]
follow_imports = silent
"""


def test_every_public_name_has_a_type(tmp_path):
    names = [f"sf.{name}" for name in sf.__all__]
    names += [f"sf.plots.{name}" for name in sf.plots.__all__]
    expected = dict.fromkeys(names, "def (") | {"sf.plots": "ModuleType"} | RESULTS
    (tmp_path / "mypy.ini").write_text(SETTINGS)
    (tmp_path / "user.py").write_text(PROGRAM + "".join(f"reveal_type({it})\n" for it in expected))

    command = [sys.executable, "-m", "mypy", "user.py"]
    # On this path it counts as installed, so mypy reads it only if it has py.typed.
    installed = os.environ | {"PYTHONPATH": str(Path(sf.__file__).parents[1])}
    checked = subprocess.run(command, cwd=tmp_path, env=installed, capture_output=True, text=True)

    assert checked.returncode == 0, checked.stdout + checked.stderr
    found = dict(zip(expected, re.findall('Revealed type is "(.*)"', checked.stdout), strict=True))
    assert {it: kind for it, kind in found.items() if expected[it] not in kind} == {}
