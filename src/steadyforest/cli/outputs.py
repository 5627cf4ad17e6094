"""Checking where a command is to write, and writing its rows."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from steadyforest._utils.checks import whole
from steadyforest._utils.files import is_stream, real_place, replacing
from steadyforest._utils.text import visible
from steadyforest.analysis.explain.reasons import explainable, reasons_in
from steadyforest.io.tables.options import distinct
from steadyforest.io.tables.writing import write_csv
from steadyforest.present.terminal import notice


def check_writable(outputs: Iterable[Path | None], inputs: Iterable[Path] = ()) -> None:
    """Refuse now what would fail, or replace the data, only after a long job."""
    taken = list(inputs)
    for output in filter(None, outputs):
        place, replaced = real_place(output), not is_stream(output)
        if replaced and any(_is_same(output, other) for other in taken):
            raise ValueError(f"{output} is already an input or an output. Choose another name.")
        if replaced and (folder := _folder_of_tables(place, taken)):
            raise ValueError(
                f"{output} would be among the tables in {folder}. Choose another place."
            )
        if replaced and (place.is_dir() or not place.parent.is_dir()):
            raise ValueError(f"Cannot write {output}. Name a file in a folder that exists.")
        needed = [output] * output.exists() + [place.parent] * replaced
        if not all(os.access(path, os.W_OK) for path in needed):
            raise ValueError(f"There is no permission to write {output}. Choose another place.")
        taken.append(output)


def _is_same(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return real_place(one) == real_place(other)


def _folder_of_tables(place: Path, inputs: list[Path]) -> Path | None:
    """Return an input folder in which this file is read as data, or would be from then on."""
    is_table = place.suffix.lower() not in (".sf", ".html", ".json")
    return next((it for it in inputs if is_table and real_place(it) in place.parents), None)


@contextmanager
def keeping_a_copy(path: Path) -> Iterator[None]:
    """Keep what the block replaces in a file that the user did not name."""
    if not path.is_file():
        yield
        return
    copies = (path.with_stem(f"{path.stem}.{number}") for number in count(1))
    copy, old = next(one for one in copies if not one.exists()), path.read_bytes()
    with replacing(copy) as file:
        file.write(old)
    try:
        yield
    finally:
        if path.read_bytes() == old:
            copy.unlink()
        else:
            notice(f"The earlier {path} is now {copy}.")


def write_rows(passed: pd.DataFrame, result: pd.DataFrame, out: Path | None) -> None:
    """Write the columns that are passed through, then the result, whose names have priority."""
    names = distinct([*result.columns, *passed.columns])[result.shape[1] :]
    rows = pd.concat([passed.set_axis(names, axis=1).set_axis(result.index), result], axis=1)
    if out or not sys.stdout.isatty():
        write_csv(rows, out or sys.stdout)
        return
    write_csv(rows, text := io.StringIO())
    print("\n".join(map(visible, text.getvalue().split("\n"))), end="")


def reason_columns(model: Any, X: Any, top: int) -> dict[str, Any]:
    """Return the same columns whatever the rows hold. Where a row has fewer, cells are empty."""
    fitted = explainable(model, "--reasons")
    top = min(whole("--reasons", top, 1), fitted.schema.n_columns)
    table = reasons_in(fitted, X, top, sys.stderr.isatty())
    table["value"] = pd.Series(map(_as_text, table["value"]), table.index, object)
    table["toward"] = table["toward"].astype(object)  # Or a gap would turn the class 1 into 1.0.
    table["repeat_probability"] = table["repeat_probability"].round(2)
    columns = {}
    for rank in range(1, top + 1):
        part = table[table["rank"] == rank].reindex(range(len(X)))
        if rank == 1 and fitted.target.has_classes:
            columns["reasons_toward"] = part["toward"].to_numpy()
        columns[f"reason_{rank}"] = part["column"].to_numpy()
        for name in table.columns.intersection(
            ["value", "contribution", "effect", "repeat_probability", "part"]
        ):
            columns[f"reason_{rank}_{name}"] = part[name].to_numpy()
    return columns


def _as_text(value: Any) -> str | None:
    if pd.isna(value):
        return None
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
