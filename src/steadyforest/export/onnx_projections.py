"""An oblique forest's projections as ONNX operators. The arithmetic is that of `basis_values`."""

import numpy as np

from steadyforest.export.onnx_graph import Graph
from steadyforest.forest.projections import VALUE_STEP, column_shares
from steadyforest.kernels.arrays import Ints, Records
from steadyforest.kernels.trees import NO_LEVEL, Trees

_DOUBLE = 11  # ONNX's number for that type


def basis_values(graph: Graph, matrix: str, basis: Records, places: Ints, first_code: int) -> str:
    """Return rows by the basis. In `matrix`, levels are numbered from `first_code`."""
    values = graph.add("Gather", matrix, places[basis["column"]], axis=1)
    at_level = graph.add(
        "Cast", graph.add("Equal", values, basis["level"] + float(first_code)), to=_DOUBLE
    )
    values = graph.add("Where", basis["level"] != NO_LEVEL, at_level, values)
    missing = graph.add("IsNaN", values)
    for operator, name in (("Max", "low"), ("Min", "high"), ("Sub", "centre"), ("Mul", "scale")):
        values = graph.add(operator, values, basis[name])
    steps = graph.add("Round", graph.add("Div", values, VALUE_STEP))
    return graph.add("Where", missing, 0.0, graph.add("Mul", steps, VALUE_STEP))


def with_projections(
    graph: Graph, matrix: str, basis: str, trees: Trees, places: Ints
) -> tuple[str, Ints]:
    """Put the projections in front. Also return the places of the columns, then of those."""
    n_projections = len(trees.first_term) - 1
    if not n_projections:
        return matrix, places
    weights = np.zeros((len(trees.basis), n_projections))
    weights[trees.terms["place"], column_shares(trees)[0]] = trees.terms["weight"]
    widened = graph.add("Concat", graph.add("MatMul", basis, weights), matrix, axis=1)
    return widened, np.append(places + n_projections, np.arange(n_projections))
