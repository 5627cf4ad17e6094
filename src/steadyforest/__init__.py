"""Accurate random forests that measure their own seed noise, and cut it."""

import re
from importlib import import_module
from pathlib import Path

__version__ = "0.3.0"

# The public names are in __init__.pyi. They load on first use, so that `--help` is instant and
# `load_predictor` needs nothing but NumPy.
_STUB = Path(__file__).with_suffix(".pyi").read_text("utf-8")
_MODULES = {name: module for module, name in re.findall(r"from (\S+) import \(?\s*(\w+)", _STUB)}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _MODULES[name] == ".":
        return import_module(f".{name}", __name__)
    value = globals()[name] = getattr(import_module(_MODULES[name], __name__), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
