"""Finished fits on disk, so that an interrupted audit resumes."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from steadyforest._atomic import expanded

_SECONDS_BETWEEN_WRITES = 1.0
_TABLE = """CREATE TABLE IF NOT EXISTS fits (
    key BLOB, fold INTEGER, seed INTEGER, score REAL, predictions BLOB,
    PRIMARY KEY (key, fold, seed)
)"""


class RunStore:
    """The score and predictions of each fit, under a key for its data and settings.

    SQLite makes each write all or nothing, and lets several audits share a folder.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._path = expanded(folder) / "runs.sqlite"
        self._waiting: list[tuple[bytes, int, int, float, bytes]] = []
        self._written = time.monotonic()
        with self._transaction() as database:
            database.execute(_TABLE)

    def finished(self, key: bytes) -> set[tuple[int, int]]:
        """Return the (fold, seed) of each fit kept under `key`."""
        with self._transaction() as database:
            return set(database.execute("SELECT fold, seed FROM fits WHERE key = ?", (key,)))

    def read(self, key: bytes) -> dict[tuple[int, int], tuple[float, bytes]]:
        """Return the score and predictions of each (fold, seed) kept under `key`."""
        query = "SELECT fold, seed, score, predictions FROM fits WHERE key = ?"
        with self._transaction() as database:
            return {row[:2]: row[2:] for row in database.execute(query, (key,))}

    def add(self, key: bytes, fold: int, seed: int, score: float, predictions: bytes) -> None:
        self._waiting.append((key, fold, seed, score, predictions))
        if time.monotonic() - self._written > _SECONDS_BETWEEN_WRITES:
            self.flush()

    def flush(self) -> None:
        with self._transaction() as database:
            database.executemany("INSERT OR IGNORE INTO fits VALUES (?,?,?,?,?)", self._waiting)
        self._waiting.clear()
        self._written = time.monotonic()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, timeout=60)) as database, database:
                yield database
        except (OSError, sqlite3.Error) as error:
            raise ValueError(
                f"Cannot keep runs in {self._path}: {error}. Choose another cache folder, "
                "or delete that file if it is damaged."
            ) from error
