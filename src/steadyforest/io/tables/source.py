"""A file's bytes as text, within the limits on a table's size."""

import gzip
import io
import re
import sys
import zipfile
import zlib
from contextlib import suppress
from typing import IO

from steadyforest._utils.checks import MAX_ROWS, memory
from steadyforest._utils.files import expanded
from steadyforest._utils.text import listed
from steadyforest.io.tables.options import Options, notify, option

MAX_COLUMNS = 1_000_000
BYTES_PER_CELL = 24  # As text with its offset, and then as a number.
COPIES_OF_TEXT = 4  # As unpacked, decoded, split and typed.
_BEST_GZIP_RATIO = 1032
_END_MARK = b"\x1a"  # of DOS tools
_EXAMPLE = option("encoding", "windows-1250")
_NO_TEXT = (
    "This is neither a workbook, Parquet, nor text in the encodings that were tried. Name its "
    f"encoding, as in {_EXAMPLE}, or save the table as CSV in UTF-8."
)


def check_bytes(size: int) -> None:
    """Refuse a file whose unpacked content is too large to work on."""
    if size * COPIES_OF_TEXT > memory():
        raise ValueError(
            f"The content takes {size / 1e6:,.0f} MB or more, and the limit is a quarter of this "
            f"machine's {memory() / 1e6:,.0f} MB of memory. Split the file or take a sample."
        )


def check_shape(n_rows: int, n_columns: int) -> None:
    """Refuse a table that is past a limit or plainly cannot fit in memory."""
    for count, limit, what in ((n_rows, MAX_ROWS, "rows"), (n_columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise ValueError(
                f"The table has {count:,} {what}, and the limit is {limit:,}. Use fewer {what}."
            )
    if (size := n_rows * n_columns * BYTES_PER_CELL) > memory():
        raise ValueError(
            f"{n_rows:,} rows by {n_columns:,} columns need about {size / 1e6:,.0f} MB of memory, "
            f"and this machine has {memory() / 1e6:,.0f} MB. Use fewer rows or columns."
        )


def read_bytes(path: str) -> bytes:
    """Return the content of a file, or of standard input for "-", unpacked if it is packed."""
    if path == "-":
        data = _read_within_limit(sys.stdin.buffer) if sys.stdin else b""
    else:
        file = expanded(path)
        check_bytes(file.stat().st_size)
        data = file.read_bytes()
    if data.startswith(b"PK\x03\x04"):
        return _only_file_in(data)
    if not data.startswith(b"\x1f\x8b"):
        return data
    # A whole gzip file ends with its unpacked size modulo 2^32; a cut one ends with anything.
    stated = int.from_bytes(data[-4:], "little")
    if stated <= _BEST_GZIP_RATIO * len(data):
        check_bytes(stated)
    try:
        return _read_within_limit(gzip.GzipFile(fileobj=io.BytesIO(data)))
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"The gzip file is damaged or cut short ({error}).") from None


def _only_file_in(data: bytes) -> bytes:
    """Return the one file of a zip archive. A workbook, which has many, is returned as it is."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except zipfile.BadZipFile:
        return data
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
    if {"[Content_Types].xml", "mimetype", "content.xml"} & set(names) or not names:
        return data
    if len(names) > 1:
        raise ValueError(f"The zip archive holds several files: {listed(names)}. Unpack the table.")
    check_bytes(archive.getinfo(names[0]).file_size)
    try:
        return archive.read(names[0])
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"The zip archive is damaged or has a password ({error}).") from None


def _read_within_limit(stream: IO[bytes] | gzip.GzipFile) -> bytes:
    content = io.BytesIO()
    while content.write(stream.read(1 << 24)):
        check_bytes(content.tell())
    return content.getvalue()


def as_utf8(data: bytes, options: Options) -> bytes:
    """Return text in UTF-8, without a byte-order mark."""
    if options.encoding:
        text = _decoded_as(data, options.encoding)
    elif not data.isascii() or b"\0" in data:
        text = _decoded(data, options)
    else:
        return data.removesuffix(_END_MARK)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"Line {line} has a NUL character. {_NO_TEXT}")
    return text.replace("\ufeff", "").encode(errors="replace").removesuffix(_END_MARK)


def _decoded_as(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"Line {line} is not in {encoding}. Name another encoding.") from None


def _decoded(data: bytes, options: Options) -> str:
    """Decode as UTF-8 or, failing that, as UTF-16 or Windows-1252 (or the model's encoding)."""
    with suppress(UnicodeDecodeError):
        return data.decode()
    from charset_normalizer import from_bytes

    # Given a free choice of encodings, the detector misreads small files.
    usual = options.usual.encoding or "windows-1252"
    match = from_bytes(data, cp_isolation=["utf_16", usual], threshold=1e9).best()
    if match is None:
        raise ValueError(_NO_TEXT)
    if match.encoding == "utf_16":
        notify("The text was read as UTF-16.")
    elif b"\0" not in data:
        notify(
            f"The text is not UTF-8, and was read as {usual}: {listed(_unusual_words(str(match)))}"
            f". If that looks wrong, name its encoding, as in {_EXAMPLE}."
        )
    return str(match)


def _unusual_words(text: str) -> list[str]:
    """Return some of the words that an encoding makes a difference to."""
    first = re.search(r"[^\0-\x7f]", text)
    start = max(0, first.start() - 30) if first else 0
    words = re.split(r'[\0- ,;|"]+', text[start : start + 10_000])
    return [word for word in dict.fromkeys(words) if not word.isascii()]
