"""Compiled kernels on disk. Whatever happens to these files, it may only cost time.

Numba's own cache does not promise that. It watches only a function's own source file, trusts what
it reads, and numbers its files in an index without a lock, so that two processes can file different
code under one number. Here each compiled version is one file, named by all that it depends on.
"""

import contextlib
import functools
import hashlib
import inspect
import os
import pickle
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np

from steadyforest.kernels.internals import CompileResultCacheImpl, dumps

_config: Any = numba.config
_SETTINGS = ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")
_CHECKSUM_SIZE = hashlib.sha256().digest_size


def compiler_settings() -> str:
    """Describe those of Numba's settings that change the code it makes."""
    return repr([getattr(_config, name, None) for name in _SETTINGS])


class KernelCache(CompileResultCacheImpl):
    """The compiled versions of one kernel. Only `reduce` and `rebuild` are Numba's."""

    cache_path = None  # A dispatcher's `stats` asks for it.

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = function.__name__
        self._sources: str | None = None
        # Hashed at import, since the files may be edited or upgraded before the first call.
        with contextlib.suppress(OSError):  # Without sources, nothing can be known to be fresh.
            self._sources = _fingerprint(Path(inspect.getfile(function)))

    def load_overload(self, kinds: Any, context: Any) -> Any:
        """Return the kernel compiled for these types, or None: Numba then compiles and saves it."""
        context.refresh()
        for path in self._paths(kinds, context):
            with contextlib.suppress(Exception):  # Unpickling can raise anything.
                saved_kinds, reduced = pickle.loads(_read(path))
                if saved_kinds == kinds:  # Different types can share a name.
                    return self.rebuild(context, reduced)
        _say_once("compiling what this job needs, once for this machine. It may take a minute.")
        return None

    def save_overload(self, kinds: Any, result: Any) -> None:
        """Keep a compiled kernel in the first folder that takes it."""
        for path in self._paths(kinds, result.target_context):
            with contextlib.suppress(Exception):
                # Addresses in this process would mean nothing to the next.
                if not result.library.has_dynamic_globals:
                    _write(path, dumps((kinds, self.reduce(result))))
                return
        _say_once(
            "the compiled code could not be saved, so the next run will compile again. "
            "Set NUMBA_CACHE_DIR to a writable folder with free space."
        )

    def _paths(self, kinds: Any, context: Any) -> list[Path]:
        if self._sources is None:
            return []
        versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
        key = (self._sources, kinds, versions, context.codegen().magic_tuple(), compiler_settings())
        name = f"{self._name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.nbc"
        return [folder / "steadyforest" / self._sources / name for folder in _folders()]


def _folders() -> list[Path]:
    """Return the places for the cache, best first. None is shared with strangers: it holds code."""
    if _config.CACHE_DIR:
        return [Path(_config.CACHE_DIR)]
    beside_sources = Path(__file__).with_name("__pycache__")
    try:
        return [Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"), beside_sources]
    except RuntimeError:  # There is no home directory.
        return [beside_sources]


@functools.cache
def _fingerprint(module: Path) -> str:
    """Hash a kernel module's source and that of every kernel module that it imports."""
    source = module.read_bytes()
    imports = re.findall(rb"^from steadyforest\.kernels\.(\w+) import", source, re.MULTILINE)
    used = "".join(_fingerprint(Path(__file__).with_name(f"{n.decode()}.py")) for n in imports)
    return hashlib.sha256(source + used.encode()).hexdigest()[:16]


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
    draft = path.with_name(f".{os.urandom(8).hex()}.part")
    try:
        draft.write_bytes(_checksum(path, content) + content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@functools.cache
def _say_once(message: str) -> None:
    with contextlib.suppress(OSError):  # The log may be on the same full disk.
        print(f"steadyforest: {message}", file=sys.stderr)
