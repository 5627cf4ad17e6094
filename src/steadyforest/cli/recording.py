"""Recording how a command fitted a model, so that anyone can do it again."""

import hashlib
import shlex
from dataclasses import fields
from pathlib import Path
from typing import Any

from steadyforest import __version__
from steadyforest.cli.options import Roles
from steadyforest.cli.printing import NOTICES
from steadyforest.forest.provenance import Provenance

_OPPOSITES = {
    "--day-first": "--month-first",
    "--find-groups": "--no-groups",
    "--calibrate": "--no-calibrate",
}


def provenance_of(
    file: Path,
    n_rows: int,
    roles: Roles,
    test_after: str | None,
    *flags: Any,
    start: tuple[str, ...] = ("fit",),
) -> Provenance:
    """`flags` are the dataclasses of all other flags that shape the model."""
    words = ["steadyforest", *start, file.name]
    words += [word for group in (*flags, roles) for word in _typed(group)]
    words += ["--test-after", test_after] if test_after else []
    command = shlex.join(words)
    known = (file.name, sha256_of(file), command, roles.groups, roles.weights, test_after)
    return Provenance(__version__, n_rows, *known, tuple(NOTICES))


def sha256_of(file: Path) -> str | None:
    """Return what `sha256sum` prints, or None for what cannot be read twice."""
    if str(file) == "-" or not file.is_file():
        return None
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _typed(group: Any) -> list[str]:
    words = []
    for field in fields(group):
        flag, value = f"--{field.name.replace('_', '-')}", getattr(group, field.name)
        if field.name == "jobs" or (value == field.default and field.name != "seed"):
            continue
        if isinstance(value, bool):
            words.append(flag if value else _OPPOSITES[flag])
        else:
            for one in value if isinstance(value, list) else [value]:
                words += [flag, str(one)]
    return words
