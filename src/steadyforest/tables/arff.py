"""Reading ARFF, the format of WEKA."""

import io
import math
import re
from datetime import datetime
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steadyforest._words import listed, shown, text_holds
from steadyforest.tables.arff_syntax import Attribute, Lines, read_header, tokens, unquoted
from steadyforest.tables.columns import Values
from steadyforest.tables.grid import without
from steadyforest.tables.limits import check_shape
from steadyforest.tables.names import distinct, select
from steadyforest.tables.options import Options
from steadyforest.tables.typed import convert_typed

_NEEDS_TOKENS = re.compile(r"""[{}%'"]|[^ -~\t\n]""")
_OMITTED_DATE = "\0"  # In a sparse row it is 0, the start of 1970, which no format need spell.
_BLOCK = 1 << 20


class RowWeights(tuple[float, ...]):
    """A weight for each row. pandas copies and compares `attrs` all the time; this is cheap."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


def read_arff(data: bytes, options: Options) -> tuple[dict[str, Values], RowWeights | None]:
    """Return the typed columns of ARFF text in UTF-8, and the row weights if there are any."""
    lines = enumerate(io.TextIOWrapper(io.BytesIO(data), encoding="utf-8"), 1)
    attributes = read_header(lines)
    n_lines = data.count(b"\n") or data.count(b"\r")
    check_shape(n_lines - len(attributes), len(attributes))
    chosen = select(distinct([attribute.name for attribute in attributes]), options)
    cells, rows, weights = _read_rows(lines, attributes)
    table = {}
    for position, name, kind in chosen:
        attribute = attributes[position]
        text = cells.take(np.arange(position, len(cells), len(attributes))).cast(pa.string())
        if options.missing:
            text = without(text, pc.is_in(text, pa.array(options.missing)))
        values = text if kind == "text" else _parse(attribute, text, rows)
        levels = attribute.levels
        if attribute.kind == "text":
            levels = sorted(pc.unique(text).drop_null().to_pylist())
            levels = None if kind is None and text_holds(levels) else levels
        table[name] = convert_typed(name, values, rows, kind, options, levels)
    return table, RowWeights(weights) if any(weight != 1 for weight in weights) else None


def _read_rows(
    lines: Lines, attributes: list[Attribute]
) -> tuple[pa.Array, np.ndarray, list[float]]:
    """Return all cells, row after row, and each row's line number and weight."""
    zeros = {"number": "0", "date": _OMITTED_DATE}
    omitted = [a.levels[0] if a.levels else zeros.get(a.kind) for a in attributes]
    blocks, numbers, weights = [], [], []
    block: list[str | None] = []
    for number, line in lines:
        plain = not _NEEDS_TOKENS.search(line)
        words = line.replace(",", " ").split() if plain else tokens(line, number)
        if not words:
            continue
        weight = 1.0
        if len(words) > 3 and words[-3] == "{" and words[-1] == "}":
            weight, words = _weight(words[-2], number), words[:-3]
        if words[0] == "{":
            block += _sparse_row(words, omitted, number)
        elif len(words) != len(attributes) or (not plain and ("{" in words or "}" in words)):
            raise ValueError(
                f"Line {number} has {len(words)} values for {len(attributes)} attributes, or a "
                "stray brace. Write ? for a missing value, and put quotes around text with spaces."
            )
        elif plain and "?" not in words:
            block += words
        else:
            block += map(_cell, words)
        numbers.append(number)
        weights.append(weight)
        if len(block) >= _BLOCK:
            blocks.append(pa.array(block, pa.large_string()))
            block = []
    blocks.append(pa.array(block, pa.large_string()))
    return pa.concat_arrays(blocks), np.array(numbers), weights


def _cell(token: str) -> str | None:
    return None if token == "?" else unquoted(token)


def _weight(token: str, number: int) -> float:
    try:
        if 0 <= (weight := float(token)) < math.inf:
            return weight
    except ValueError:
        pass
    raise ValueError(f"Line {number} has the weight {shown(token)}; it must be 0 or more.")


def _sparse_row(words: list[str], omitted: list[str | None], number: int) -> list[str | None]:
    pairs = words[1:-1]
    if words[-1] != "}" or len(pairs) % 2 or "{" in pairs or "}" in pairs:
        raise ValueError(f"Line {number} is not a sparse row of the form {{index value, ...}}.")
    row, last = omitted.copy(), -1
    for index, token in zip(pairs[::2], pairs[1::2], strict=True):
        if not (index.isdecimal() and len(index) < 10 and last < int(index) < len(row)):
            raise ValueError(
                f"Line {number} has the index {shown(index)}. Indices must rise, "
                f"from 0 to at most {len(row) - 1}."
            )
        last = int(index)
        row[last] = _cell(token)
    return row


def _parse(attribute: Attribute, text: pa.Array, rows: np.ndarray) -> pa.Array:
    """Return a column as its declared type, or refuse the first value that is not of it."""

    def refusal(cell: str, wanted: str) -> ValueError:
        line = rows[pc.index(text, cell).as_py()]
        return ValueError(
            f"Line {line} has {shown(cell)} for {shown(attribute.name)}, which takes {wanted}. "
            "Correct it, or write ? for a missing value."
        )

    if attribute.kind == "text":
        return text
    if attribute.levels is not None:
        known = pc.is_in(text, pa.array([*attribute.levels, None], pa.string()))
        if len(unknown := text.filter(pc.invert(known))):
            raise refusal(unknown[0].as_py(), f"only {listed(attribute.levels, 10)}")
        return text
    if attribute.kind == "number":
        try:
            return text.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    coded, values = text.dictionary_encode(), []
    is_number = attribute.kind == "number"
    for cell in coded.dictionary.to_pylist():
        try:
            values.append(_java_number(cell) if is_number else _date(cell, attribute))
        except (ValueError, OverflowError):
            wanted = "numbers" if is_number else f"dates of the form {attribute.dates.text}"
            raise refusal(cell, wanted) from None
    zone = "UTC" if "zone" in attribute.dates.expression.groupindex else None
    kind = pa.float64() if is_number else pa.timestamp("us", zone)
    return pa.array(values, kind).take(coded.indices)


def _java_number(cell: str) -> float:
    """Java allows padding and a final d or f, and no underscores."""
    return float(re.sub(r"(?<=[0-9.])[dDfF]$", "", cell.strip()).replace("_", "?"))


def _date(cell: str, attribute: Attribute) -> datetime:
    return datetime(1970, 1, 1) if cell == _OMITTED_DATE else attribute.dates.read(cell)
