"""Between Python values and a model file's JSON, whose arrays stand apart in blocks."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from steadyforest.io.model_file.checks import require
from steadyforest.io.model_file.codecs import CODECS
from steadyforest.io.model_file.container import Block, NewerFile, refuse_unknown
from steadyforest.io.model_file.estimators import ESTIMATORS, Parts, assemble

_BY_TAG = {codec.tag: codec for codec in CODECS}
_BY_KIND = {kind: codec for codec in CODECS for kind in codec.kinds}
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
    if isinstance(value, Parts):
        tag, content = value.written()
        return {tag: {part: named(items) for part, items in content.items()}}
    if codec := _BY_KIND.get(type(value)):
        return {codec.tag: named(codec.write(value))}
    if isinstance(value, pd.Series) and value.index.inferred_type == "string":
        value = value.to_dict()
    if isinstance(value, np.ndarray | pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        array = np.asarray(value)
        if array.dtype.kind in "OT":
            return {"objects": {"shape": array.shape, "items": each(array.ravel().tolist())}}
        array = array.astype(array.dtype.newbyteorder("<"), copy=False)
        if _DTYPE.fullmatch(array.dtype.str):
            arrays.append(array)
            return {"array": {"dtype": array.dtype.str, "shape": array.shape}}
    if isinstance(value, Mapping):
        return {"dict": [each(pair) for pair in value.items()]}
    if isinstance(value, frozenset):
        return {"set": each(sorted(value))}
    if type(value) in (list, tuple, range):
        return {"tuple": each(value)} if isinstance(value, tuple) else each(value)
    raise ValueError(
        f"A model file holds only plain data, but {place} holds a {type(value).__name__}. "
        "Use numbers or text there, or keep this model with pickle."
    )


def decode(data: Any, blocks: Iterator[Block]) -> Any:
    """Undo `encode`. Only what has a codec is ever made."""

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
    if tag in ESTIMATORS:
        return assemble(tag, **{part: named(items) for part, items in content.items()})
    if tag not in _BY_TAG:
        raise NewerFile(f"a part called {tag[:60]!r}")
    codec = _BY_TAG[tag]
    refuse_unknown(content, codec.read)
    value = codec.read(**named(content))
    codec.check(value)
    return value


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
