"""Making room in a model for the levels and classes that have come since it was fitted."""

from dataclasses import replace
from typing import Any

import numpy as np

from steadyforest._checks import notify
from steadyforest._habits import habits_of
from steadyforest._words import listed
from steadyforest.data.examples import Examples
from steadyforest.data.frames import without_arrow
from steadyforest.data.levels import new_levels
from steadyforest.data.matrix import describe, in_model_order
from steadyforest.data.schema import COLUMN_SETS, Schema
from steadyforest.data.targets import Target
from steadyforest.forest.model import Model
from steadyforest.forest.smoothing import Smoothing
from steadyforest.kernels.arrays import Ints


def wider_schema(schema: Schema, X: Any) -> Schema:
    """Add new levels after the old ones, which keep their numbers.

    A new level is then in no old tree's set of levels, and so goes where a missing value does.
    An ordered category has no room between its levels, and gains none.
    """
    schema = replace(schema, habits=habits_of(X) or schema.habits)
    if not (schema.levels or schema.empty):
        return schema
    frame = in_model_order(X, schema)
    for j in sorted(schema.ordered):
        column = without_arrow(frame.iloc[:, j]).dropna()
        if new := new_levels(column.unique(), schema.levels[j], schema.verbatim):
            notify(
                f"Column {schema.name(j)!r} has an order that lacks {listed(new)}. Those "
                "cells count as missing; fit afresh to learn them."
            )
    columns = sorted({*schema.unordered, *schema.empty} - schema.left_out)
    if not columns:
        return schema
    frame = frame.iloc[:, columns].copy()
    for place, j in enumerate(columns):
        if j in schema.levels:
            frame.isetitem(place, without_arrow(frame.iloc[:, place]).astype("category"))
    today, levels = describe(frame)[0], dict(schema.levels)
    for place, found in today.levels.items():
        old = levels.get(columns[place], ())
        levels[columns[place]] = old + new_levels(found, old, schema.verbatim)
    were_empty = [(place, j) for place, j in enumerate(columns) if j in schema.empty]
    sets: dict[str, Any] = {
        name: (getattr(schema, name) - (schema.empty - schema.left_out))
        | {j for place, j in were_empty if place in getattr(today, name)}
        for name in COLUMN_SETS
    }
    return replace(schema, levels=levels, **sets)


def joint_target(old: Target, new: Target) -> Target:
    """Return the new target with the classes of both, and with no decision if that adds any."""
    if not old.classes or not new.classes:
        return new
    ours, theirs = old.output_names(), new.output_names()
    if not set(ours) & set(theirs):
        raise ValueError(
            f"The old classes are such as {ours[0]!r}, and the new ones such as {theirs[0]!r}. "
            "Both must be of one target, with the same labels."
        )
    if set(ours) <= set(theirs):
        return new
    classes = np.union1d(old.classes[0], new.classes[0])
    return replace(new, classes=(classes,), threshold=None, chosen=None)


def slots_in(target: Target, own: Target) -> Ints:
    """Return the place of each of `own`'s slots among those of `target`."""
    if not own.classes:
        return np.arange(own.n_slots)
    slot = {label: place for place, label in enumerate(target.output_names())}
    return np.array([slot[label] for label in own.output_names()])


def with_classes_of(examples: Examples, old: Target) -> Examples:
    """Keep the classes that only the old trees know, and the target's name."""
    target = joint_target(old, replace(examples.target, name=old.name or examples.target.name))
    if not old.classes:
        return replace(examples, target=target)
    y = slots_in(target, examples.target)[examples.y.astype(np.intp)].astype(np.float64)
    return replace(examples, target=target, y=y)


def widened(model: Model, schema: Schema, target: Target) -> Model:
    """Return the same trees for a wider schema and target."""
    slots = slots_in(target, model.target)

    def spread(values: Any, usual: float) -> Any:
        wide = np.full(target.n_slots, usual)
        wide[slots] = values
        return wide

    def tilted(it: Smoothing | None) -> Smoothing | None:
        return replace(it, tilts=tuple(spread(it.tilts, 1.0).tolist())) if it and it.tilts else it

    cohorts = tuple(replace(one, smoothing=tilted(one.smoothing)) for one in model.cohorts)
    line = model.calibration
    return replace(
        model,
        schema=schema,
        target=target,
        forest=model.forest._replace(slots=slots.astype(np.uint16)[model.forest.slots]),
        bags=model.bags and replace(model.bags, cohorts=cohorts),
        smoothing=tilted(model.smoothing),
        calibration=line and replace(line, offsets=spread(line.offsets, 0.0)),
    )
