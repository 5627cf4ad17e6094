"""Importing the libraries that are not installed with the core."""

from importlib import import_module
from typing import Any


class MissingExtra(ImportError, ValueError):
    """Also a ValueError, so that the command line reports it as it does any mistake."""


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"This needs the package {error.name}, which is not installed. "
            f"Run: pip install 'steadyforest[{extra}]'"
        ) from None
