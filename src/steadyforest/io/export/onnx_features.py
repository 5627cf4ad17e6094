"""Derived columns as ONNX operators. Each value is a vector of float64, by row."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partialmethod

import numpy as np

from steadyforest._utils.text import listed
from steadyforest.data.features.base import Feature
from steadyforest.data.features.categories import PAIR_FACTOR, LevelCount, LevelPair
from steadyforest.data.features.dates import DAY, DateGap, DateParts, calendar
from steadyforest.data.features.text import TextFeatures
from steadyforest.data.schema import Schema
from steadyforest.io.export.onnx_trees import FIRST_CODE, Graph
from steadyforest.kernels.arrays import Floats, Ints

_INT64 = 7  # ONNX's number for that type


@dataclass(frozen=True)
class _Vector:
    """A value in a graph, with the arithmetic that `calendar` uses."""

    graph: Graph
    name: str

    def apply(self, operator: str, *others: "_Vector | float") -> "_Vector":
        operands = (it.name if isinstance(it, _Vector) else float(it) for it in others)
        return _Vector(self.graph, self.graph.add(operator, self.name, *operands))

    __add__ = partialmethod(apply, "Add")
    __sub__ = partialmethod(apply, "Sub")
    __mul__ = partialmethod(apply, "Mul")
    __truediv__ = partialmethod(apply, "Div")


def refuse_text(schema: Schema) -> None:
    columns = [it.columns[0] for it in schema.derived if isinstance(it, TextFeatures)]
    if columns:
        raise ValueError(
            f"The model reads the words of {listed(map(schema.name, columns))}, which ONNX cannot "
            "do exactly. Fit it again with that as a category (--types COLUMN=category, or "
            "categorical_features), or serve it from Python."
        )


def derived_columns(graph: Graph, feature: Feature, inputs: Mapping[int, str]) -> list[str]:
    """Add a feature's columns, from the input columns, whose levels count from FIRST_CODE."""
    first, last = (_Vector(graph, inputs[feature.columns[end]]) for end in (0, -1))
    if isinstance(feature, DateParts):
        local = first + _Vector(graph, _zone_offsets(graph, first.name, feature))
        found = calendar(local, lambda it: it.apply("Floor"))
        return [found[name].name for name in feature.names]
    if isinstance(feature, DateGap):
        return [((first - last) / DAY).name]
    if isinstance(feature, LevelCount):
        return [
            _looked_up(
                graph,
                first - FIRST_CODE,
                np.arange(len(feature.counts)),
                feature.counts,
                feature.counts[-1],
            )
        ]
    assert isinstance(feature, LevelPair)
    keys = (first - FIRST_CODE) * PAIR_FACTOR + (last - FIRST_CODE)
    codes = np.arange(len(feature.keys), dtype=np.float64) + FIRST_CODE
    return [_looked_up(graph, keys, feature.keys, codes, np.nan)]


def _zone_offsets(graph: Graph, seconds: str, feature: DateParts) -> str:
    """Add the offset at each time, which is found by counting the zone's changes before it."""
    if not len(feature.changes):
        return graph.constant(feature.offsets[0])
    passed = graph.add("GreaterOrEqual", graph.add("Unsqueeze", seconds, [1]), feature.changes)
    places = graph.add("ReduceSum", graph.add("Cast", passed, to=_INT64), [1], keepdims=0)
    return graph.add("Gather", feature.offsets, places)


def _looked_up(graph: Graph, keys: _Vector, known: Ints, values: Floats, default: float) -> str:
    return graph.add(
        "LabelEncoder",
        keys.name,
        keys_tensor=known.astype(np.float64),
        values_tensor=values,
        default_tensor=np.array([default]),
    )
