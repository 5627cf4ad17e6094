"""The parts of Numba that it does not promise to keep. Import them from here.

`pyproject.toml` caps Numba at the version tested. If a later one is installed anyway and lacks one
of these, the user is told so now, and not by a failure deep inside the compiler.
"""

from operator import attrgetter

import numba

__all__ = [
    "AbstractTemplate",
    "CPUDispatcher",
    "CompileResultCacheImpl",
    "JITCodeLibrary",
    "cgutils",
    "compiler",
    "cpu_target",
    "dumps",
]

REQUIREMENT = "numba>=0.61,<0.69"

try:
    from numba.core import cgutils, compiler
    from numba.core.caching import CompileResultCacheImpl
    from numba.core.codegen import JITCodeLibrary
    from numba.core.registry import CPUDispatcher, cpu_target
    from numba.core.serialize import dumps
    from numba.core.typing.templates import AbstractTemplate

    attrgetter("compile_extra")(compiler)
    attrgetter("no_compile", "no_cpython_wrapper", "no_cfunc_wrapper")(compiler.Flags)
    attrgetter("nrt", "error_model", "forceinline")(compiler.Flags)
    attrgetter("compile", "targetdescr.options._nrt")(CPUDispatcher)
    attrgetter("call_internal", "add_linking_libs")(cpu_target.target_context)
    attrgetter("do_boundscheck", "get_or_insert_function", "false_bit", "voidptr_t")(cgutils)
except (ImportError, AttributeError) as error:
    raise ValueError(
        f"steadyforest does not work with Numba {numba.__version__} ({error}). "
        f'Upgrade steadyforest, or run: pip install "{REQUIREMENT}"'
    ) from error
