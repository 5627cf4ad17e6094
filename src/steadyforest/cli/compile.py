"""`steadyforest compile`: compiling the kernels before their first use."""

import contextlib
import io
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

from steadyforest.cli.options import flag


def compile(
    ship: Annotated[
        bool, flag("Compile into the package, to build a wheel.", None, "--ship", hidden=True)
    ] = False,
) -> None:
    """Compile the inner loops now, so that no later fit or prediction waits for that."""
    from steadyforest.present.terminal import notice

    if ship:
        _compile_into_package()
    else:
        _run_main_job()
    notice("The kernels are compiled.")


def _run_main_job() -> None:
    """Fit, report on and predict a small table of each task."""
    import numpy as np
    import pandas as pd

    from steadyforest.cli.main import main

    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(600, 3)), columns=["a", "b", "c"])
    table["colour"] = random.choice(["red", "green", "blue"], len(table))
    amount = table["a"] + table["b"] + random.normal(size=len(table))
    for target in (amount, amount > 0):
        with tempfile.TemporaryDirectory() as folder:
            rows, model, report = (str(Path(folder, it)) for it in ("t.csv", "m.sf", "r.html"))
            table.assign(target=target).to_csv(rows, index=False)
            fit = ["fit", rows, "--model", model, "--report", report]
            for command in (fit, ["predict", model, rows, "--seed-noise", "--reasons", "2"]):
                with contextlib.redirect_stdout(io.StringIO()):
                    if main(command):
                        raise ValueError("The kernels could not be compiled.")


def _compile_into_package() -> None:
    """Compile for each processor level that this machine can run, since compiling runs the code."""
    from steadyforest.kernels.processors import SHIPPED, feature_string, host_levels

    shutil.rmtree(SHIPPED, ignore_errors=True)
    for level in host_levels():
        settings = {
            "NUMBA_CACHE_DIR": str(SHIPPED),
            "NUMBA_CPU_NAME": level,
            "NUMBA_CPU_FEATURES": feature_string(level),
        }
        command = [sys.executable, "-m", "steadyforest", "compile"]
        subprocess.run(command, env=os.environ | settings, check=True)
