"""A digest of estimators and scorers that changes whenever their results might."""

import hashlib
import inspect
import io
import pickle
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_CONSTANT = (bool, int, float, str, bytes, tuple, FunctionType)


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
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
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
    members = [member for name, member in vars(cls).items() if name != "__annotate_func__"]
    members = [getattr(member, "__func__", member) for member in members]
    members = [member.fget if isinstance(member, property) else member for member in members]
    methods = [_function_parts(m, _CONSTANT) for m in members if isinstance(m, FunctionType)]
    with suppress(OSError, TypeError):  # Typed at a prompt or in a notebook.
        source = inspect.getsource(cls)
        if f"class {cls.__name__}" in source:  # Since Python 3.13, it may be some other lines.
            return cls.__bases__, methods, source
    return cls.__bases__, methods, [m for m in members if isinstance(m, _CONSTANT)]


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
