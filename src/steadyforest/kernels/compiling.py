"""The decorators that compile kernels.

Kernels hold no GIL and cannot allocate: the caller supplies all memory. That makes slices and
named tuples of arrays free, since nothing is reference-counted.
"""

import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.extending import lower_builtin

from steadyforest.kernels.caching import KernelCache, compiler_settings
from steadyforest.kernels.internals import (
    AbstractTemplate,
    CPUDispatcher,
    JITCodeLibrary,
    compiler,
    cpu_target,
    global_compiler_lock,
    infer_global,
)

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep it on disk for later processes."""
    return cast(Function, _Kernel(function, {}, {"nopython": True, "nogil": True, **_OPTIONS}))


def inlined(function: Function) -> Function:
    """Compile a function that only kernels call, into each of its callers."""
    return _part(function, inline=True)


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call, and that does much work in each call."""
    return _part(function, inline=False)


class _Kernel(CPUDispatcher):
    """What `numba.njit` would return, but with our cache, and deaf to `NUMBA_DISABLE_JIT`."""

    def __init__(self, function: Callable[..., Any], *options: Any) -> None:
        super().__init__(function, *options)
        self._cache: Any = KernelCache(function)

    def compile(self, sig: Any) -> Any:
        with global_compiler_lock, _jit_enabled():
            return super().compile(sig)


class _InOtherThreads:
    """True in every thread but the one that made it."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def __bool__(self) -> bool:
        return threading.get_ident() != self._thread


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """Lift `NUMBA_DISABLE_JIT` for this thread alone, which holds the compiler's lock.

    Kernels cannot run as Python, and under that switch Numba cannot compile even its own `min`.
    """
    config: Any = numba.config
    config.reload_config()  # Or the compiler would do it halfway, after a change to `os.environ`.
    disabled = config.DISABLE_JIT
    if not disabled:
        yield
        return
    config.DISABLE_JIT = _InOtherThreads()
    try:
        yield
    finally:
        config.DISABLE_JIT = disabled


class _PartLibrary(JITCodeLibrary):
    """Code that is optimised only as part of the kernel that uses it.

    Numba would optimise and assemble a function once for itself and again for each caller above it,
    which doubles the time to compile the grower.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _part_library(codegen: Any, name: str) -> Any:
    """Return a library for a part. Without Numba's hooks, compiling is slower but as right."""
    hooks = ("_optimize_final_module", "_finalize_final_module", "_finalized")
    if all(hasattr(JITCodeLibrary, hook) for hook in hooks):
        return _PartLibrary(codegen, name)
    return codegen.create_library(name)


def _part(function: Function, inline: bool) -> Function:
    """Let kernels call `function`, by position. An argument annotated `int` arrives as int64."""
    hints = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]

    @functools.cache
    def compiled(settings: str, *kinds: Any) -> Any:  # A process may change its settings.
        flags: Any = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model, flags.forceinline = False, "numpy", inline
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _part_library(target.codegen(), function.__qualname__)
        return compiler.compile_extra(typing, target, function, kinds, None, flags, {}, library)

    class Typer(AbstractTemplate):
        key = function

        def generic(self, kinds: Any, keywords: Any) -> Any:
            widened = [
                types.int64
                if hint is int and isinstance(kind, types.Integer)
                else types.unliteral(kind)
                for kind, hint in zip(kinds, hints, strict=True)
            ]
            return compiled(compiler_settings(), *widened).signature

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = compiled(compiler_settings(), *signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, arguments)

    infer_global(function, types.Function(Typer))
    lower_builtin(function, types.VarArg(types.Any))(call)
    return function
