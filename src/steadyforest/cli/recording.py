"""Recording how a command fitted a model, so that anyone can do it again."""

import hashlib
import shlex
from dataclasses import fields
from pathlib import Path
from typing import Any

from steadyforest import __version__
from steadyforest._words import without_cells
from steadyforest.cli.options import Roles
from steadyforest.cli.printing import NOTICES
from steadyforest.data.schema import column_names
from steadyforest.forest.model import Model
from steadyforest.forest.provenance import Provenance

_OPPOSITES = {
    "--day-first": "--month-first",
    "--find-groups": "--no-groups",
    "--calibrate": "--no-calibrate",
}


def provenance_of(
    file: Path,
    model: Model,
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
    return Provenance(__version__, n_rows, *known, tuple(notices_to_pass_on(model)))


def notices_to_pass_on(*models: Model) -> list[str]:
    """Return the notices so far for a page or a model file, which must quote no cell of a table."""
    names = [name for it in models for name in (*column_names(it.schema), it.target.name)]
    labels = [label for it in models for label in it.target.output_names()]
    return [without_cells(said, [*names, *labels]) for said in NOTICES]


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
