"""Compiled kernels on disk. Whatever happens to these files, it may only cost time.

Numba's own cache does not promise that. It watches only a function's own source file, trusts what
it reads, and numbers its files in an index without a lock, so that two processes can file different
code under one number. Here each compiled version is one file, named by all that it depends on.

A kernel is looked for in the user's cache, and then among those shipped in the package.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs

from steadyforest.kernels.internals import CompileResultCacheImpl, dumps
from steadyforest.kernels.processors import SHIPPED, feature_string, levels_within

_config: Any = numba.config
_SETTINGS = (
    "BOUNDSCHECK",
    "OPT",
    "LOOP_VECTORIZE",
    "SLP_VECTORIZE",
    "DEBUGINFO_DEFAULT",
    "USING_SVML",
)
_CHECKSUM_SIZE = hashlib.sha256().digest_size


def compiler_settings() -> str:
    """Describe those of Numba's settings that change the code it makes."""
    return repr([getattr(_config, name, None) for name in _SETTINGS])


class KernelCache(CompileResultCacheImpl):
    """The compiled versions of one kernel. Only `reduce` and `rebuild` are Numba's."""

    cache_path = None  # A dispatcher's `stats` asks for it.

    def __init__(self, name: str, source_hash: str | None) -> None:
        self._name, self._source_hash = name, source_hash

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the kernel compiled for these types, or None: Numba then compiles and saves it."""
        context.refresh()
        for path in self._paths(signature, context) + self._shipped_paths(signature, context):
            with contextlib.suppress(Exception):  # Unpickling can raise anything.
                saved_signature, reduced = pickle.loads(_read(path))
                if saved_signature == signature:  # Different types can share a name.
                    return self.rebuild(context, reduced)
        _say_once("compiling what this job needs, once for this machine. It may take a minute.")
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        """Keep a compiled kernel in the first folder that takes it."""
        for path in self._paths(signature, result.target_context):
            with contextlib.suppress(Exception):
                # Addresses in this process would mean nothing to the next.
                if not result.library.has_dynamic_globals:
                    _write(path, dumps((signature, self.reduce(result))))
                return
        _say_once(
            "the compiled code could not be saved, so the next run will compile again. "
            "Set NUMBA_CACHE_DIR to a writable folder with free space."
        )

    def _paths(self, signature: Any, context: Any) -> list[Path]:
        if self._source_hash is None:
            return []
        file = self._file(signature, context.codegen().magic_tuple())
        return [folder / file for folder in _folders()]

    def _shipped_paths(self, signature: Any, context: Any) -> list[Path]:
        """List the versions that this processor can run, the fastest first."""
        if self._source_hash is None or _config.CPU_NAME:  # The user asked for other code.
            return []
        platform, _, features = own = context.codegen().magic_tuple()
        levels = [(platform, level, feature_string(level)) for level in levels_within(features)]
        return [SHIPPED / "steadyforest" / self._file(signature, it) for it in [own, *levels]]

    def _file(self, signature: Any, processor: tuple[str, str, str]) -> str:
        python = EXTENSION_SUFFIXES[0]  # Names the minor version and the binary interface.
        versions = (python, numba.__version__, llvmlite.__version__, np.__version__.split(".")[0])
        key = (self._source_hash, signature, versions, processor, compiler_settings())
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:24]
        return f"{self._source_hash}/{self._name}-{digest}.nbc"


def _folders() -> list[Path]:
    """Return the places for the cache, best first. No other user can write there: it holds code."""
    if _config.CACHE_DIR:
        return [Path(_config.CACHE_DIR) / "steadyforest"]
    folders = [Path(__file__).with_name("__pycache__") / "steadyforest"]
    with contextlib.suppress(RuntimeError):  # Without a home, this raises or gives a relative path.
        folders.insert(0, platformdirs.user_cache_path("steadyforest", appauthor=False))
    return [folder for folder in folders if folder.is_absolute()]


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


def _read(path: Path) -> bytes:
    """Return what `_write` wrote. Damaged machine code would crash, or give wrong answers."""
    stored = path.read_bytes()
    content = stored[_CHECKSUM_SIZE:]
    if stored[:_CHECKSUM_SIZE] != _checksum(path, content):
        raise ValueError(f"{path} is damaged.")
    return content


def _write(path: Path, content: bytes) -> None:
    """Replace the file in one step, so that other processes see all of it or none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{os.urandom(8).hex()}.part")
    try:
        temporary.write_bytes(_checksum(path, content) + content)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@functools.cache
def _say_once(message: str) -> None:
    with contextlib.suppress(OSError):  # The log may be on the same full disk.
        print(f"steadyforest: {message}", file=sys.stderr)
