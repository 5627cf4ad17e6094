"""The outer layer of a model file: a mark, a format number, compressed blocks and a checksum."""

import os
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from inspect import signature
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from steadyforest._utils.checks import memory
from steadyforest._utils.files import expanded, replacing

FORMAT = 3
MARK = b"\x89steadyforest\r\n\x1a"
_WORD = struct.Struct("<I")
_BLOCK = struct.Struct("<QQB")  # bytes unpacked, bytes packed, planes
_SAMPLE_ITEMS = 1 << 16
_COPIES = 5  # Whole nodes and the work of checking them take several times the unpacked bytes.
_ZSTD = pa.Codec("zstd", compression_level=3)


class NewerFile(ValueError):
    """The file holds something that this release does not know."""


def refuse_unknown(keys: Iterable[str], reader: Callable[..., object]) -> None:
    """Raise `NewerFile` for a key that the reader has no argument for."""
    known = signature(reader).parameters
    if all(one.kind is not one.VAR_KEYWORD for one in known.values()) and (
        unknown := set(keys) - set(known)
    ):
        raise NewerFile(f"a setting called {min(unknown)[:60]!r}")


class Block(NamedTuple):
    size: int
    planes: int
    packed: memoryview

    def unpack(self) -> np.ndarray:
        """Return the bytes."""
        data = np.frombuffer(_ZSTD.decompress(self.packed, self.size), np.uint8)
        return data.reshape(self.planes, -1).T.flatten()


def write_blocks(path: str | os.PathLike[str], arrays: Iterable[np.ndarray]) -> None:
    """Write the bytes of each array as one block."""
    checksum = 0
    with replacing(path) as file:
        for part in chain([MARK, _WORD.pack(FORMAT)], chain.from_iterable(map(_pack, arrays))):
            checksum = zlib.crc32(part, checksum)
            file.write(part)
        file.write(_WORD.pack(checksum))


def _pack(array: np.ndarray) -> tuple[bytes, bytes]:
    """Compress items whole if they repeat, or else all first bytes, then all second bytes..."""
    items = np.ascontiguousarray(array).reshape(-1)
    ways = (1, items.itemsize) if 1 < items.itemsize <= 8 else (1,)
    planes = min(ways, key=lambda way: len(_compress(items[:_SAMPLE_ITEMS], way)))
    packed = _compress(items, planes)
    return _BLOCK.pack(items.nbytes, len(packed), planes), packed


def _compress(items: np.ndarray, planes: int) -> bytes:
    return _ZSTD.compress(items.view(np.uint8).reshape(-1, planes).T.ravel(), asbytes=True)


def read_blocks(path: str | os.PathLike[str]) -> list[Block]:
    """Return the blocks of a file that is whole, and whose content fits in memory."""
    with expanded(path).open("rb") as file:
        head = file.read(len(MARK) + _WORD.size)
        _check_head(head)
        rest = memoryview(file.read())
    body, stated = rest[: -_WORD.size], rest[-_WORD.size :]
    if stated != _WORD.pack(zlib.crc32(body, zlib.crc32(head))):
        raise ValueError("The model file is cut short or altered. Copy or save it again.")
    blocks = list(_split(body))
    if (size := sum(block.size for block in blocks) * _COPIES) > memory():
        raise ValueError(
            f"The model needs about {size / 1e6:,.0f} MB of memory to load, and this machine has "
            f"{memory() / 1e6:,.0f} MB. Use a larger machine, or fewer trees."
        )
    return blocks


def _check_head(head: bytes) -> None:
    if not head or not MARK.startswith(head[: len(MARK)]):
        hint = " It looks like a pickle, which is never opened." if head[:1] == b"\x80" else ""
        raise ValueError(
            f"This is not a steadyforest model file.{hint} Name a file that `steadyforest fit` "
            "or `save` wrote."
        )
    if (number := int.from_bytes(head[len(MARK) :], "little")) > FORMAT:
        raise NewerFile(f"format {number}")


def _split(body: memoryview) -> Iterator[Block]:
    while len(body) >= _BLOCK.size:
        size, length, planes = _BLOCK.unpack_from(body)
        if length > len(body) - _BLOCK.size:
            break
        yield Block(size, planes, body[_BLOCK.size : _BLOCK.size + length])
        body = body[_BLOCK.size + length :]
    if body:
        raise ValueError("The model file is damaged: its last block is cut short.")
