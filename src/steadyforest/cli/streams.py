"""Standard output and standard error, set up so that no failed write goes unnoticed."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any


class _Output(io.RawIOBase):
    """Names itself in an error and then drops the rest, so that the error is told only once."""

    def __init__(self, descriptor: int | None) -> None:
        self.descriptor, self.has_failed = descriptor, False

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return super().fileno() if self.descriptor is None else self.descriptor

    def isatty(self) -> bool:
        return self.descriptor is not None and os.isatty(self.descriptor)

    def write(self, data: Any) -> int:
        if self.has_failed:
            return len(data)
        try:
            if self.descriptor is None:
                raise OSError(errno.EBADF, "It is closed")
            return os.write(self.descriptor, data)
        except OSError as error:
            self.has_failed = True
            raise OSError(error.errno, error.strerror, "Standard output") from None


@contextmanager
def checked_output() -> Iterator[None]:
    """Write UTF-8, and raise OSError by the end of the block unless all of it was written.

    Under PYTHONUNBUFFERED, Python's own stream does not notice a write that is cut short.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    output: Any = sys.stdout
    if output is sys.__stdout__ and not (os.name == "nt" and output and output.isatty()):
        buffer = io.BufferedWriter(_Output(output.fileno() if output else None))
        output = io.TextIOWrapper(buffer, "utf-8", "backslashreplace", line_buffering=True)
    # With standard error closed, `print` would put notices among the results.
    with redirect_stdout(output), redirect_stderr(sys.stderr or io.StringIO()):
        try:
            yield
        finally:
            output.flush()
