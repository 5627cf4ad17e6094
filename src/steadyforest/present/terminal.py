"""Writing to a terminal: no failed write goes unnoticed, and no name acts as a control code."""

import errno
import io
import json
import math
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

from steadyforest._utils.text import visible

NOTICES: list[str] = []  # those of this command so far, for its report and its model file


def notice(message: str, label: str = "Note") -> None:
    """Tell the user something, on standard error. The same note is not given twice."""
    if label == "Note":
        if message in NOTICES:
            return
        NOTICES.append(message)
    print(f"{label}:", "\n".join(map(visible, message.split("\n"))), file=sys.stderr)


def print_lines(lines: dict[str, str]) -> None:
    width = max(10, *map(len, lines)) + 2
    for label, text in lines.items():
        print(f"{label:<{width}}{visible(text)}")


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]], n_left: int = 1) -> None:
    """Print a table without markup or truncation. The first `n_left` columns are aligned left."""
    from rich.console import Console
    from rich.rule import Rule
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for place, heading in enumerate(headings):
        table.add_column(Text(visible(heading)), justify="left" if place < n_left else "right")
    table.add_row(*[Rule(characters="-")] * len(headings))
    for row in rows:
        table.add_row(*(Text(visible(cell)) for cell in row))
    for line in Console(width=sys.maxsize).render_lines(table, pad=False):
        print("".join(segment.text for segment in line).rstrip())


def print_listing(listing: Any) -> None:
    """Print a frame of text, after an empty line."""
    print()
    print_table(list(listing.columns), listing.to_numpy().tolist())


def print_json(result: Any) -> None:
    """Print strict JSON: numpy values become plain ones, and NaN becomes null."""
    text = json.dumps(_plain(result), indent=1, ensure_ascii=False)
    print(re.sub("[\x7f-\x9f]", lambda control: f"\\u{ord(control[0]):04x}", text))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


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
