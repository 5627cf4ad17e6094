"""The files and folders that `audit` and `profile` are given. Import this inside a command."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from steadyforest.cli.printing import notice
from steadyforest.tables.names import find_column
from steadyforest.tables.reading import read_table

_SUFFIXES = (".arff", ".csv", ".data", ".ods", ".parquet", ".tsv", ".xls", ".xlsx")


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
