"""The words and the header of ARFF, by the rules of WEKA's reader."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from steadyforest._words import listed, shown
from steadyforest.tables.arff_dates import DatePattern

# Commas are white space to WEKA. A quote or % ends a bare word.
_TOKEN = re.compile(
    r"""[^\x00-\x20,{}%'"]+|[{}]|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|%.*|['"]""", re.DOTALL
)
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|[0-7]{1,2}|u001E|.)", re.DOTALL)
_ESCAPED = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True)) | {"u001E": "\x1e"}
_KINDS = dict.fromkeys(["numeric", "real", "integer"], "number") | {"string": "text"}

Lines = Iterator[tuple[int, str]]


class Attribute(NamedTuple):
    """One declared column."""

    name: str
    kind: str  # "number", "date", "text" or "category"
    levels: list[str] | None = None
    dates: DatePattern = DatePattern("yyyy-MM-dd'T'HH:mm:ss")


def tokens(line: str, number: int) -> list[str]:
    """Split a line into braces, bare words and words in their quotes, less any comment."""
    found = _TOKEN.findall(line)
    if found and found[-1][0] == "%":
        found.pop()
    if "'" in found or '"' in found:
        raise ValueError(f"Line {number} has a quote that is never closed.")
    return found


def unquoted(token: str) -> str:
    """Return the text that a token stands for."""
    if token[0] not in "'\"":
        return token
    return _ESCAPE.sub(_unescaped, token[1:-1]) if "\\" in token else token[1:-1]


def _unescaped(match: re.Match[str]) -> str:
    return chr(int(match[1], 8)) if match[1][0] in "01234567" else _ESCAPED.get(match[1], match[1])


def read_header(lines: Lines) -> list[Attribute]:
    """Consume the lines up to @data."""
    attributes: list[Attribute] = []
    for number, line in lines:
        if not (words := tokens(line, number)):
            continue
        keyword = words[0].lower()
        if keyword == "@attribute":
            attributes.append(_attribute(words[1:], number))
        elif keyword == "@data" and attributes and len(words) == 1:
            return attributes
        elif keyword != "@relation" or attributes:
            raise ValueError(
                f"Line {number} should be an @attribute or, after those, @data alone, "
                f"but is {shown(line.strip())}."
            )
    raise ValueError("The ARFF file has no @data line. It may be cut short.")


def _attribute(words: list[str], number: int) -> Attribute:
    if len(words) < 2:
        raise ValueError(f"Line {number}: an @attribute needs a name and a type.")
    name, kind, rest = unquoted(words[0]), words[1].lower().partition("[")[0], words[2:]
    where = f"Line {number}: the attribute {shown(name)}"
    if kind in _KINDS:  # WEKA ignores the rest of the line, such as a range.
        return Attribute(name, _KINDS[kind])
    if kind == "date":
        if not rest or rest[0] == "{":
            return Attribute(name, "date")
        return Attribute(name, "date", dates=_date_pattern(unquoted(rest[0]), where))
    if kind == "relational":
        raise ValueError(f"{where} is relational, which is not supported. Flatten or remove it.")
    if kind != "{":
        raise ValueError(
            f"{where} has the unknown type {shown(words[1])}. Use numeric, string, date or "
            "{a,b}, and put quotes around a name with spaces."
        )
    if "}" not in rest:
        raise ValueError(f"{where} has no }} after its values.")
    levels = [unquoted(word) for word in rest[: rest.index("}")]]
    if len(set(levels)) < len(levels):
        raise ValueError(f"{where} lists a value twice: {listed(levels, 10)}.")
    return Attribute(name, "category", levels)


def _date_pattern(text: str, where: str) -> DatePattern:
    try:
        return DatePattern(text)
    except ValueError as fault:
        raise ValueError(
            f"{where} has {fault} in its date format, which is not supported."
        ) from None
