"""Recognising a Dask DataFrame, and predicting one partition by partition."""

import sys
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from steadyforest.forest.fitted import FittedForest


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
        if target.classes and isinstance(target.output_names()[0], str):
            meta = meta.astype("string")
    shared = dask.delayed(replace(fitted, training=None, sample=None), traverse=False)
    return X.map_partitions(partial(_predict, meta), shared, meta=meta)


def _predict(empty: Any, part: pd.DataFrame, fitted: FittedForest) -> Any:
    if not len(part):
        return empty
    matrix = fitted.watched(part)
    if empty.ndim == 1:
        return pd.Series(fitted.predictions(matrix), part.index, empty.dtype, empty.name)
    return pd.DataFrame(fitted.outputs(matrix), part.index, empty.columns)
