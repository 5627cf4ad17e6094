"""Running tasks on Dask, and predicting a frame partition by partition."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.parallel import progress_bar
from steadyforest.model.fitted import FittedForest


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


def is_partitioned(X: Any) -> bool:
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(X, frames.DataFrame)


def predict_partitions(fitted: FittedForest, X: Any, probabilities: bool) -> Any:
    """Return a lazy series of predictions, or a frame of probabilities, with the index of X."""
    import dask
    from dask.dataframe.utils import make_meta

    target, no_rows = fitted.target, make_meta(X).index
    if target.n_outputs > 1:
        raise ValueError("A Dask DataFrame can be predicted only by a model of one output.")
    nothing = np.empty((0, target.n_slots))
    if probabilities:
        meta = pd.DataFrame(nothing, no_rows, target.output_names())
    else:
        meta = pd.Series(target.decide(nothing), no_rows, name="prediction")
        # Dask writes Parquet with the types of `meta`, and an empty column of objects has none.
        if target.decide(nothing).dtype.kind in "OU" and isinstance(target.output_names()[0], str):
            meta = meta.astype("string")
    shared = dask.delayed(replace(fitted, training=None, sample=None), traverse=False)
    return X.map_partitions(partial(_predict, meta), shared, meta=meta)


def _predict(empty: Any, part: pd.DataFrame, fitted: FittedForest) -> Any:
    if not len(part):
        return empty
    matrix = fitted.validate_and_check_drift(part)
    if empty.ndim == 1:
        return pd.Series(fitted.predictions(matrix), part.index, empty.dtype, empty.name)
    return pd.DataFrame(fitted.outputs(matrix), part.index, empty.columns)
