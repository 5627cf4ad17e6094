"""A model that only predicts, for a service. It imports nothing but NumPy."""

import os
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyforest.data.records import as_records, record_reader
from steadyforest.data.schema import Schema, column_names
from steadyforest.data.task import Task
from steadyforest.io.model_file.decoding import Reader, decode, is_count, opened, require
from steadyforest.io.model_file.predictor_codecs import (
    PREDICTOR_CODECS,
    check_intervals,
    check_predictor,
)
from steadyforest.kernels.arrays import Floats
from steadyforest.model.intervals import Intervals, checked_coverage
from steadyforest.model.numpy_walk import NumpyForest
from steadyforest.tasks.calibration import Calibration, calibration_type

_OTHER_MODELS = ("quantile-regressor", "survival-forest", "unsupervised-forest", "imputer")


@dataclass(frozen=True, eq=False)
class _Forest:
    """What is kept of a `Model`."""

    schema: Schema
    target: Task
    trees: NumpyForest
    calibration: Calibration | None
    member_size: int
    breaks: tuple[int, ...]  # as for a `VoteAccumulator`
    n_tops: int

    def outputs(self, matrix: Floats) -> Floats:
        means = self.trees.mean_leaves(matrix)
        return self.calibration.apply(self.target, means) if self.calibration else means


class LightPredictor:
    """A saved model's answers, which equal those of the full model. Threads can share one.

    Each method takes `rows`: a dict for one row, a list of dicts, a dict of lists, a pandas or
    polars frame, or a two-dimensional array. A date may be text in ISO 8601, a gap is None, and an
    unseen level counts as a gap, with a warning. Other keys are ignored. A column that is lacking,
    or a cell of the wrong kind, raises `ValueError`.

    Attributes
    ----------
    classes_ : ndarray
        For classes: their labels, in the order of `predict_proba`.
    feature_names_in_ : list of str
    threshold, pos_label
        The decision between two classes. None where it does not apply.
    """

    def __init__(self, forest: _Forest, intervals: Intervals | None) -> None:
        self._forest, self._intervals = forest, intervals
        self._reader, target = record_reader(forest.schema), forest.target
        self.feature_names_in_ = column_names(forest.schema)
        self.threshold, self.pos_label = target.threshold, target.pos_label
        if target.classes:
            self.classes_ = target.classes[0] if target.n_outputs == 1 else list(target.classes)

    def predict(self, rows: Any) -> NDArray[Any]:
        """Return each row's class, which follows the threshold, or its value."""
        return self._forest.target.decide(self._forest.outputs(self._matrix(rows)))

    def predict_proba(self, rows: Any) -> Any:
        """Return each row's probabilities, in the order of `classes_`."""
        if not self._forest.target.has_classes:
            raise ValueError("This model predicts numbers, and has no probabilities. Use predict.")
        return self._forest.target.by_output(self._forest.outputs(self._matrix(rows)))

    def predict_interval(self, rows: Any, coverage: float = 0.9, *, exposure: Any = None) -> Floats:
        """Return rows by two, as the full model's method of this name does."""
        if self._intervals is None:
            raise ValueError("This model has no prediction intervals.")
        matrix = self._matrix(rows)
        if exposure is not None:
            exposure = np.broadcast_to(np.asarray(exposure, np.float64), len(matrix))
            if (
                self._forest.target.exposure is None
                or not (np.isfinite(exposure) & (exposure >= 0)).all()
            ):
                raise ValueError(
                    "exposure must be 0 or more, for a model that was fitted with one."
                )
        outputs = self._forest.outputs(matrix)
        return self._intervals.around(matrix, outputs, checked_coverage(coverage), exposure)

    def seed_noise(self, rows: Any) -> dict[str, NDArray[Any]]:
        """Return each row's `prediction`, `seed_se` and `flip_probability`."""
        from steadyforest.model.accumulator import VoteAccumulator
        from steadyforest.model.noise import row_noise

        forest, matrix = self._forest, self._matrix(rows)
        votes = forest.trees.means_by(matrix, forest.member_size)
        if len(votes) < 2:
            raise ValueError("Seed noise is measured from two trees or more for a row. Grow more.")
        summed = VoteAccumulator(
            forest.target,
            len(matrix),
            calibration=forest.calibration,
            breaks=forest.breaks,
            n_tops=forest.n_tops,
        ).add_dense(votes)
        noise = row_noise(summed)
        return {
            "prediction": forest.target.predictions_at(summed.means, noise.choices),
            "seed_se": noise.seed_se.ravel(),
            "flip_probability": noise.flips.ravel(),
        }

    def _matrix(self, rows: Any) -> Floats:
        schema = self._forest.schema
        records = as_records(rows.to_dicts() if hasattr(rows, "to_dicts") else rows)
        if records is None and hasattr(rows, "iloc"):  # So pandas is there, and is quicker.
            from steadyforest.data.matrix import (
                refuse_infinity,
                validate_input,
                warn_of_unseen_levels,
            )

            matrix = refuse_infinity(np.asarray(validate_input(rows, schema), np.float64), schema)
            warn_of_unseen_levels(schema, matrix, rows)
            return matrix
        if records is None:
            cells = np.asarray(rows.toarray() if hasattr(rows, "toarray") else rows, object)
            if cells.ndim != 2 or cells.shape[1] != schema.n_columns:
                raise ValueError(
                    f"Give a dict, a list of dicts, a frame, or rows of {schema.n_columns} cells "
                    f"each, not something of shape {cells.shape}."
                )
            records = [dict(zip(self.feature_names_in_, it, strict=True)) for it in cells]
        matrix = self._reader.matrix(records)
        self._reader.notice_unseen(records, matrix)
        return matrix


def load_predictor(path: str | os.PathLike[str]) -> LightPredictor:
    """Load what a model needs to predict, with NumPy alone.

    It starts far sooner than `load`, and takes less memory. For large batches `load` is faster, and
    it also warns of drift.

    Parameters
    ----------
    path : str or Path
        A saved tree or forest for classes or numbers.

    Returns
    -------
    LightPredictor
        With `predict`, `predict_proba`, `predict_interval` and `seed_noise`.

    Raises
    ------
    ValueError
        If the file is damaged, or holds another kind of model.

    Examples
    --------
    >>> import steadyforest as sf
    >>> import pandas as pd
    >>> X = pd.DataFrame({"debt": [1, 9] * 20, "home": ["own", "own", "rent", "rent"] * 10})
    >>> sf.save(sf.SteadyForestClassifier(20).fit(X, X["debt"] > 5), "loans.sf")
    >>> sf.load_predictor("loans.sf").predict({"debt": 8, "home": None}).tolist()
    [True]
    """
    with opened(path) as description:
        [(tag, content)] = description.items()
        if tag not in _OTHER_MODELS:
            return _predictor(content["parameters"], content["state"])
    raise ValueError(f"{path} holds a {tag.replace('-', ' ')}, which needs sf.load.")


def _predictor(parameters: dict[str, Any], state: dict[str, Any]) -> LightPredictor:
    forest, intervals = (decode(state.get(key), _READERS) for key in ("_model", "_intervals"))
    require(type(forest) is _Forest, "it holds no fitted model")
    if intervals is not None:
        check_intervals(intervals, forest.schema.width)
    threshold, label = (decode(parameters.get(key), _READERS) for key in ("threshold", "pos_label"))
    labels = decode(state.get("_original_labels"), _READERS) or []
    target = forest.target.deciding(threshold, labels.index(label) if label in labels else label)
    return LightPredictor(replace(forest, target=target), intervals)


def _read_forest(content: dict[str, Any], decode_each: Any) -> _Forest:
    """Read a model's record, and leave packed all that only the analyses need."""
    trees = {"trees": content["forest"]["trees"] | {"weights": None, "gains": None}}
    wanted = {key: content.get(key) for key in ("schema", "target", "calibration", "n_tops")}
    schema, target, calibration, n_tops, forest = decode_each(wanted | {"forest": trees}).values()
    plan = content.get("boosting") and content["boosting"]["boosting"]
    size = 1 + plan["n_rounds"] + plan["n_plain"] if plan else 1
    if calibration is not None:
        calibration = calibration_type(target, bool(plan))(**vars(calibration))
    check_predictor(schema, target, forest, calibration)
    cohorts = ((content.get("bags") or {}).get("bags", {}).get("cohorts") or {}).get("tuple", [])
    breaks = tuple(accumulate(it["cohort"]["in_bag"]["array"]["shape"][0] for it in cohorts))
    n_trees = len(forest.impurities)
    require(
        is_count(size, 1, n_trees)
        and not n_trees % size
        and is_count(n_tops or 0, 0, 128)
        and max(breaks, default=0) <= n_trees // size,
        "the members do not match the trees",
    )
    walked = NumpyForest(forest, schema.width, target.n_slots)
    return _Forest(schema, target, walked, calibration, size, breaks, n_tops or 0)


_READERS: dict[str, Reader] = {it.tag: it.decoded for it in PREDICTOR_CODECS} | {
    "model": _read_forest
}
