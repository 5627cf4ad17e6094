"""Saving and loading models, without pickle."""

import json
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from steadyforest.io.model_file.container import (
    write_blocks,
)
from steadyforest.io.model_file.decoding import opened, require
from steadyforest.io.model_file.estimators import Parts, take_apart
from steadyforest.io.model_file.values import decode_estimator, encode
from steadyforest.model.fitted import FittedForest, HoldsFit

if TYPE_CHECKING:
    from steadyforest.estimators.base import Estimator

    class LoadedEstimator(Estimator):
        """Only the file knows its class, so a type checker must allow any method."""

        def __getattr__(self, name: str) -> Any: ...


def save(model: Any, path: str | os.PathLike[str], *, share: bool = False) -> None:
    """Write a fitted model to a file that every later release can load.

    The file is compressed, holds no code, and replaces an older one only once it is whole.

    Parameters
    ----------
    model : fitted steadyforest estimator
        One of a class that is derived from ours is saved as ours.
    path : str or Path
        The file to write.
    share : bool, default=False
        Leave out what tells of single training rows: their hashes, their out-of-bag predictions
        and the notices of the fit. The model then recognises its training table only as a whole.

    Raises
    ------
    ValueError
        If the model is not fitted, not one of ours, or holds more than plain data.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = sf.RandomForestClassifier(random_state=0).fit(X, y)
    >>> sf.save(model, "iris.sf")
    >>> sf.load("iris.sf").n_estimators_
    100
    """
    if not isinstance(model, Parts):
        if not isinstance(model, HoldsFit):
            raise ValueError(
                f"save(model, path) takes one of steadyforest's own estimators, not a "
                f"{type(model).__module__}.{type(model).__name__}. Of a pipeline or a search, "
                "save the forest within."
            )
        model = take_apart(model)
    if share and isinstance(model.fit, FittedForest):
        model = model._replace(fit=model.fit.for_sharing())
    arrays: list[np.ndarray] = []
    text = json.dumps(encode(model, arrays), separators=(",", ":"))
    write_blocks(path, [np.frombuffer(text.encode(), np.uint8), *arrays])


def load(path: str | os.PathLike[str]) -> "LoadedEstimator":
    """Return the fitted estimator in a file that `save` or `steadyforest fit` wrote.

    Nothing in the file is run, and every index in it is checked.

    Parameters
    ----------
    path : str or Path
        The file to read.

    Returns
    -------
    estimator
        Of the class that was saved. It does not hold its training rows.

    Raises
    ------
    ValueError
        If the file is damaged, is no model file, is from a later release or exceeds memory.
    OSError
        If it cannot be opened.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> sf.save(sf.DecisionTreeClassifier(max_depth=2).fit(X, y), "iris.sf")
    >>> model = sf.load("iris.sf")
    >>> model
    DecisionTreeClassifier(max_depth=2)
    >>> model.predict(X[::50])
    array([0, 1, 2])
    """
    with opened(path) as description:
        model = decode_estimator(description)
        require(
            isinstance(model, HoldsFit) and model.__sklearn_is_fitted__(),
            "it holds no fitted model",
        )
    return model
