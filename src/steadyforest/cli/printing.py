"""Text for a terminal, where a name from the user's file must not act as a control code."""

import json
import math
import sys
from typing import Any


def visible(text: object) -> str:
    """Return text with its control characters spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def notice(message: str, label: str = "Note") -> None:
    """Tell the user something, on standard error."""
    print(f"{label}:", "\n".join(map(visible, message.split("\n"))), file=sys.stderr)


def print_json(result: Any) -> None:
    """Print strict JSON: numpy values become plain ones, and NaN becomes null."""
    print(json.dumps(_plain(result), indent=1, ensure_ascii=False))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
