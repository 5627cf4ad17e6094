"""From a model file's JSON to values. This needs only NumPy, as do the predictor's codecs."""

import json
import math
import os
import re
import struct
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from steadyforest import __version__
from steadyforest.io.model_file.container import (
    Block,
    NeedsUpgrade,
    NewerFile,
    read_blocks,
    refuse_unknown,
)

DTYPE = re.compile(r"[<|](b1|[iu][1248]|f[248]|[SU][1-9]\d{0,6}|[mM]8\[\w{1,2}\])")
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": frozenset}
# What data of the wrong shape raise, wherever they are first touched.
_MALFORMED = (TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError, StopIteration)

# Takes a record's content, and the function that decodes each of a dict's values.
Reader = Callable[[Any, Callable[[Any], Any]], Any]


class Codec(NamedTuple):
    tag: str
    kinds: tuple[type, ...]
    write: Callable[[Any], dict[str, Any]]
    read: Callable[..., Any]  # takes the keys by name
    # Raises ValueError unless what was read is safe for the kernels. Its parts have been checked.
    check: Callable[[Any], None] = lambda _: None

    def decoded(self, content: Any, decode_each: Callable[[Any], Any]) -> Any:
        refuse_unknown(content, self.read)
        value = self.read(**decode_each(content))
        self.check(value)
        return value


def by_fields(tag: str, kind: type) -> Codec:
    """Return the codec of a dataclass whose fields are its keys, and so must keep their names."""
    return Codec(tag, (kind,), lambda it: {f.name: getattr(it, f.name) for f in fields(it)}, kind)


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def require_array(value: Any, dtype: type, shape: tuple[int | None, ...], name: str) -> np.ndarray:
    """Return an array if it has this type and shape. None stands for any length."""
    require(
        isinstance(value, np.ndarray)
        and value.dtype == dtype
        and value.ndim == len(shape)
        and all(wanted in (None, size) for wanted, size in zip(shape, value.shape, strict=True)),
        f"the array of {name} has the wrong type or size",
    )
    return value


def is_count(value: Any, least: int, most: int) -> bool:
    return type(value) is int and least <= value <= most


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[Any]:
    """Yield a file's description, in which each array has its block, still packed.

    Whatever goes wrong inside the `with` is told as damage to the file.
    """
    try:
        blocks = iter(read_blocks(path))
        try:
            yield _description(blocks)
        except NewerFile:
            raise
        except (ValueError, OSError, zlib.error, struct.error, *_MALFORMED) as error:
            fault = str(error).rstrip(".")[:200] or "a block is missing"
            raise ValueError(
                f"The model file is damaged: {fault}. Copy or save it again."
            ) from None
    except NewerFile as error:
        raise ValueError(
            f"{path}: The model file has {error}, which steadyforest {__version__} does not know. "
            "It comes from a newer release: upgrade steadyforest."
        ) from None
    except NeedsUpgrade:
        raise ValueError(
            f"{path}: The model file is from before version 0.3, and needs PyArrow. Install "
            "that, or convert the file on another machine with sf.save(sf.load(path), path)."
        ) from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _description(blocks: Iterator[Block]) -> Any:
    def with_block(data: dict[str, Any]) -> dict[str, Any]:
        if list(data) == ["array"]:
            data["array"]["block"] = next(blocks)
        return data

    description = json.loads(next(blocks).unpack().tobytes(), object_hook=with_block)
    require(next(blocks, None) is None, "it has blocks to spare")
    return description


def decode(data: Any, readers: Mapping[str, Reader]) -> Any:
    """Return the value that a part of the description stands for."""
    if isinstance(data, list):
        return [decode(it, readers) if isinstance(it, list | dict) else it for it in data]
    if not isinstance(data, dict):
        return data
    [(tag, content)] = data.items()
    if tag == "float":
        return float(content)
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](decode(content, readers))
    if tag == "dict":
        return dict(decode(content, readers))
    if tag == "array":
        return _array(**content)
    if tag == "objects":
        return np.fromiter(decode(content["items"], readers), object).reshape(content["shape"])
    if tag not in readers:
        raise NewerFile(f"a part called {tag[:60]!r}")
    return readers[tag](content, lambda items: {k: decode(it, readers) for k, it in items.items()})


def _array(block: Block, dtype: str, shape: list[int]) -> np.ndarray:
    require(DTYPE.fullmatch(dtype), "an array is of no known type")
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
