"""From a path to its unpacked bytes, and from bytes to UTF-8."""

import gzip
import io
import sys
import zlib
from pathlib import Path
from typing import IO

from steadyforest.tables.limits import check_bytes

_BEST_GZIP_RATIO = 1032


def read_bytes(path: str) -> bytes:
    """Return the content of a file, or of standard input for "-", unpacked if it is gzip."""
    if path == "-":
        data = _read_within_limit(sys.stdin.buffer)
    else:
        file = Path(path).expanduser()
        check_bytes(file.stat().st_size)
        data = file.read_bytes()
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


def _read_within_limit(stream: IO[bytes] | gzip.GzipFile) -> bytes:
    content = io.BytesIO()
    while content.write(stream.read(1 << 24)):
        check_bytes(content.tell())
    return content.getvalue()


def as_utf8(data: bytes) -> bytes:
    """Return text in UTF-8, without a byte-order mark."""
    if not data.isascii() or b"\0" in data:
        from charset_normalizer import from_bytes

        found = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1e9)
        # Bytes are hardly ever valid UTF-8 by chance, however odd the text looks.
        match = next(
            (m for m in found if m.encoding == "utf_8" and "\0" not in str(m)), found.best()
        )
        if match is None or "\0" in str(match):
            raise ValueError(
                "This is neither xlsx, Parquet, nor text in UTF-8, UTF-16 or Windows-1252. "
                "Save the table as CSV in UTF-8."
            )
        data = str(match).replace("\ufeff", "").encode()
    return data.removesuffix(b"\x1a")  # The end-of-file mark of DOS tools.
