"""The decorators that mark kernels. Numba is imported only when one is first called.

Kernels hold no GIL and cannot allocate: the caller supplies all memory. That makes slices and
named tuples of arrays free, since nothing is reference-counted.
"""

import contextlib
import functools
import hashlib
import inspect
import re
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_loading = threading.Lock()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep it on disk for later processes."""
    return cast(Function, Kernel(function))


def inlined(function: Function) -> Function:
    """Compile a function that only kernels call, into each of its callers."""
    return cast(Function, Part(lambda: _jit().part_type(function, inline=True)))


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call, and that does much work in each call."""
    return cast(Function, Part(lambda: _jit().part_type(function, inline=False)))


def is_numba_loaded() -> bool:
    """Tell whether this process has called a kernel."""
    return "steadyforest.kernels.jit" in sys.modules


class Kernel:
    """Makes Numba's dispatcher on the first call, and forwards every call to it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.dispatcher: Any = None
        self.source_hash: str | None = None
        # Hashed at import, since the files may be edited or upgraded before the first call.
        with contextlib.suppress(OSError):  # Without its source, a kernel is not cached.
            self.source_hash = _source_hash(Path(inspect.getfile(function)))

    def __call__(self, *arguments: Any) -> Any:
        if self.dispatcher is None:
            with _loading:
                if self.dispatcher is None:
                    self.dispatcher = _jit().Dispatcher(self.function, self.source_hash)
        return self.dispatcher(*arguments)


class Part:
    """A function for kernels to call. Numba asks for its type while it compiles a caller."""

    def __init__(self, make_type: Callable[[], Any]) -> None:
        self._make_type = make_type

    @functools.cached_property
    def _numba_type_(self) -> Any:
        return self._make_type()


def _jit() -> Any:
    from steadyforest.kernels import jit

    return jit


@functools.cache
def _source_hash(module: Path) -> str:
    """Hash a kernel module's source and that of every kernel module that it imports."""
    source = module.read_bytes()
    imports = re.findall(rb"^ *from steadyforest\.kernels(?:\.| import )(\w+)", source, re.M)
    used = "".join(_source_hash(Path(__file__).with_name(f"{n.decode()}.py")) for n in imports)
    return hashlib.sha256(source + used.encode()).hexdigest()[:16]
