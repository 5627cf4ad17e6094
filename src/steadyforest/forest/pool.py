"""Running tasks on threads, and showing how far they are."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from numbers import Integral
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def count_threads(n_jobs: int | None) -> int:
    """Read `n_jobs` as scikit-learn does: None is 1 unless joblib is set otherwise, -1 is all."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    from joblib import effective_n_jobs

    return int(effective_n_jobs(n_jobs))


def in_order(
    function: Callable[[Item], Result], items: Sequence[Item], n_threads: int, *, slow: bool = False
) -> Iterator[Result]:
    """Yield the function's results in the order of `items`.

    Ctrl-C reaches only the main thread, and not inside a kernel, so `slow` tasks never run on it.
    The pool lasts for one call, which keeps forking safe.
    """
    if min(n_threads, len(items)) <= 1 and not slow:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(n_threads)
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def run_all(function: Callable[[Item], object], items: Sequence[Item], n_threads: int) -> None:
    for _ in in_order(function, items, n_threads):
        pass


def slices(size: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


@contextmanager
def progress_bar(label: str, total: int, shown: bool) -> Iterator[Callable[[int], None]]:
    """Yield a function that moves a bar on standard error ahead."""
    if not shown:
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, transient=console.is_terminal, redirect_stdout=False
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda steps: bar.advance(task, steps)
