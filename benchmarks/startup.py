"""Time whole processes: the command line beside a script, and the first fit ever."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from measure import Figures, seconds
from sklearn.datasets import make_classification

REPEATS = 3
ROWS, COLUMNS, TREES = 1_000, 20, 100

# What the installed `steadyforest` command runs.
COMMAND = "import sys; from steadyforest.cli.main import main; sys.exit(main())"
PEER_SCRIPT = f"""
import pickle, sys
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
X = pd.read_csv(sys.argv[1])
y = X.pop("target")
model = RandomForestClassifier({TREES}, oob_score=True, n_jobs=-1, random_state=0).fit(X, y)
print(model.oob_score_)
with open(sys.argv[2], "wb") as file:
    pickle.dump(model, file)
"""
FIRST_FIT = f"""
import time
from sklearn.datasets import make_classification
from steadyforest import RandomForestClassifier
X, y = make_classification({ROWS}, {COLUMNS}, random_state=0)
start = time.perf_counter()
model = RandomForestClassifier({TREES}, random_state=0).fit(X, y)
fitted = time.perf_counter()
model.predict(X)
print(fitted - start, time.perf_counter() - fitted)
"""


def run_python(code: str, *arguments: object, **environment: str) -> str:
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    if done.returncode:
        raise ChildProcessError(done.stderr.strip())
    return done.stdout


def time_commands() -> Figures:
    """Return the best whole-process seconds of each command, with a warm cache."""
    X, y = make_classification(ROWS, COLUMNS, random_state=0)
    frame = pd.DataFrame(X).add_prefix("x").assign(target=pd.Series(y).map({0: "no", 1: "yes"}))
    with TemporaryDirectory() as folder:
        table, model = Path(folder, "table.csv"), Path(folder, "model.sf")
        frame.to_csv(table, index=False)
        fit = partial(run_python, COMMAND, "fit", table, "--target", "target", "--model", model)
        commands = {
            "`steadyforest --help`": partial(run_python, COMMAND, "--help"),
            f"`steadyforest fit`, {ROWS:,} rows": fit,
            f"`steadyforest fit --trees {TREES}`, {ROWS:,} rows": partial(fit, "--trees", TREES),
            f"pandas and scikit-learn script, {TREES} trees": partial(
                run_python, PEER_SCRIPT, table, Path(folder, "model.pickle")
            ),
        }
        # Taking turns spreads the machine's slow spells over all of them.
        rounds = [{name: seconds(run) for name, run in commands.items()} for _ in range(REPEATS)]
    return {name: min(times[name] for times in rounds) for name in commands}


def time_compiling() -> Figures:
    """Return the seconds of a fit and a prediction with an empty cache, then a full one."""
    figures: Figures = {}
    with TemporaryDirectory() as cache:
        for state in ("empty cache", "next process"):
            fit, predict = map(float, run_python(FIRST_FIT, NUMBA_CACHE_DIR=cache).split())
            figures |= {f"First fit, {state}": fit, f"First prediction, {state}": predict}
        if not any(Path(cache).rglob("*.nbc")):
            raise ChildProcessError("Nothing was cached in NUMBA_CACHE_DIR, so it was not in use.")
    return figures
