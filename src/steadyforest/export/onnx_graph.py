"""Putting an ONNX graph together, with names that never clash with the user's columns."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from steadyforest.extras import require

ML = "ai.onnx.ml"
_OPSETS = {"": 18, ML: 5}
_IR_VERSION = 10
_OPERATORS_IN_ML = ("LabelEncoder", "TreeEnsemble")


class Graph:
    """Nodes, in the order of running. Values are known by their names."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._onnx = require("onnx", "onnx")
        self._taken = {"", *reserved}
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []

    def inner(self) -> "Graph":
        """Return a graph for the body of a loop, which can read this one's values."""
        body = Graph()
        body._taken = self._taken
        return body

    def fresh(self, name: str | None = None) -> str:
        """Return `name`, with underscores after it if it is taken, or else a numbered name."""
        name = f"step{len(self._taken)}" if name is None else name
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def input(self, name: str, dtype: Any, shape: list[Any], meaning: str = "") -> str:
        self._inputs.append(self._described(name, dtype, shape, meaning))
        return name

    def output(self, value: str, name: str, dtype: Any, shape: list[Any], meaning: str = "") -> str:
        name = self.fresh(name)
        self._nodes.append(self._onnx.helper.make_node("Identity", [value], [name]))
        self._outputs.append(self._described(name, dtype, shape, meaning))
        return name

    def add(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Add a node and return its result. An operand is a name, or else a constant."""
        names = [self.constant(it) if not isinstance(it, str) else it for it in operands]
        domain = ML if operator in _OPERATORS_IN_ML else ""
        node = self._onnx.helper.make_node(operator, names, [self.fresh()], domain=domain)
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                value = self._onnx.numpy_helper.from_array(value)
            if isinstance(value, list) and isinstance(value[0], int):
                # The helper would look at each of millions of numbers in turn.
                node.attribute.add(name=name, type="INTS").ints.extend(value)
            else:
                node.attribute.append(self._onnx.helper.make_attribute(name, value))
        self._nodes.append(node)
        return str(node.output[0])

    def constant(self, values: Any) -> str:
        name = self.fresh()
        self._constants.append(self._onnx.numpy_helper.from_array(np.asarray(values), name))
        return name

    def as_graph(self, name: str) -> Any:
        parts = (self._nodes, name, self._inputs, self._outputs, self._constants)
        return self._onnx.helper.make_graph(*parts)

    def as_model(self, name: str, metadata: dict[str, str], **fields: str) -> Any:
        helper = self._onnx.helper
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        model = helper.make_model(
            self.as_graph(name), opset_imports=opsets, ir_version=_IR_VERSION, **fields
        )
        helper.set_model_props(model, metadata)
        return model

    def _described(self, name: str, dtype: Any, shape: list[Any], meaning: str) -> Any:
        element = self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self._onnx.helper.make_tensor_value_info(name, element, shape, meaning)
