"""From a command's file and flags to its data. This imports pandas: import it inside a command."""

import atexit
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from steadyforest._utils.table_format import TableFormat
from steadyforest._utils.text import listed, shown
from steadyforest.analysis.validation.leaks import warn_about_traps
from steadyforest.cli.options import Outcome, Reading, Roles
from steadyforest.cli.roles import (
    TargetColumns,
    exposure_in,
    groups_in,
    keeping,
    set_aside,
    survival_columns,
    weights_in,
)
from steadyforest.data.dataset import Dataset
from steadyforest.data.exposure import FROM_FILE, per_unit
from steadyforest.data.identifiers import find_identifiers
from steadyforest.data.markers import AS_GIVEN, refuse_markers
from steadyforest.data.schema import Schema
from steadyforest.data.task import Task
from steadyforest.io.tables.options import (
    KINDS,
    DeclaredType,
    IfPresent,
    Options,
    find_column,
    folded,
)
from steadyforest.io.tables.reading import read_file
from steadyforest.io.tables.source import read_bytes
from steadyforest.io.tables.target import as_target, rows_with_target
from steadyforest.model.forest import Model
from steadyforest.present.terminal import notice
from steadyforest.tasks.classification import Classification
from steadyforest.tasks.regression import Regression
from steadyforest.tasks.survival import Survival

# What becomes of a category that a model lacks. One that is kept still counts as missing to it.
Unseen = Literal["masked", "kept", "learned"]
_NO_ROLES = Roles()
_TARGET_COLUMNS = {Survival.task: survival_columns}  # Other tasks take one column.


class Labelled(NamedTuple):
    """The rows of a table that have a target. The index is their place in the table, from 0."""

    X: pd.DataFrame
    y: Any  # a series or, for survival, a frame of event and time
    weights: np.ndarray | None
    kind: type[Task]
    groups: pd.Series | None = None
    aside: Any = None  # a frame of the columns that flags name, such as --by
    exposure: pd.Series | None = None

    def per_unit(self) -> "Labelled":
        """Return the rows with the target for one unit of exposure, which is in the weights."""
        if self.exposure is None:
            return self
        if self.kind is not Regression:
            raise ValueError("--exposure is for counts and amounts.")
        y, weights, _ = per_unit(self.y.to_numpy(float)[None], self.weights, self.exposure)
        return self._replace(
            y=pd.Series(y[0], self.y.index, name=self.y.name), weights=weights, exposure=None
        )

    def groups_or(self, roles: Roles) -> Any:
        """Return `groups` as the estimators take it."""
        return roles.find_groups if self.groups is None else self.groups

    def take(self, rows: np.ndarray) -> "Labelled":
        """Return the rows that are marked."""
        by_row = {k: v for k, v in self._asdict().items() if k != "kind" and v is not None}
        return self._replace(**{name: part[rows] for name, part in by_row.items()})


def read(path: Path, reading: Reading, **more: Any) -> pd.DataFrame:
    """Read a table as the flags say. `more` holds further `Options`."""
    keywords = {name: value for name, value in asdict(reading).items() if value is not None} | more
    keywords["types"] = more.get("types", {}) | kinds_in(reading.types or ())
    return read_file(path, Options.of(**keywords))


def readable_twice(path: Path) -> Path:
    """Return the path or, for a pipe, that of a copy which lasts as long as the command."""
    if str(path) != "-" and (path.is_file() or not path.exists()):
        return path
    copy = Path(tempfile.mkdtemp()) / "input"
    atexit.register(shutil.rmtree, copy.parent, ignore_errors=True)
    copy.write_bytes(read_bytes(str(path)))
    return copy


def read_outcome(
    path: Path,
    outcome: Outcome,
    reading: Reading,
    roles: Roles = _NO_ROLES,
    also: Sequence[str] = (),
) -> Labelled:
    """Read a table to learn from. The columns in `also` are kept aside, even if dropped."""
    timed = any(name is not None for name in (outcome.time, outcome.event, outcome.entry))
    if timed and (outcome.target or outcome.task):
        raise ValueError("--time and --event are the target. Leave out --target and --task.")
    columns = survival_columns(None, outcome) if timed else None
    types = _types_of(roles) | (columns.types if columns else {})
    needed = [*roles.columns.values(), *also]
    whole = read(path, keeping(reading, needed), types=types)
    weights = whole.attrs.pop("weights", None)
    table, aside = set_aside(whole, reading, roles, also)
    if outcome.target and folded(outcome.target) in map(folded, needed[: len(needed) - len(also)]):
        raise ValueError("The target cannot also be --groups, --weights or --exposure.")
    if columns:
        data = Labelled(*columns.split(table), None, Survival)
    else:
        data = labelled(
            table, outcome.target, outcome.task or ("regression" if roles.exposure else None)
        )
    if data.kind is not Survival:
        _check_markers(data.y, reading)
    weights = None if weights is None else np.asarray(weights)[data.X.index]
    return _with_roles(data._replace(weights=weights), aside, roles)


def read_to_score(
    path: Path,
    model: Model | Dataset,
    outcome: Outcome,
    reading: Reading,
    roles: Roles = _NO_ROLES,
    also: Sequence[str] = (),
    unseen: Unseen = "kept",
) -> Labelled:
    """Read a model's columns and its target, from the rows that have one."""
    schema = model.schema
    columns = target_columns(model.target, outcome)
    more = dict.fromkeys(filter(None, [*also, roles.groups])) | _types_of(roles) | columns.types
    table = read_for_model(path, schema, keeping(reading, more), more, unseen)
    X, y = columns.split(require_rows(table, path))
    X, y.attrs[AS_GIVEN] = model_columns(X, schema), _is_typed(y, reading)
    found, present = {}, set(map(folded, table.columns))
    for role, name in roles.columns.items():
        if folded(name) in present:
            found[role] = name
        else:
            notice(f"{path.name} has no column {shown(name)}, so it is read without {role}.")
    roles = Roles(found.get("groups"), found.get("weights"), found.get("exposure"))
    return _with_roles(Labelled(X, y, None, type(model.target)), table, roles)


def target_columns(target: Task, outcome: Outcome) -> TargetColumns:
    return _TARGET_COLUMNS.get(target.task, _one_column)(target, outcome)


def _is_typed(y: Any, reading: Reading) -> bool:
    return folded(getattr(y, "name", "")) in map(folded, kinds_in(reading.types or ()))


def _check_markers(y: pd.Series, reading: Reading) -> None:
    """Refuse a numeric target that holds a code for a missing value, such as -999."""
    y.attrs[AS_GIVEN] = _is_typed(y, reading)
    if y.dtype.kind in "iuf":
        refuse_markers(y.to_numpy(float)[None], y)


def _types_of(roles: Roles) -> dict[str, DeclaredType]:
    return {name: kind for name, kind in roles.types.items() if kind}


def _with_roles(data: Labelled, aside: pd.DataFrame, roles: Roles) -> Labelled:
    aside = aside.loc[data.X.index]
    weights = weights_in(aside, roles.weights) if roles.weights else data.weights
    groups, exposure = groups_in(aside, roles.groups), exposure_in(aside, roles.exposure)
    data.y.attrs[FROM_FILE] = True
    return data._replace(weights=weights, groups=groups, aside=aside, exposure=exposure)


def _one_column(target: Task, outcome: Outcome) -> TargetColumns:
    name = outcome.target or target.name
    if name is None or target.n_outputs > 1:
        raise ValueError("The model must have one target, named by --target if it had no name.")

    def split(table: pd.DataFrame) -> tuple[pd.DataFrame, Any]:
        table = table[rows_with_target(table, find_column(table, name))]
        return table, table[find_column(table, name)]

    return TargetColumns({name: target.classes[0].tolist() if target.classes else "number"}, split)


def read_with_ids(
    path: Path, reading: Reading, ids: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the columns to pass through, as they are written, and the rest."""
    table = read(path, reading, types=dict.fromkeys(ids, "text"), keep_empty_rows=True)
    require_rows(table, path)
    names = [find_column(table, name) for name in ids]
    return table[names], table.drop(columns=names)


def read_like(
    path: Path,
    schema: Schema,
    reading: Reading,
    columns: list[str],
    types: Mapping[str, DeclaredType],
) -> pd.DataFrame:
    """Read every row of some columns as the model's table was, unless a flag says otherwise."""
    usual = schema.table_format or TableFormat()
    spared = {schema.name(j) for j in schema.left_out}
    dropped = {folded(part) for one in reading.drop or () for part in (one, *one.split(","))}
    wanted = [
        IfPresent(name) if name in spared else name
        for name in columns
        if name not in spared or folded(name) not in dropped
    ]
    types = {IfPresent(name) if name in spared else name: kind for name, kind in types.items()}
    table = read(path, reading, types=types, columns=wanted, keep_empty_rows=True, usual=usual)
    for place, name in enumerate(columns):
        if name in spared and name not in table:
            table.insert(min(place, table.shape[1]), name, np.nan)
    return table


def typed_as(schema: Schema, names: Sequence[str]) -> dict[str, DeclaredType]:
    special = dict.fromkeys(schema.durations, "duration") | dict.fromkeys(
        schema.empty | schema.text, "text"
    )
    return {
        name: special.get(j) or schema.levels.get(j) or schema.kind(j)
        for j, name in enumerate(names)
    }


def labelled(table: pd.DataFrame, target: str | None, task: str | None = None) -> Labelled:
    """Split off the target, by default the last column, and warn of traps."""
    if table.shape[1] < 2 or not len(table):
        raise ValueError(
            "The table needs rows, a target and at least one other column, but has "
            f"{len(table):,} rows and the columns {listed(table.columns)}. If those should be "
            "several, name the mark between them with --separator."
        )
    name = table.columns[-1] if target is None else find_column(table, target)
    known, weights = rows_with_target(table, name), table.attrs.pop("weights", None)
    table = table if known.all() else table[known]
    y, classifying = as_target(table[name], task)
    X = table.drop(columns=name)
    warn_about_traps(table.drop(columns=X.columns[find_identifiers(X)]), name)
    weights = None if weights is None else np.asarray(weights)[known]
    return Labelled(X, y, weights, Classification if classifying else Regression)


def read_for_model(
    path: Path,
    schema: Schema,
    reading: Reading,
    also: Mapping[str, DeclaredType | None] | None = None,
    unseen: Unseen = "masked",
) -> pd.DataFrame:
    """Read the columns that a model knows, typed as in training, and then those in `also`.

    A kind of None is found from the cells. Every row is kept. Categories that the model has
    not seen are counted in a notice.
    """
    also = also or {}
    names = list(schema.names or _names_by_position(path, schema, reading, also))
    types = typed_as(schema, names)
    own = set(map(folded, names))
    others = {folded(name): name for name in also if folded(name) not in own}.values()
    types |= {name: kind for name in others if (kind := also[name]) is not None}
    table = read_like(path, schema, reading, [*names, *others], types)
    table.attrs.pop("weights", None)
    for name in filter(lambda name: not isinstance(name, IfPresent), also):
        if table[find_column(table, name)].isna().all():  # Perhaps an identifier that it lacks.
            read_like(path, replace(schema, left_out=frozenset()), reading, [name], {})
    for j in sorted(schema.levels.keys() - schema.text):
        column, levels = table[names[j]], schema.levels[j]
        known = _without_unseen(column, levels, unseen == "learned")
        table[names[j]] = known if unseen == "masked" else typed_like(column, levels)
    return table


def model_columns(table: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Return the model's own columns of what `read_for_model` gave."""
    X = table.iloc[:, : schema.n_columns]
    return X if schema.names else X.set_axis(range(schema.n_columns), axis=1)


def require_rows(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    if not len(table):
        raise ValueError(f"{path} has no rows below its header. Give a table that has some.")
    return table


def typed_like(column: pd.Series, levels: Sequence[object]) -> pd.Series:
    """Where the known levels are numbers, make new ones numbers too, or else missing."""
    if any(isinstance(level, str) for level in levels):
        return column
    new = [one for one in column.dropna().unique() if isinstance(one, str)]
    if not new:
        return column
    numbers = {text: np.array(pd.to_numeric(text, errors="coerce")).item() for text in new}
    return column.astype(object).map(lambda cell: numbers.get(cell, cell)).astype("category")


def kinds_in(settings: Sequence[str]) -> dict[str, str]:
    types = {}
    for setting in settings:
        name, _, kind = setting.rpartition("=")
        if not name or kind.strip().lower() not in KINDS:
            raise ValueError(
                f"--types takes COLUMN=TYPE, with one of {listed(KINDS)}, not {shown(setting)}."
            )
        types[name] = kind.strip().lower()
    return types


def _names_by_position(
    path: Path, schema: Schema, reading: Reading, also: Iterable[str]
) -> list[str]:
    table = read(path, reading, types=dict.fromkeys(also, "text"))
    names = list(table.columns.drop([find_column(table, name) for name in also]))
    if len(names) != schema.n_columns:
        raise ValueError(
            f"The model was fitted on {schema.n_columns} columns without names, so it takes them "
            f"in order, but {path} has {len(names)}. Leave the others out with --drop."
        )
    return names


def _without_unseen(column: pd.Series, levels: Sequence[object], learned: bool) -> pd.Series:
    unseen = column.notna() & ~column.isin(levels)
    if unseen.any():
        notice(
            f"Column {shown(column.name)} has a category that the model has not seen in "
            f"{unseen.sum():,} of {len(column):,} rows: {listed(column[unseen].unique())}. "
            + ("The new trees learn it." if learned else "Those cells count as missing.")
        )
    return column.mask(unseen)
