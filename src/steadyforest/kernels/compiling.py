"""The decorators that compile and cache kernels.

Kernels hold no GIL and cannot allocate: the caller supplies all memory. That makes slices and
named tuples of arrays free, since nothing is reference-counted.
"""

import functools
import hashlib
import inspect
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import compiler, event, types
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep it on disk for later processes."""
    compiled: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    config: Any = numba.config
    chosen = config.CACHE_DIR
    try:
        # Numba watches only the function's own file, so name the folder after all that it uses.
        home = Path(chosen or _user_cache()) / "steadyforest"
        config.CACHE_DIR = str(home / _fingerprint(function.__module__.rpartition(".")[2]))
        compiled.enable_caching()
    except RuntimeError:
        pass  # No folder can be written: every process compiles for itself.
    finally:
        config.CACHE_DIR = chosen
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a function that only kernels call, into each of its callers."""
    return _part(function, inline=True)


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call, and that does much work in each call."""
    return _part(function, inline=False)


class _PartLibrary(JITCodeLibrary):
    """Code that is optimised only as part of the kernel that uses it.

    Numba would optimise and assemble a function once for itself and again for each caller above it,
    which doubles the time to compile the grower.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _part(function: Function, inline: bool) -> Function:
    """Let kernels call `function`, by position. An argument annotated `int` arrives as int64."""
    hints = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]

    @functools.cache
    def compiled(*kinds: Any) -> Any:
        flags: Any = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model, flags.forceinline = False, "numpy", inline
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _PartLibrary(target.codegen(), function.__qualname__)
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
            return compiled(*widened).signature

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = compiled(*signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, arguments)

    infer_global(function, types.Function(Typer))
    lower_builtin(function, types.VarArg(types.Any))(call)
    return function


def _user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


@functools.cache
def _fingerprint(module: str) -> str:
    """Hash a kernel module's source and that of every kernel module that it imports."""
    source = Path(__file__).with_name(f"{module}.py").read_bytes()
    imports = re.findall(rb"^from steadyforest\.kernels\.(\w+) import", source, re.MULTILINE)
    used = "".join(_fingerprint(name.decode()) for name in imports)
    return hashlib.sha256(source + used.encode()).hexdigest()[:16]


class _CompileNotice(event.Listener):
    """Explains the pause, once in a process."""

    said = False

    def on_start(self, event: Any) -> None:
        if not self.said and event.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.said = True
            print(
                "steadyforest: compiling for this machine. This takes up to half a minute, once.",
                file=sys.stderr,
            )

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
