"""Text for a terminal, where a name from the user's file must not act as a control code."""

import json
import math
import re
import sys
from collections.abc import Sequence
from typing import Any

from steadyforest._words import visible

NOTICES: list[str] = []  # those of this command so far, for its report and its model file


def notice(message: str, label: str = "Note") -> None:
    """Tell the user something, on standard error. The same note is not given twice."""
    if label == "Note":
        if message in NOTICES:
            return
        NOTICES.append(message)
    print(f"{label}:", "\n".join(map(visible, message.split("\n"))), file=sys.stderr)


def print_lines(lines: dict[str, str]) -> None:
    for label, text in lines.items():
        print(f"{label:<12}{visible(text)}")


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]], n_left: int = 1) -> None:
    """Print a table that is never cut to fit. The first `n_left` columns are aligned left."""
    from rich.cells import cell_len

    lines = [[visible(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        pairs = enumerate(zip(line, gaps, strict=True))
        print("  ".join(c + gap if i < n_left else gap + c for i, (c, gap) in pairs).rstrip())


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
