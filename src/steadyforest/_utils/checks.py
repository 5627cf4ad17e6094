"""Checking parameters and the size of a request, and warning the user."""

import math
import os
import sys
import warnings
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from importlib import import_module
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

LARGEST = 2**31 - 1
_GO_BETWEENS = {"steadyforest", "sklearn", "joblib", "contextlib", "functools"}
MAX_ROWS = 200_000_000  # A tree has up to twice as many nodes, numbered in 31 bits.
MAX_COLUMNS = 20_000_000
MAX_SLOTS = 50_000  # Classes or outputs. Leaves number them in 16 bits.
MAX_TREES = 1_000_000


class WrongType(TypeError, ValueError):
    """Bad input for which scikit-learn raises a TypeError. All of ours is a ValueError."""


def notify(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, blaming the nearest line of the user's own code."""
    frame, level = sys._getframe(), 1  # noqa: SLF001
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in _GO_BETWEENS:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def whole(name: str, value: Any, least: int, most: int = LARGEST) -> int:
    """Check a parameter that is a whole number."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        unbounded = most == LARGEST and not (isinstance(value, Integral) and int(value) > most)
        bounds = f"from {least} up" if unbounded else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be a whole number {bounds}, not {value!r}.")
    return int(value)


def limit(name: str, value: Any, least: int) -> int:
    """Check a whole number that only bounds something, so that `sys.maxsize` means no bound."""
    return whole(name, capped(value), least)


def capped(value: Any) -> Any:
    """Bring a whole number that no table can reach into range, and leave all else."""
    return LARGEST if isinstance(value, Integral) and int(value) > LARGEST else value


def number(name: str, value: Any, least: float, most: float = math.inf) -> float:
    """Check a parameter that is a real number."""
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= most:
        bounds = f"from {least} up" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be a number {bounds}, not {value!r}.")
    return float(value)


def one_of(name: str, value: Any, choices: Collection[Any]) -> Any:
    """Check a parameter that is a choice."""
    if not any(np.ndim(value) == 0 and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def changed_parameters(estimator: Any) -> dict[str, Any]:
    """Return those that differ from the defaults, but for the seed: each tree gets its own."""
    defaults = type(estimator)().get_params(deep=False)
    return {
        name: value
        for name, value in estimator.get_params(deep=False).items()
        if name != "random_state" and not np.array_equal(value, defaults[name])
    }


@cache
def memory() -> int:
    """Return the bytes of memory of this machine or container; 64 GB if it does not say."""
    size = 64 * 10**9
    with suppress(AttributeError, ValueError, OSError):
        size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(ValueError, OSError):
        size = min(size, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return size


def check_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse what plainly cannot fit: "`what` would need ... of memory ... `remedy`."."""
    if n_bytes > memory():
        raise ValueError(
            f"{what} would need about {n_bytes / 1e9:,.1f} GB of memory, and this machine has "
            f"{memory() / 1e9:,.1f} GB. {remedy}."
        )


def check_size(n_rows: int, n_columns: int) -> None:
    for count, limit, what in ((n_rows, MAX_ROWS, "rows"), (n_columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise ValueError(
                f"X has {count:,} {what}, and the limit is {limit:,}. Use fewer {what}."
            )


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
