"""The outer layer of a model file: a mark, a format number, compressed blocks and a checksum."""

import os
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from inspect import signature
from itertools import chain
from typing import NamedTuple

import numpy as np

from steadyforest._utils.checks import memory
from steadyforest._utils.files import expanded, replacing

FORMAT = 3
MARK = b"\x89steadyforest\r\n\x1a"
_WORD = struct.Struct("<I")
_BLOCK = struct.Struct("<QQB")  # bytes unpacked, bytes packed, planes or else 0 for a list
_SAMPLE_ITEMS = 1 << 16
_COPIES = 5  # Whole nodes and the work of checking them take several times the unpacked bytes.
_LISTED = struct.Struct("<BBI")  # bytes in an item and in its number, and distinct items
_MOST_LISTED, _FEWEST_TO_LIST = 1 << 20, 256
_ZSTD_MARK = b"\x28\xb5\x2f\xfd"  # Formats 1 and 2 are compressed so.


class NewerFile(ValueError):
    """The file holds something that this release does not know."""


class NeedsUpgrade(Exception):
    """The file is of an old format, whose compression needs a package that is not installed."""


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
        if self.planes:
            return _interleaved(_inflated(self.packed, self.size), self.planes)
        width, number_width, n_distinct = _LISTED.unpack_from(self.packed)
        n_listed, n_items = width * n_distinct, self.size // width
        if n_distinct > n_items or number_width > width:
            raise ValueError("a list of items has the wrong size")
        data = _inflated(self.packed[_LISTED.size :], n_listed + number_width * n_items)
        distinct = _interleaved(data[:n_listed], width).view(f"<u{width}")
        numbers = _interleaved(data[n_listed:], number_width).view(f"<u{number_width}")
        return distinct.take(numbers).view(np.uint8)


def _inflated(packed: memoryview, size: int) -> np.ndarray:
    if packed[:4] == _ZSTD_MARK:
        try:
            import pyarrow as pa
        except ImportError:
            raise NeedsUpgrade from None
        try:
            return np.frombuffer(pa.decompress(packed, size, "zstd"), np.uint8)
        except pa.ArrowException as error:
            raise ValueError(str(error)) from None
    data = zlib.decompressobj().decompress(packed, size + 1)
    if len(data) != size:
        raise ValueError("a block has the wrong size")
    return np.frombuffer(data, np.uint8)


def _interleaved(data: np.ndarray, n_planes: int) -> np.ndarray:
    """Undo `_in_planes`."""
    items = np.empty((len(data) // n_planes, n_planes), np.uint8)
    for place, plane in enumerate(data.reshape(n_planes, -1)):
        items[:, place] = plane
    return items.ravel()


def write_blocks(path: str | os.PathLike[str], arrays: Iterable[np.ndarray]) -> None:
    """Write the bytes of each array as one block."""
    checksum = 0
    with replacing(path) as file:
        for part in chain([MARK, _WORD.pack(FORMAT)], chain.from_iterable(map(_pack, arrays))):
            checksum = zlib.crc32(part, checksum)
            file.write(part)
        file.write(_WORD.pack(checksum))


def _pack(array: np.ndarray) -> tuple[bytes, bytes]:
    """Compress the items whole, or by planes, or as numbers in a list of the distinct ones."""
    items = np.ascontiguousarray(array).reshape(-1)
    ways = [1, items.itemsize] if 1 < items.itemsize <= 8 else [1]
    sample = items[:_SAMPLE_ITEMS]
    sizes = {way: len(_deflated(_in_planes(sample, way))) for way in ways}
    planes = min(ways, key=sizes.__getitem__)
    packed = _listed(items)
    if packed is None or len(packed) > sizes[planes] * len(items) / max(len(sample), 1):
        packed = _deflated(_in_planes(items, planes))
    else:
        planes = 0
    return _BLOCK.pack(items.nbytes, len(packed), planes), packed


def _listed(items: np.ndarray) -> bytes | None:
    """Return the distinct items, and each item's number among them. None if few are alike."""
    import pandas as pd

    if items.itemsize not in (2, 4, 8) or len(items) < _FEWEST_TO_LIST:
        return None
    words = items.view(f"<u{items.itemsize}")
    if len(pd.unique(words[: 2 * _MOST_LISTED])) > min(len(words) // 2, _MOST_LISTED):
        return None
    numbers, distinct = pd.factorize(words, sort=True)
    numbers = numbers.astype(np.min_scalar_type(len(distinct) - 1).newbyteorder("<"))
    planes = [*_in_planes(distinct, items.itemsize), *_in_planes(numbers, numbers.itemsize)]
    return _LISTED.pack(items.itemsize, numbers.itemsize, len(distinct)) + _deflated(planes)


def _in_planes(items: np.ndarray, n_planes: int) -> list[np.ndarray]:
    """Return all first bytes, then all second bytes, and so on."""
    return list(np.ascontiguousarray(items.view(np.uint8).reshape(-1, n_planes).T))


def _deflated(planes: list[np.ndarray]) -> bytes:
    """Compress with zlib, which Python always has. Seeking only runs is often the better way."""
    found = []
    for strategy in (zlib.Z_RLE, zlib.Z_DEFAULT_STRATEGY):
        deflater = zlib.compressobj(2, strategy=strategy)
        parts = [deflater.compress(it.data) + deflater.flush(zlib.Z_BLOCK) for it in planes]
        found.append(b"".join([*parts, deflater.flush()]))
    return min(found, key=len)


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
