"""Handing kernels and their parts to Numba. `compiling` imports this on a kernel's first call."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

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
)

_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


class Dispatcher(CPUDispatcher):
    """What `numba.njit` would return, but with our cache."""

    def __init__(self, function: Callable[..., Any], source_hash: str | None) -> None:
        config: Any = numba.config
        if config.DISABLE_JIT:
            raise ValueError(
                "NUMBA_DISABLE_JIT is set, but steadyforest's kernels use vector instructions "
                "and cannot run as plain Python. Unset it for this process."
            )
        super().__init__(function, {}, dict(_OPTIONS))
        self._cache: Any = KernelCache(function.__name__, source_hash)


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


def part_type(function: Callable[..., Any], inline: bool) -> Any:
    """Return the Numba type through which kernels call `function`, by position.

    An argument annotated `int` arrives as int64.
    """
    hints = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]

    @functools.cache
    def compiled(settings: str, *argument_types: Any) -> Any:  # A process may change its settings.
        flags: Any = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model, flags.forceinline = False, "numpy", inline
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _part_library(target.codegen(), function.__qualname__)
        return compiler.compile_extra(
            typing, target, function, argument_types, None, flags, {}, library
        )

    class Typer(AbstractTemplate):
        key = function

        def generic(self, argument_types: Any, keywords: Any) -> Any:
            widened = [
                types.int64
                if hint is int and isinstance(given, types.Integer)
                else types.unliteral(given)
                for given, hint in zip(argument_types, hints, strict=True)
            ]
            return compiled(compiler_settings(), *widened).signature

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = compiled(compiler_settings(), *signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, arguments)

    lower_builtin(function, types.VarArg(types.Any))(call)
    cpu_target.target_context.refresh()
    return types.Function(Typer)
