"""The user's text: comparing it, and putting it into messages."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import islice

_SPACES = [0xA0, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000]
_UNSEEN = [0xAD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF]
_LOOKALIKES = dict.fromkeys(_SPACES, " ") | dict.fromkeys(_UNSEEN, "")
_DATE = re.compile(
    r"(\d{4}-\d\d(-\d\d)?|\d{4}/\d\d?/\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([T ]\d\d?:.*)?"
)
_NUMBER = re.compile(r"[-+−($€£¥\s]*[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?[)%$€£\s]*")
_QUOTED = re.compile(
    r"""(?P<flag>--[a-z-]+[ =]|[a-z_]=\[?)?(?<!\w)('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
)
FEWEST_TO_NAME = 5  # rows of a level, for it to stand in what is passed on
_FEW_LEVELS = 10  # So few codes lose little by having no order.
_LEVELS_SAMPLED = 200


def normal_spelling(text: str) -> str:
    """Return one spelling for all that look the same: NFC, plain spaces and no unseen marks."""
    return text if text.isascii() else unicodedata.normalize("NFC", text.translate(_LOOKALIKES))


def text_holds(levels: Sequence[object]) -> str | None:
    """Return "number" or "date" if that is what the distinct texts of a column spell."""
    sample = [str(level).strip() for level in levels[:: 1 + len(levels) // _LEVELS_SAMPLED]]
    sample = [text for text in sample if len(text) < 100]
    for kind, form in ("date", _DATE), ("number", _NUMBER):
        fitting = [text for text in sample if form.fullmatch(text)]
        are_codes = len(levels) <= _FEW_LEVELS and all(map(str.isdecimal, fitting))
        if (
            len(fitting) > 2
            and len(sample) - len(fitting) <= 1 + len(sample) / 10
            and not are_codes
        ):
            return kind
    return None


def spells_date(text: str) -> bool:
    return bool(_DATE.fullmatch(text))


def spells_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def visible(text: object) -> str:
    """Return text with its control characters spelled out, so that no terminal obeys them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def shown(value: object) -> str:
    """Quote a piece of the user's file, cut to fit in a message."""
    return repr(value[:57] + "..." if isinstance(value, str) and len(value) > 60 else value)


def listed(values: Iterable[object], most: int = 5) -> str:
    """Quote the first few values."""
    first = list(islice(values, most + 1))
    return ", ".join(map(shown, first[:most])) + (", ..." if len(first) > most else "")


def without_cells(message: str, allowed: Iterable[object]) -> str:
    """Blank whatever a message quotes, but for these values and what follows a flag."""
    kept = {*map(shown, allowed)}
    blanked = _QUOTED.sub(lambda it: it[0] if it[0] in kept or it["flag"] else "…", message)
    return re.sub(r"…(, (…|\.\.\.))+", "…", blanked)


def figure(value: float) -> str:
    """Write about four digits, and no exponent on a size that people know."""
    if math.isnan(value):
        return ""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"
