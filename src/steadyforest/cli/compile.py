"""`steadyforest compile`: compiling the kernels before their first use."""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

from steadyforest.cli.options import flag

# Between them these call each kernel that a fit, its report and its predictions can need.
_FITS = (
    "--target amount --method boosted --trees 6 --report r.html",
    "--target label --method boosted --trees 6 --report r.html",
    "--target colour --trees 20 --weights weight",
    "--target count --exposure weight --trees 20",
    "--target label --method forest --trees 20",
)


def compile(
    ship: Annotated[
        Path | None, flag("Compile into this folder, for a wheel.", "DIR", "--ship", hidden=True)
    ] = None,
    n_levels: Annotated[
        int, flag("For so many processor levels.", "N", "--levels", hidden=True)
    ] = 1,
) -> None:
    """Compile the inner loops now, so that no later fit or prediction waits for that."""
    from steadyforest.present.terminal import notice

    if ship:
        _compile_into(ship, n_levels)
    else:
        notice("Compiling takes about a minute, unless it has been done.")
        _run_main_jobs()
    notice("The kernels are compiled.")


def _run_main_jobs() -> None:
    """Fit, report on and predict small tables of each task."""
    import numpy as np
    import pandas as pd

    from steadyforest.cli.main import main

    random, size = np.random.default_rng(0), 400
    table = pd.DataFrame(random.normal(size=(size, 3)), columns=["a", "b", "c"])
    table["colour"] = random.choice(["red", "green", "blue"], size)
    table["day"] = pd.date_range("2024", periods=size)
    table["weight"], table["count"] = random.uniform(0.5, 1, size), random.poisson(1, size)
    table["amount"] = 2 * table["a"] + table["b"] + random.normal(size=size)
    table["label"] = table["a"] - table["c"] + random.normal(size=size) > 0
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        table.to_csv("t.csv", index=False)
        for flags in _FITS:
            fit = f"fit t.csv {flags} --model m.sf"
            for command in (fit, "predict m.sf t.csv --seed-noise --reasons 2"):
                with (
                    contextlib.redirect_stdout(io.StringIO()),
                    contextlib.redirect_stderr(said := io.StringIO()),
                ):
                    status = main(command.split())
                if status:
                    raise ValueError(f"The kernels could not be compiled. {said.getvalue()}")


def _compile_into(folder: Path, n_levels: int) -> None:
    """Compile for the best levels that this processor can run, since compiling runs the code.

    A processor of no such level, as on ARM, gets code for its own model alone.
    """
    from steadyforest.kernels.processors import feature_string, host_levels

    usual = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    usual["NUMBA_CACHE_DIR"] = str(folder.resolve())
    levels = [
        {"NUMBA_CPU_NAME": it, "NUMBA_CPU_FEATURES": feature_string(it)} for it in host_levels()
    ]
    command = [sys.executable, "-m", "steadyforest", "compile"]
    jobs = [subprocess.Popen(command, env=usual | it) for it in levels[:n_levels] or [{}]]
    if sum(job.wait() != 0 for job in jobs):
        raise ValueError("The kernels could not be compiled.")
