"""Running tasks on threads or on a Dask cluster, and showing how far they are."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_SENDINGS = 4
_SECONDS_IN_A_LOG = 30  # between two lines of progress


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


class _BlasLimit:
    """Holds BLAS to one thread: on more it rounds otherwise, and its idle threads spin."""

    def __init__(self) -> None:
        self._lock, self._n_inside = threading.Lock(), 0
        self._controller: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        from threadpoolctl import ThreadpoolController

        with self._lock:
            self._controller = self._controller or ThreadpoolController()
            limit = partial(self._controller.limit, limits=1, user_api="blas")
            if not self._n_inside:
                self._first = limit()
            self._n_inside += 1
        try:
            # Some builds have a limit for each thread. Others have one, which threadpoolctl lets
            # no other thread change until the `with` of the thread that set it has ended.
            with limit():
                yield
        finally:
            with self._lock:
                self._n_inside -= 1
                if not self._n_inside:
                    with self._first:  # The last one out lifts it.
                        pass


one_blas_thread = _BlasLimit()


def slices(size: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


@contextmanager
def progress_bar(label: str, total: int, shown: bool | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that moves a bar on standard error ahead. None shows it on a terminal."""
    if not (sys.stderr is not None and sys.stderr.isatty() if shown is None else shown):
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
        last_logged = time.monotonic()

        def advance(steps: int) -> None:
            nonlocal last_logged
            bar.advance(task, steps)
            # A log cannot be redrawn, and would get only the finished bar.
            if not console.is_terminal and time.monotonic() - last_logged > _SECONDS_IN_A_LOG:
                console.print(bar.get_renderable())
                last_logged = time.monotonic()

        yield advance


def dask_client() -> Any:
    """Return the client of `joblib.parallel_config(backend="dask")`. A task gets None."""
    if "distributed" not in sys.modules:
        return None
    from distributed import get_worker
    from joblib.parallel import get_active_backend

    try:
        get_worker()
    except ValueError:
        return getattr(get_active_backend()[0], "client", None)
    return None


def on_this_machine() -> Any:
    """Return a context in which `dask_client` is None."""
    from joblib import parallel_config

    return parallel_config(backend="threading")


@dataclass
class Shared:
    """Data that are sent once to each worker, and again only if all who had them are lost."""

    client: Any
    data: Any
    _sent: Any = field(default=None, init=False)

    @property
    def n_threads(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def map(self, function: Callable[[Any, Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        """Yield `function(data, item)` in order. Dask itself repeats the tasks of a lost worker."""
        n_done = 0
        for sendings_left in reversed(range(_MOST_SENDINGS)):
            waiting: list[Any] = []
            try:
                sent = self._send()
                for item in items[n_done:]:
                    waiting.append(self.client.submit(function, sent, item, pure=False))
                waiting.reverse()
                while waiting:
                    yield waiting.pop().result()
                    n_done += 1
                return
            except (CancelledError, ConnectionError, OSError):
                self._sent = None
                if not sendings_left:
                    raise
            finally:
                self.client.cancel(waiting)

    def _send(self) -> Any:
        if self._sent is None:
            # In a list, or Dask would take a tuple or a dict for many pieces of data.
            [self._sent] = self.client.scatter([self.data], broadcast=True, hash=False)
        return self._sent
