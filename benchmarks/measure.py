"""Measure one library on one workload, in a process that does nothing else."""

import ctypes
import gc
import json
import subprocess
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

from libraries import LIBRARIES, OURS, Library, Settings
from sklearn.metrics import accuracy_score, r2_score
from workloads import WORKLOADS, Split

Figures = dict[str, Any]

# Seconds to spend on repeating each measurement. One that takes longer is made once.
FIT_BUDGET, PREDICT_BUDGET, ROW_BUDGET = 2.0, 0.6, 0.1
WARM_UP_ROWS = 300


@dataclass(frozen=True)
class Job:
    workload: str
    library: str
    trees: int
    threads: int
    data: str | None = None
    rows: int | None = None  # Fit only the first so many.
    fit_only: bool = False


def seconds(action: Callable[[], object]) -> float:
    start = perf_counter()
    action()
    return perf_counter() - start


def best_seconds(action: Callable[[], object], budget: float, first: float | None = None) -> float:
    """Return the best time of as many runs as fit in `budget`, counting one made already."""
    best = spent = seconds(action) if first is None else first
    while spent + best < budget:
        latest = seconds(action)
        best, spent = min(best, latest), spent + latest
    return best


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


def warm_up(library: Library, split: Split) -> None:
    """Load the library's code for this kind of table, so that neither figure counts it."""
    tiny = type(library)(replace(library.settings, trees=2))
    X = tiny.convert(split.X[:WARM_UP_ROWS])
    tiny.fit(X, split.y[:WARM_UP_ROWS])
    tiny.predict(X)
    tiny.predict(tiny.convert(split.X[:1]))


def measure_fit(library: Library, split: Split) -> Figures:
    fit = partial(library.fit, library.convert(split.X), split.y)
    wall, processor = perf_counter(), process_time()
    first, peak = seconds_and_peak(fit)
    best = best_seconds(fit, FIT_BUDGET, first)
    # Well under the number of threads means serial work, or a machine that was not idle.
    busy_cores = (process_time() - processor) / (perf_counter() - wall)
    return {"fit_seconds": best, "peak_bytes": peak, "busy_cores": busy_cores}


def measure_use(library: Library, split: Split) -> Figures:
    X_test = library.convert(split.X_test)
    metric = r2_score if library.settings.regression else accuracy_score
    figures = {
        "score": float(metric(split.y_test, library.predict(X_test))),
        "predict_seconds": best_seconds(partial(library.predict, X_test), PREDICT_BUDGET),
        "model_bytes": library.model_bytes(),
    }
    # Starting threads is most of some libraries' time for one row, so each gets its better way.
    predict_row = partial(library.predict, library.convert(split.X_test[:1]))
    threaded = best_seconds(predict_row, ROW_BUDGET)
    library.use_one_thread()
    return figures | {"row_seconds": min(threaded, best_seconds(predict_row, ROW_BUDGET))}


def record_compiling(job: Job) -> Any:
    if job.library not in OURS:
        return nullcontext()
    from numba.core.event import install_recorder

    return install_recorder("numba:compile")


def measure(job: Job) -> Figures:
    workload = WORKLOADS[job.workload]
    split = workload.load(Path(job.data) if job.data else None)
    split = split._replace(X=split.X[: job.rows], y=split.y[: job.rows])
    rows, columns = split.X.shape
    settings = Settings(
        trees=job.trees,
        threads=job.threads,
        candidates=workload.candidates(columns),
        leaf_size=workload.leaf_size,
        regression=workload.regression,
        bagging=workload.bagging,
    )
    library = LIBRARIES[job.library](settings)
    warm_up(library, split)
    with record_compiling(job) as compiling:
        figures = measure_fit(library, split)
        library.check(library.convert(split.X_test))
        if not job.fit_only:
            figures |= measure_use(library, split)
    return figures | {
        "rows": rows,
        "columns": columns,
        "held_out": len(split.y_test),
        "compiled": bool(compiling and compiling.buffer),
    }


def measure_apart(job: Job, timeout: float) -> Figures:
    """Return the job's figures from a fresh process, or under "failure" why there are none."""
    command = [sys.executable, __file__, json.dumps(asdict(job))]
    # A full table may need kernels that the warm-up did not; the second run finds them cached.
    for _ in range(2):
        try:
            done = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=timeout)
        except subprocess.TimeoutExpired:
            return {"failure": f"stopped after {timeout:g} s"}
        if done.returncode:
            return {"failure": f"failed with status {done.returncode}"}
        figures = json.loads(done.stdout.splitlines()[-1])
        if not figures.pop("compiled"):
            return figures
    return {"failure": "compiled while being timed, twice"}


if __name__ == "__main__":
    print(json.dumps(measure(Job(**json.loads(sys.argv[1])))))
