"""Measure one library on one table, in a process that does nothing else."""

import ctypes
import gc
import multiprocessing
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from statistics import mean, median
from time import perf_counter, process_time
from typing import Any

import numpy as np
import pyarrow as pa
from libraries import LIBRARIES, OURS, Library, Parameters
from workloads import Split

Figures = dict[str, Any]

# Seconds to spend on repeating each measurement.
FIT_BUDGET, PREDICT_BUDGET, ROW_BUDGET = 1.0, 0.4, 0.05
LONG_FIT = 10.0  # A longer one is made once, and so has no churn.
WARM_UP_ROWS = 300


def seconds(action: Callable[[], object]) -> float:
    start = perf_counter()
    action()
    return perf_counter() - start


def median_seconds(action: Callable[[], object], budget: float, least: int = 3) -> float:
    """Repeat within a budget. With three runs or more, a slow first one does not count."""
    times = [seconds(action) for _ in range(least)]
    while sum(times) < budget:
        times.append(seconds(action))
    return median(times)


def resident_peak() -> int:
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def seconds_and_peak(action: Callable[[], object]) -> tuple[float, int | None]:
    """Run once; return the time and, on Linux, how many bytes resident memory rose at most."""
    if sys.platform != "linux":
        return seconds(action), None
    gc.collect()
    # Freed heap stays resident, and `action` could fill it again without showing any growth.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak to the present size.
    before = resident_peak()
    return seconds(action), resident_peak() - before


def quality(split: Split, predictions: list[np.ndarray]) -> Figures:
    """Return the mean error over seeds, and how far the first two differ."""
    truth, (first, *others) = split.y_test, predictions
    if split.regression:
        errors = [np.square(one - truth).mean() / truth.var() for one in predictions]
        noises = [np.sqrt(np.square(one - first).mean() / 2) / truth.std() for one in others]
    else:
        errors = [(one != truth).mean() for one in predictions]
        noises = [(one != first).mean() for one in others]
    return {"error": float(mean(errors)), "churn": float(noises[0]) if noises else None}


def measure_fits(library: Library, split: Split) -> Figures:
    """Fit with seed 0, and with further seeds if that is quick."""
    X, X_test = library.convert(split.X), library.convert(split.X_test)
    wall, processor = perf_counter(), process_time()
    first, peak = seconds_and_peak(partial(library.fit, X, split.y, 0))
    # Well under the number of threads means serial work, or a machine that was not idle.
    busy_cores = (process_time() - processor) / (perf_counter() - wall)
    times, predictions, grown = [first], [library.predict(X_test)], [library.describe(X_test)]
    while sum(times) < (LONG_FIT if len(times) == 1 else FIT_BUDGET):
        library.model = None
        times.append(seconds(partial(library.fit, X, split.y, len(times))))
        grown.append(library.describe(X_test))
        if len(predictions) == 1:
            predictions.append(library.predict(X_test))
    return quality(split, predictions) | {
        "fit_seconds": median(times),
        "peak_bytes": peak,
        "busy_cores": busy_cores,
        "trees": median(one["trees"] for one in grown),
        "converged": all(one["converged"] for one in grown) if "converged" in grown[0] else None,
    }


def measure_use(library: Library, split: Split) -> Figures:
    batch, row = library.convert(split.X_test), library.convert(split.X_test[:1])
    model = library.serialised()
    figures = {
        "predict_seconds": median_seconds(partial(library.predict, batch), PREDICT_BUDGET),
        "model_bytes": len(model),
        "compressed_bytes": len(pa.compress(model, "zstd")),
    }
    # Starting threads is most of some libraries' time for one row, so each gets its better way.
    threaded = median_seconds(partial(library.predict, row), ROW_BUDGET)
    library.use_one_thread()
    alone = median_seconds(partial(library.predict, row), ROW_BUDGET)
    return figures | {"row_seconds": min(threaded, alone)}


def record_compiling(name: str) -> Any:
    if name not in OURS:
        return nullcontext()
    from numba.core.event import install_recorder

    return install_recorder("numba:compile")


def measure(name: str, parameters: Parameters, threads: int, split: Split, use: bool) -> Figures:
    warnings.simplefilter("ignore")
    kind, few = LIBRARIES[name], split.first(WARM_UP_ROWS)
    # Load the library's code for this kind of table, so that no figure counts that.
    tiny = kind(parameters | kind.warm_up, threads, split.regression)
    tiny.fit(tiny.convert(few.X), few.y, 0)
    tiny.predict(tiny.convert(few.X))
    library = kind(parameters, threads, split.regression)
    with record_compiling(name) as compiling:
        figures = measure_fits(library, split) | (measure_use(library, split) if use else {})
    if use and name in OURS and parameters == kind.defaults:
        figures["stated"] = library.stated_churn()
    return figures | {"compiled": bool(compiling and compiling.buffer)}


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a fresh process."""
    context = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
    context.set_forkserver_preload(["pandas", "sklearn.datasets", "sklearn.ensemble"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def measure_apart(*arguments: Any) -> Figures:
    """Return `measure` from a fresh process, or under "failure" why there are no figures."""
    # A full table may need kernels that the warm-up did not. The second run finds them cached.
    for _ in range(2):
        try:
            figures = apart(measure, *arguments)
        except Exception as error:  # One library's failure must not lose the others' figures.
            return {"failure": f"{type(error).__name__}: {error}".splitlines()[0]}
        if not figures.pop("compiled"):
            return figures
    return {"failure": "compiled while being timed, twice"}
