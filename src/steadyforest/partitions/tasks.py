"""Running delayed calls on whichever Dask scheduler is set."""

from collections.abc import Iterator, Sequence
from typing import Any

from steadyforest._parallel import progress_bar


def client() -> Any:
    """Return the client of the cluster that Dask is set to, or None."""
    import dask

    return getattr(dask.base.get_scheduler(), "__self__", None)


def results_of(calls: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    """Yield each call's number and result, in any order. A cluster keeps none that was yielded."""
    import dask

    if (cluster := client()) is None:
        yield from enumerate(dask.compute(*calls))
        return
    from distributed import as_completed

    waiting = {future: number for number, future in enumerate(cluster.compute(list(calls)))}
    try:
        for future in as_completed(waiting):
            yield waiting.pop(future), future.result()
    finally:
        cluster.cancel(list(waiting))


def computed(calls: Sequence[Any], label: str, verbose: bool) -> list[Any]:
    """Return the results in order."""
    results: list[Any] = [None] * len(calls)
    with progress_bar(label, len(calls), verbose) as advance:
        for number, result in results_of(calls):
            results[number] = result
            advance(1)
    return results


def shared(value: Any) -> Any:
    """Return an argument for many calls, which is then sent once and is not looked into."""
    import dask

    return dask.delayed(value, traverse=False)
