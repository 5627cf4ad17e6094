"""A fitted model as ONNX: the user's columns in, labels and probabilities out."""

import json
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from steadyforest import __version__
from steadyforest.data.features.text import OTHER_TEXT
from steadyforest.data.schema import Level, Schema
from steadyforest.data.task import Task
from steadyforest.io.export.onnx_features import derived_columns, refuse_text
from steadyforest.io.export.onnx_trees import FIRST_CODE, Graph, mean_of_leaves
from steadyforest.kernels.arrays import Ints
from steadyforest.model.fitted import exportable
from steadyforest.tasks.calibration import (
    TRACE,
    Calibration,
    ExponentialCalibration,
    LinearCalibration,
    LogitCalibration,
    PowerCalibration,
)

if TYPE_CHECKING:
    import onnx

_MEANINGS = {
    "number": "A number; NaN if missing.",
    "date": "Seconds since 1970-01-01 UTC; NaN if missing.",
    "duration": "A duration in seconds (a time of day counts from midnight); NaN if missing.",
    "text": "Text, without padding; empty if missing.",
    "category": "A category. Any value that is not among its levels counts as missing.",
}
_UNITS = {"date": "seconds since 1970-01-01 UTC", "duration": "seconds"}


def to_onnx(model: Any) -> "onnx.ModelProto":
    """Convert a fitted tree or forest to ONNX, in float64, so that no split changes.

    A model whose columns are all numbers takes one matrix, `X`. Any other takes one vector for each
    column, under the column's name: text as text, and dates as seconds since 1970. Durations are
    in seconds. A classifier gives `label` and `probabilities`, a regressor `prediction`. The
    metadata describe the columns, the classes and the threshold that `label` follows, in JSON.
    Derived columns are computed inside it, but a model that reads the words of text is refused.

    Parameters
    ----------
    model : fitted forest or tree
        One for classes or numbers.

    Returns
    -------
    onnx.ModelProto
        Save it with `onnx.save`, or give `.SerializeToString()` to onnxruntime.

    Examples
    --------
    >>> import onnxruntime
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = sf.RandomForestClassifier(random_state=0).fit(X, y)
    >>> session = onnxruntime.InferenceSession(sf.to_onnx(model).SerializeToString())
    >>> session.run(["label"], {"X": X.to_numpy()[[0, 50, 100]]})[0].tolist()
    [0, 1, 2]
    """
    fitted = exportable(model, "to_onnx").model
    schema, target = fitted.schema, fitted.target
    refuse_text(schema)
    columns = [_describe(schema, column) for column in range(schema.n_columns)]
    if schema.levels or schema.dates:
        graph = Graph(reserved=(column["name"] for column in columns))
        matrix, places = _join_columns(graph, schema, columns)
    else:
        graph, places = Graph(reserved=["X"]), np.arange(schema.n_columns)
        meaning = "Numbers, in the order of 'columns' in the metadata; NaN if missing."
        if durations := [repr(it["name"]) for it in columns if it["kind"] == "duration"]:
            meaning += f" These are durations, in seconds: {', '.join(durations)}."
        matrix = graph.input("X", np.float64, ["rows", schema.n_columns], meaning)
    means = mean_of_leaves(graph, matrix, fitted.forest, target.n_slots, places)
    if fitted.calibration:
        means = _calibrated(graph, means, fitted.calibration, target)
    metadata: dict[str, Any] = {"columns": columns, "target": target.name}
    if target.classes is None:
        _add_prediction(graph, means, target)
    else:
        classes = [_as_tensor(labels) for labels in target.classes]
        _add_classes(graph, means, classes, target)
        listed = [labels.tolist() for labels in classes]
        metadata["classes"] = listed[0] if target.n_outputs == 1 else listed
        if target.is_binary:
            metadata |= {"pos_label": listed[0][target.positive], "threshold": target.threshold}
    return graph.as_model(
        type(model).__name__,
        {key: json.dumps(value) for key, value in metadata.items()},
        producer_name="steadyforest",
        producer_version=__version__,
        doc_string=f"{type(model).__name__} of {fitted.n_trees} trees, seed {fitted.seed}.",
    )


def _describe(schema: Schema, column: int) -> dict[str, Any]:
    kind = "duration" if column in schema.durations else schema.kind(column)
    description: dict[str, Any] = {"name": schema.name(column), "kind": kind}
    if column in schema.left_out:
        description["kind"] = "identifier"
    if kind in _UNITS:
        description["unit"] = _UNITS[kind]
    if column in schema.levels:
        description["levels"] = _keys(schema.levels[column], schema.name(column))
    if column in schema.ordered:
        description["ordered"] = True
    return description


def _keys(levels: tuple[Level, ...], name: str) -> list[Any]:
    """Return the levels as numbers if float64 holds them all, and otherwise as text."""
    if all(not isinstance(level, str) and abs(level) <= 2**53 for level in levels):
        return [float(level) for level in levels]
    texts = [str(level) for level in levels]
    if len(set(texts)) < len(texts):
        raise ValueError(
            f"Column {name!r} has a number and a text that are spelled alike, and an ONNX input "
            "has one type. Convert the column with .astype(str) and fit again."
        )
    return texts


def _join_columns(graph: Graph, schema: Schema, columns: list[dict[str, Any]]) -> tuple[str, Ints]:
    """Add an input for each column that had values. Return their matrix, and where each is."""
    used = [column for column in range(schema.n_columns) if column not in schema.empty]
    vectors = {column: _coded(graph, columns[column]) for column in used}
    derived = [it for feature in schema.derived for it in derived_columns(graph, feature, vectors)]
    vectors |= enumerate(derived, schema.n_columns)
    second_axis = graph.constant([1])
    parts = [graph.add("Unsqueeze", vector, second_axis) for vector in vectors.values()]
    places = np.zeros(schema.width, np.int64)
    places[list(vectors)] = np.arange(len(vectors))
    return graph.add("Concat", *parts, axis=1), places


def _coded(graph: Graph, column: dict[str, Any]) -> str:
    levels = column.get("levels")
    text = levels is not None and isinstance(levels[0], str)
    name = column["input"] = column["name"] or graph.fresh("unnamed")
    graph.input(name, object if text else np.float64, ["rows"], _MEANINGS[column["kind"]])
    if levels is None:
        return str(name)
    first = 0 if column.get("ordered") else FIRST_CODE  # Its cuts are at positions from 0.
    codes = {level: float(code) for code, level in enumerate(levels, first)}
    is_text = column["kind"] == "text"
    codes |= {"": np.nan} if is_text else {}
    return graph.add(
        "LabelEncoder",
        name,
        keys_tensor=np.array(list(codes), object if text else np.float64),
        values_tensor=np.array(list(codes.values())),
        default_tensor=np.array([codes.get(OTHER_TEXT, np.nan) if is_text else np.nan]),
    )


def _calibrated(graph: Graph, means: str, calibration: Calibration, target: Task) -> str:
    if isinstance(calibration, LinearCalibration):
        line = graph.add("Add", graph.add("Mul", means, calibration.slopes), calibration.offsets)
        if calibration.bounds is None:
            return line
        return graph.add(
            "Min", graph.add("Max", line, calibration.bounds[0]), calibration.bounds[1]
        )
    if isinstance(calibration, PowerCalibration):
        assert calibration.bounds is not None
        if not isinstance(calibration, ExponentialCalibration):
            means = graph.add("Log", graph.add("Max", means, calibration.bounds[0]))
        in_logs = LinearCalibration(
            calibration.slopes, calibration.offsets, np.log(calibration.bounds)
        )
        return graph.add("Exp", _calibrated(graph, means, in_logs, target))
    sizes = np.diff(target.slot_bounds)
    logs = means
    if not isinstance(calibration, LogitCalibration):
        logs = graph.add("Log", graph.add("Add", means, TRACE / sizes.repeat(sizes)))
    logits = graph.add(
        "Add", graph.add("Mul", logs, calibration.slopes.repeat(sizes)), calibration.offsets
    )
    parts = [
        graph.add("Softmax", graph.add("Slice", logits, [start], [stop], [1]), axis=1)
        for start, stop in pairwise(target.slot_bounds)
    ]
    return graph.add("Concat", *parts, axis=1)


def _add_prediction(graph: Graph, means: str, target: Task) -> None:
    if target.n_outputs == 1:
        graph.output(graph.add("Squeeze", means, [1]), "prediction", np.float64, ["rows"])
    else:
        graph.output(means, "prediction", np.float64, ["rows", target.n_outputs])


def _add_classes(graph: Graph, means: str, classes: list[NDArray[Any]], target: Task) -> None:
    bounds = target.slot_bounds
    for output, labels in enumerate(classes):
        suffix = f"_{output}" if len(classes) > 1 else ""
        shares = graph.add("Slice", means, [bounds[output]], [bounds[output + 1]], [1])
        slots, rule = _decision(graph, shares, target)
        label = graph.add("Gather", labels, slots)
        graph.output(label, f"label{suffix}", labels.dtype, ["rows"], rule)
        meaning = "In the order of 'classes' in the metadata."
        graph.output(shares, f"probabilities{suffix}", np.float64, ["rows", len(labels)], meaning)


def _decision(graph: Graph, shares: str, target: Task) -> tuple[str, str]:
    """Add each row's place among the classes, and return it with the rule in words."""
    if target.threshold is None:
        return graph.add("ArgMax", shares, axis=1, keepdims=0), "The likeliest class."
    positive = target.positive
    share = graph.add("Gather", shares, positive, axis=1)
    reached = graph.add("GreaterOrEqual", share, target.threshold)
    rule = "'pos_label' in the metadata if its probability is at least 'threshold'."
    return graph.add("Where", reached, positive, 1 - positive), rule


def _as_tensor(labels: NDArray[Any]) -> NDArray[Any]:
    """Keep numbers and booleans, and turn all other labels into text."""
    return labels if labels.dtype.kind in "biuf" else labels.astype(str).astype(object)
