"""Keeping an audit's finished fits, under a digest of all that they depend on."""

import hashlib
import inspect
import io
import os
import pickle
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from steadyforest._utils.files import expanded

_CONSTANT = (bool, int, float, str, bytes, tuple, FunctionType)
_SECONDS_BETWEEN_WRITES = 1.0
_TABLE = """CREATE TABLE IF NOT EXISTS fits (
    key BLOB, fold INTEGER, seed INTEGER, score REAL, predictions BLOB,
    PRIMARY KEY (key, fold, seed)
)"""


def fingerprint(*settings: Any) -> bytes:
    """Return a digest that is the same in every process for the same settings and code."""
    buffer = io.BytesIO()
    try:
        _Describer(buffer).dump((_own_source(), settings))
    except (pickle.PicklingError, TypeError, ValueError, RecursionError) as error:
        raise ValueError(
            f"Runs cannot be kept for settings that cannot be pickled ({error}). "
            "Run the audit without a cache."
        ) from error
    return hashlib.sha256(buffer.getvalue()).digest()[:16]


@cache
def _own_source() -> bytes:
    """Two installs from git can share a version number and grow different trees."""
    files = sorted(Path(__file__).parents[2].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()


class _Describer(pickle.Pickler):
    """Pickle knows functions and classes by name alone, so an edited one would look unchanged.

    Here a library's carry its version, and the user's own carry their code.
    """

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=4)
        self.fast = True  # No memo: equal values give equal bytes, whether shared or not.
        self.described: set[Any] = set()

    def persistent_id(self, thing: Any) -> Any:
        if isinstance(thing, set | frozenset):
            return sorted(map(fingerprint, thing))
        if isinstance(thing, ModuleType):
            return thing.__name__
        if isinstance(thing, CodeType):
            return thing.co_code, thing.co_consts, thing.co_names
        if not isinstance(thing, type | FunctionType):
            return None
        name = f"{thing.__module__}.{thing.__qualname__}"
        package = name.partition(".")[0]
        version = getattr(sys.modules.get(package), "__version__", None)
        released = package in sys.stdlib_module_names or (version and package != "__main__")
        if thing in self.described or (released and "<" not in name):
            return name, str(version)
        self.described.add(thing)
        return name, _class_parts(thing) if isinstance(thing, type) else _function_parts(thing)


def _class_parts(cls: type) -> tuple[Any, ...]:
    """An estimator's settings are its parameters; lists and the like around it are its state."""
    # Python 3.14 keeps annotations in a function, which holds all of the class's namespace.
    own = [member for name, member in vars(cls).items() if name != "__annotate_func__"]
    own = [getattr(member, "__func__", member) for member in own]
    own = [member.fget if isinstance(member, property) else member for member in own]
    methods = [_function_parts(m, _CONSTANT) for m in own if isinstance(m, FunctionType)]
    with suppress(OSError, TypeError):  # Typed at a prompt or in a notebook.
        source = inspect.getsource(cls)
        if f"class {cls.__name__}" in source:  # Since Python 3.13, it may be some other lines.
            return cls.__bases__, methods, source
    return cls.__bases__, methods, [m for m in own if isinstance(m, _CONSTANT)]


def _function_parts(function: FunctionType, globals_of_type: Any = object) -> tuple[Any, ...]:
    read = [function.__globals__.get(name) for name in _names(function.__code__)]
    return (
        function.__code__,
        function.__defaults__,
        function.__kwdefaults__,
        [cell.cell_contents for cell in function.__closure__ or ()],
        [value for value in read if isinstance(value, globals_of_type)],
    )


def _names(code: CodeType) -> list[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*code.co_names, *(name for part in inner for name in _names(part))]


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
