"""Putting the user's values into messages."""

import math
from collections.abc import Iterable
from itertools import islice


def shown(value: object) -> str:
    """Quote a piece of the user's file, cut to fit in a message."""
    return repr(value[:57] + "..." if isinstance(value, str) and len(value) > 60 else value)


def listed(values: Iterable[object], most: int = 5) -> str:
    """Quote the first few values."""
    first = list(islice(values, most + 1))
    return ", ".join(map(shown, first[:most])) + (", ..." if len(first) > most else "")


def figure(value: float) -> str:
    """Write about four digits, and no exponent on a size that people know."""
    if math.isnan(value):
        return ""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"
