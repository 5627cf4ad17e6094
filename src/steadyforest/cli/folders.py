"""Reading folders: one of Parquet files as a lazy table, or one of tables for a study."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from steadyforest._utils.checks import require
from steadyforest._utils.text import listed, shown
from steadyforest.analysis.validation.leaks import warn_about_traps
from steadyforest.cli.inputs import Labelled, kinds_in
from steadyforest.cli.options import Outcome, Reading, Roles
from steadyforest.io.tables.numerals import number_text
from steadyforest.io.tables.options import Options, find_column, select
from steadyforest.io.tables.reading import read_table
from steadyforest.io.tables.target import as_target
from steadyforest.present.terminal import notice
from steadyforest.tasks.classification import Classification
from steadyforest.tasks.regression import Regression
from steadyforest.training.dask.client import computed

_FLAGS = ("target", "task", "drop", "types", "weights", "find_groups", "metric", "test")
_ENDINGS = (".parquet", ".parq", ".pq")
_UNNAMED_INDEX = ("__index_level_", "__null_dask_index__")
_PREVIEW_ROWS, _PREVIEW_LABELS = 3000, 100
_SUFFIXES = (".arff", ".csv", ".data", ".ods", ".parquet", ".tsv", ".xls", ".xlsx")


class Folder(NamedTuple):
    """Lazy columns, and a few of their rows against which flags are checked."""

    X: Any
    y: Any
    weights: Any
    preview: Labelled


def refuse_for_folders(flags: Any) -> None:
    """Refuse those of a dataclass of flags that do not apply to a folder."""
    for name, value in vars(flags).items():
        if value is not None and name not in _FLAGS:
            raise ValueError(
                f"--{name.replace('_', '-')} does not apply to a folder. Besides the forest's "
                "settings, one takes "
                f"{', '.join('--' + flag.replace('_', '-') for flag in _FLAGS)}."
            )


def read_folder(path: Path, outcome: Outcome, reading: Reading, roles: Roles) -> Folder:
    """Return the rows that have a target."""
    table = _lazy_table(path, reading)
    weight = roles.weights and find_column(table, roles.weights)
    columns = [name for name in table.columns if name != weight]
    if len(columns) < 2:
        raise ValueError(f"{path} needs a target and another column, but has {listed(columns)}.")
    target = find_column(table, outcome.target) if outcome.target else columns[-1]
    if target == weight:
        raise ValueError("The target cannot also be --weights.")
    drawn, examples_of_labels = _preview(table[columns], target)
    rows = pd.concat([drawn, examples_of_labels], ignore_index=True)
    labels, classifying = as_target(rows[target], outcome.task)
    warn_about_traps(drawn, target)
    columns.remove(target)

    table = table.dropna(subset=[target])
    y = table[target]
    if classifying and y.dtype.kind in "iuf":  # A file with gaps has floats for whole numbers.
        is_whole = labels.dtype.kind in "iu"
        y = y.astype(labels.dtype) if is_whole else y.map(number_text, meta=(target, object))
    preview = Labelled(rows[columns], labels, None, Classification if classifying else Regression)
    return Folder(table[columns], y, table[weight] if weight else None, preview)


def _lazy_table(path: Path, reading: Reading) -> Any:
    frames = require("dask.dataframe", "dask")
    _check_files(path)
    table = frames.read_parquet(path.resolve(), index=False, parquet_file_extension=_ENDINGS)
    names = [name for name in table.columns if not str(name).startswith(_UNNAMED_INDEX)]
    chosen = select(names, Options.of(drop=reading.drop or (), types=kinds_in(reading.types or ())))
    kinds = {name: kind for _, name, kind in chosen if kind}
    if any(kind != "category" for kind in kinds.values()):
        raise ValueError(
            "For a folder, --types takes only COLUMN=category. Other types come from the files."
        )
    table = table[[name for _, name, _ in chosen]]
    return table.astype(kinds) if kinds else table


def _check_files(path: Path) -> None:
    """Refuse files whose columns or types differ. Dask would take the first file's for all."""
    files = [file for file in sorted(path.rglob("*")) if file.suffix in _ENDINGS and file.is_file()]
    if not files:
        raise ValueError(f"{path} holds no file that ends in .parquet. Name one table instead.")
    first = _types_in(files[0])
    for file in files[1:]:
        if odd := sorted(name for name, _ in first.items() ^ _types_in(file).items()):
            raise ValueError(
                f"{files[0]} and {file} do not agree on the column {shown(odd[0])}. Give all files "
                "the same columns, of the same types."
            )


def _types_in(file: Path) -> dict[str, str]:
    try:
        fields = pyarrow.dataset.dataset(file).schema
    except (pa.ArrowException, OSError):
        raise ValueError(f"{file} is not a Parquet file, or is damaged or cut short.") from None
    # How a writer stores text may vary from file to file.
    kinds = {one.name: getattr(one.type, "value_type", one.type) for one in fields}
    return {
        name: str(kind).removeprefix("large_")
        for name, kind in kinds.items()
        if not name.startswith(_UNNAMED_INDEX)
    }


def _preview(table: Any, target: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return rows that are drawn at random, and a row for each target value if those are few."""
    import dask

    n_rows = 1 + _PREVIEW_ROWS // table.npartitions
    calls = [dask.delayed(_preview_piece)(piece, target, n_rows) for piece in table.to_delayed()]
    rows, labels, sizes, n_known = zip(*computed(calls, "Checking files", True), strict=True)
    if not sum(n_known):
        raise ValueError(f"The target {shown(target)} has no values. Choose another column.")
    if n_lacking := sum(sizes) - sum(n_known):
        notice(f"Left out {n_lacking:,} of {sum(sizes):,} rows that have no {shown(target)}.")
    distinct = pd.concat(labels).drop_duplicates(target).iloc[:_PREVIEW_ROWS]
    return pd.concat(rows, ignore_index=True), distinct


def _preview_piece(piece: pd.DataFrame, target: Any, n_rows: int) -> tuple[Any, Any, int, int]:
    known = piece.dropna(subset=[target])
    rows = known.sample(min(n_rows, len(known)), random_state=0)
    firsts = np.flatnonzero(~known[target].duplicated())[:_PREVIEW_LABELS]
    return rows, known.take(firsts), len(piece), len(known)


class Source(NamedTuple):
    path: Path
    target: str | None  # if a manifest gives it


def list_tables(paths: Sequence[Path]) -> dict[str, Source]:
    """Return each table once, named by its path from the folder that holds them all."""
    found = {
        Path(os.path.normpath(source.path.absolute())): source
        for path in paths
        for source in _tables_in(path)
    }
    home = os.path.commonpath([path.parent for path in found])
    names = [_unzipped(path.relative_to(home)).with_suffix("").as_posix() for path in found]
    if len(set(names)) < len(names):
        names = [path.relative_to(home).as_posix() for path in found]
    return dict(zip(names, found.values(), strict=True))


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Say which file the notices and errors in this block concern."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: notice(f"{path}: {message}")
        try:
            yield
        except ValueError as error:
            if str(error).startswith(f"{path}: "):
                raise
            raise ValueError(f"{path}: {error}") from error


def _tables_in(path: Path) -> list[Source]:
    if not path.is_dir():
        return [Source(path, None)]
    if (path / "manifest.csv").is_file():
        found = _listed_in(path / "manifest.csv")
    else:
        found = [Source(file, None) for file in sorted(path.iterdir()) if _is_table(file)]
    if not found:
        raise ValueError(f"{path} holds no table ({', '.join(_SUFFIXES)}).")
    return found


def _listed_in(path: Path) -> list[Source]:
    with about(path):
        manifest = read_table(path)
        files = manifest[find_column(manifest, "file")].dropna()
    targets = manifest.rename(columns=str.lower).get("target", files[:0]).dropna()
    return [
        Source(path.parent / str(file), str(targets[row]) if row in targets else None)
        for row, file in files.items()
    ]


def _unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def _is_table(path: Path) -> bool:
    hidden = path.name.startswith((".", "~$"))
    return path.is_file() and not hidden and _unzipped(path).suffix.lower() in _SUFFIXES
