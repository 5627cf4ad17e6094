"""Between Python values and a model file's JSON, whose arrays stand apart in blocks."""

import math
import re
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from importlib import import_module
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from steadyforest.files.container import Block, NewerFile
from steadyforest.files.model_checks import check_loaded, require
from steadyforest.files.model_estimators import Parts, assemble, is_estimator, take_apart
from steadyforest.files.model_kinds import ESTIMATORS, RECORDS
from steadyforest.files.model_trees import StoredTrees, restore, store
from steadyforest.kernels.trees import Forest

_RECORD_TAGS = {f"steadyforest.{home}": tag for tag, home in RECORDS.items()}
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": frozenset}
_DTYPE = re.compile(r"[<|](b1|[iu][1248]|f[248]|[SU][1-9]\d{0,6}|[mM]8\[\w{1,2}\])")


def encode(value: Any, arrays: list[np.ndarray], place: str = "the model") -> Any:
    """Return a value as JSON data, and append its arrays to `arrays` in order of appearance."""

    def each(items: Any) -> list[Any]:
        return [encode(item, arrays, place) for item in items]

    def named(items: dict[str, Any]) -> dict[str, Any]:
        return {name: encode(items[name], arrays, name) for name in sorted(items)}

    if isinstance(value, np.bool_ | np.number | np.str_):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Parts) or is_estimator(value):
        tag, parameters, state = value if isinstance(value, Parts) else take_apart(value)
        return {tag: {"parameters": named(parameters), "state": named(state)}}
    if isinstance(value, Forest):
        return {"trees": named(store(value)._asdict())}
    if tag := _RECORD_TAGS.get(f"{type(value).__module__}.{type(value).__name__}", ""):
        names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
        return {tag: named({name: getattr(value, name) for name in names})}
    if isinstance(value, np.ndarray | pd.Series):
        array = np.asarray(value)
        if array.dtype.kind in "OT":
            return {"objects": {"shape": array.shape, "items": each(array.ravel().tolist())}}
        array = array.astype(array.dtype.newbyteorder("<"), copy=False)
        if _DTYPE.fullmatch(array.dtype.str):
            arrays.append(array)
            return {"array": {"dtype": array.dtype.str, "shape": array.shape}}
    if isinstance(value, dict):
        return {"dict": [each(pair) for pair in value.items()]}
    if isinstance(value, frozenset):
        return {"set": each(sorted(value))}
    if type(value) in (list, tuple):
        return each(value) if isinstance(value, list) else {"tuple": each(value)}
    raise ValueError(
        f"A model file holds only plain data, but {place} holds a {type(value).__name__}. "
        "Use numbers or text there, or keep this model with pickle."
    )


def decode(data: Any, blocks: Iterator[Block]) -> Any:
    """Undo `encode`. Only the classes that `model_kinds` lists are ever made."""

    def named(items: dict[str, Any]) -> dict[str, Any]:
        return {name: decode(item, blocks) for name, item in items.items()}

    if isinstance(data, list):
        return [decode(item, blocks) for item in data]
    if not isinstance(data, dict):
        return data
    [(tag, content)] = data.items()
    if tag == "float":
        return float(content)
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](decode(content, blocks))
    if tag == "dict":
        return dict(decode(content, blocks))
    if tag == "array":
        return _array(next(blocks), **content)
    if tag == "objects":
        return np.fromiter(decode(content["items"], blocks), object).reshape(content["shape"])
    if tag == "trees":
        return restore(StoredTrees(**named(content)))
    if tag in RECORDS:
        value = _class(RECORDS[tag], content)(**named(content))
    elif tag in ESTIMATORS:
        parts = Parts(tag, **{name: named(items) for name, items in content.items()})
        value = assemble(_class(ESTIMATORS[tag], parts.parameters), parts)
        if not parts.state:  # A tree that only lends its parameters to a bagging.
            return value
    else:
        raise NewerFile(f"a part called {tag[:60]!r}")
    check_loaded(value)
    return value


def _class(home: str, arguments: dict[str, Any]) -> Any:
    module, _, name = home.rpartition(".")
    found = getattr(import_module(f"steadyforest.{module}"), name)
    if unknown := arguments.keys() - signature(found).parameters.keys():
        raise NewerFile(f"a setting called {min(unknown)[:60]!r}")
    return found


def _array(block: Block, dtype: str, shape: list[int]) -> np.ndarray:
    require(_DTYPE.fullmatch(dtype), "an array is of no known type")
    stored = np.dtype(dtype)
    require(
        all(type(size) is int for size in shape)
        and math.prod(shape) * stored.itemsize == block.size,
        "an array has the wrong size",
    )
    data = block.unpack()
    require(
        stored.kind != "U" or data.view("<u4").max(initial=0) <= 0x10FFFF, "a text is not Unicode"
    )
    return data.view(stored).reshape(shape).astype(stored.newbyteorder("="), copy=False)
