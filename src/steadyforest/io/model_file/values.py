"""Between Python values and a model file's JSON, whose arrays stand apart in blocks."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from steadyforest.io.model_file.codecs import CODECS
from steadyforest.io.model_file.decoding import DTYPE, Reader, decode
from steadyforest.io.model_file.estimators import ESTIMATORS, Parts, assemble

_BY_KIND = {kind: codec for codec in CODECS for kind in codec.kinds}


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
        if DTYPE.fullmatch(array.dtype.str):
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


def decode_estimator(description: Any) -> Any:
    """Undo `encode`. Only what has a codec is ever made."""

    def estimator(tag: str, content: Any, decode_each: Callable[[Any], Any]) -> Any:
        return assemble(tag, **{part: decode_each(items) for part, items in content.items()})

    readers: dict[str, Reader] = {tag: partial(estimator, tag) for tag in ESTIMATORS}
    return decode(description, readers | {codec.tag: codec.decoded for codec in CODECS})
