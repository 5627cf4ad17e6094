"""The records that predicting needs, with their checks. `codecs.py` has the others."""

from typing import Any

import numpy as np

from steadyforest._utils.checks import MAX_COLUMNS, MAX_SLOTS
from steadyforest._utils.table_format import TableFormat
from steadyforest.data.features.base import Feature
from steadyforest.data.features.categories import PAIR_FACTOR, LevelCount, LevelPair
from steadyforest.data.features.dates import PARTS, DateGap, DateParts
from steadyforest.data.features.text import N_FOLDS, TextFeatures
from steadyforest.data.schema import COLUMN_SETS, Schema
from steadyforest.data.task import Task
from steadyforest.io.model_file.decoding import Codec, by_fields, is_count, require, require_array
from steadyforest.io.model_file.trees import read_trees, write_trees
from steadyforest.kernels.layout import BY_LEVEL, Trees
from steadyforest.model.intervals import Intervals, NestedIntervals
from steadyforest.tasks.amounts import Amounts
from steadyforest.tasks.calibration import CALIBRATIONS, Calibration, LinearCalibration
from steadyforest.tasks.classification import Classification
from steadyforest.tasks.regression import Regression


def _read_target(
    n_outputs: int, classes: Any, name: str | None, exposure: str | None = None, power: float = 0.0
) -> Task:
    if classes is not None:
        return Classification(n_outputs, classes, name)
    return (Amounts if power else Regression)(n_outputs, None, name, exposure=exposure, power=power)


def write_target(target: Task) -> dict[str, Any]:
    return {"n_outputs": target.n_outputs, "classes": target.classes, "name": target.name}


def _read_schema(
    n_columns: int,
    names: Any,
    levels: Any,
    dates: Any,
    empty: Any,
    ordered: Any = frozenset(),
    durations: Any = frozenset(),
    zoned: Any = frozenset(),
    verbatim: bool = True,
    reading: Any = None,
    left_out: Any = frozenset(),
    text: Any = frozenset(),
    derived: Any = (),
) -> Schema:
    sets = (dates, empty, ordered, durations, zoned)
    return Schema(n_columns, names, levels, *sets, verbatim, reading, left_out, text, derived)


def check_schema(schema: Schema) -> None:
    n_columns, names = schema.n_columns, schema.names
    require(is_count(n_columns, 1, MAX_COLUMNS), "the number of columns is impossible")
    require(
        names is None
        or (
            type(names) is tuple
            and all(type(name) is str for name in names)
            and len(names) == len(set(names)) == n_columns
        ),
        "the names do not match the columns",
    )
    sets = [getattr(schema, name) for name in COLUMN_SETS]
    require(
        (type(schema.levels), type(schema.verbatim)) == (dict, bool)
        and all(type(columns) is frozenset for columns in sets)
        and all(is_count(j, 0, n_columns - 1) for j in frozenset(schema.levels).union(*sets)),
        "a type is given for a column that does not exist",
    )
    require(
        isinstance(schema.table_format, TableFormat | None),
        "the way of reading is of the wrong kind",
    )
    require(schema.left_out <= schema.empty - schema.converted, "an identifier has a type")
    require(schema.ordered <= set(schema.levels), "an order is given for no category")
    for levels in schema.levels.values():
        require(
            type(levels) is tuple
            and all(type(level) in (str, int, float, bool) for level in levels)
            and len(levels) == len(set(levels)) > 0,
            "a column's categories are not distinct values",
        )
    require(schema.text <= set(schema.unordered), "a column of text has no levels")
    require(type(schema.derived) is tuple, "the derived columns are of the wrong kind")
    for feature in schema.derived:
        require(
            isinstance(feature, Feature)
            and type(feature.columns) is tuple
            and _fits(feature, schema),
            "a derived column does not match the columns",
        )


def _fits(it: Feature, schema: Schema) -> bool:
    """Tell whether a feature is whole, and is of columns of the type that it takes."""
    columns, is_pair = set(it.columns), isinstance(it, DateGap | LevelPair)
    if len(it.columns) != 1 + is_pair or not all(type(j) is int for j in columns):
        return False
    if isinstance(it, DateParts):
        changes = require_array(it.changes, np.float64, (None,), "a zone's changes")
        require_array(it.offsets, np.float64, (len(changes) + 1,), "a zone's offsets")
        return columns <= schema.dates and set(it.names) <= set(PARTS) and len(it.names) > 0
    if isinstance(it, TextFeatures):
        require_array(it.rarities, np.float32, (len(it.terms),), "the terms' rarities")
        require_array(it.weights, np.float32, (N_FOLDS, len(it.terms), len(it.labels)), "weights")
        strings = (*it.terms, *it.labels, *it.words)
        return columns <= schema.text and all(type(one) is str for one in strings)
    if isinstance(it, LevelCount):
        counts = require_array(it.counts, np.float64, (None,), "level counts")
        return columns <= set(schema.unordered) and len(counts) > 0
    if isinstance(it, LevelPair) and columns <= set(schema.unordered):
        places = np.divmod(require_array(it.keys, np.int64, (None,), "pairs"), PAIR_FACTOR)
        sizes = (len(schema.levels[j]) for j in it.columns)
        return all(0 <= own.min() <= own.max() < n for own, n in zip(places, sizes, strict=True))
    return isinstance(it, DateGap) and columns <= schema.dates


def check_target(target: Task) -> None:
    require(is_count(target.n_outputs, 1, MAX_SLOTS), "the number of outputs is impossible")
    require(target.name is None or type(target.name) is str, "the target's name is not text")
    require(
        isinstance(target.exposure, str | None)
        and (target.power == 0 or (1 <= target.power <= 2 and target.n_outputs == 1)),
        "the target's loss is impossible",
    )
    if target.classes is not None:
        require(
            type(target.classes) is tuple
            and len(target.classes) == target.n_outputs
            and all(type(c) is np.ndarray and c.ndim == 1 and len(c) for c in target.classes),
            "the classes do not match the outputs",
        )


def check_intervals(found: Intervals, width: int) -> None:
    scales = found.scale_model
    columns = require_array(found.columns, np.int64, (None,), "the intervals' columns")
    require(
        type(found) is Intervals
        and np.isin(columns, np.arange(width)).all()
        and is_count(found.time_column, 0, width - 1)
        and (scales is None or scales.schema.width == len(columns) + 1)
        and type(found.usual) is NestedIntervals,
        "the intervals do not match the model",
    )
    for nested in filter(None, (found.usual, found.later)):
        n_strata = len(require_array(nested.borders, np.float64, (None,), "strata")) + 1
        n_steps = len(require_array(nested.coverages, np.float64, (None,), "coverages"))
        require_array(nested.ends, np.float32, (n_steps or -1, n_strata, 2), "interval ends")
        require_array(nested.bounds, np.float64, (2,), "the target's bounds")


def check_predictor(
    schema: Schema, target: Task, forest: Trees, calibration: Calibration | None
) -> None:
    require(
        (type(schema), type(forest)) == (Schema, Trees) and isinstance(target, Task),
        "a part of the model is of the wrong kind",
    )
    features = forest.nodes["feature"]
    n_projections = np.diff(forest.first_projection)
    require(
        (np.maximum.reduceat(features, forest.roots[:-1]) < schema.width + n_projections).all()
        and np.isin(forest.basis["column"], np.arange(schema.width)).all(),
        "a split is on a column that does not exist",
    )
    require(
        np.isin(features[forest.split_types == BY_LEVEL], list(schema.flat.unordered)).all(),
        "a split by categories is on a column that has none",
    )
    require(
        forest.slots.max(initial=0) < target.n_slots,
        "a leaf holds a class or output that does not exist",
    )
    if calibration is not None:
        slopes = require_array(calibration.slopes, np.float64, (target.n_outputs,), "slopes")
        require_array(calibration.offsets, np.float64, (target.n_slots,), "offsets")
        require((slopes > 0).all(), "the calibration is not monotone")
        if calibration.bounds is not None:
            require_array(calibration.bounds, np.float64, (2, len(slopes)), "bounds")
    if target.power:
        bounds = calibration.bounds if calibration else None
        require(
            bounds is not None and np.all(np.greater(bounds, 0)), "predictions are not positive"
        )


PREDICTOR_CODECS: list[Codec] = [
    Codec("trees", (Trees,), write_trees, read_trees),
    Codec(
        "schema",
        (Schema,),
        lambda it: {
            "n_columns": it.n_columns,
            "names": it.names,
            "levels": it.levels,
            "dates": it.dates,
            "empty": it.empty,
            "ordered": it.ordered,
            "durations": it.durations,
            "zoned": it.zoned,
            "verbatim": it.verbatim,
            "reading": it.table_format,
            "left_out": it.left_out,
            "text": it.text,
            "derived": it.derived,
        },
        _read_schema,
        check_schema,
    ),
    by_fields("reading", TableFormat),
    by_fields("date-parts", DateParts),  # These are checked with their schema.
    by_fields("date-gap", DateGap),
    by_fields("level-count", LevelCount),
    by_fields("level-pair", LevelPair),
    by_fields("text-features", TextFeatures),
    by_fields("intervals", Intervals),  # These two are checked with their model.
    by_fields("nested-intervals", NestedIntervals),
    Codec(
        "target",
        (Classification, Regression, Amounts),
        lambda it: write_target(it) | {"exposure": it.exposure, "power": it.power},
        _read_target,
        check_target,
    ),
    Codec(  # It is checked with the model that it belongs to.
        "mean-calibration",
        CALIBRATIONS,
        lambda it: {"slopes": it.slopes, "offsets": it.offsets, "bounds": it.bounds},
        lambda slopes, offsets, bounds=None: LinearCalibration(slopes, offsets, bounds),
    ),
]
