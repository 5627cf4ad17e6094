"""Checking parameters, and warning the user."""

import math
import sys
import warnings
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

LARGEST = 2**31 - 1
_GO_BETWEENS = {"steadyforest", "sklearn", "joblib", "contextlib", "functools"}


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
