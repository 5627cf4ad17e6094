"""A forest of old trees and new ones, on today's rows, levels and classes."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyforest._utils.checks import notify
from steadyforest._utils.parallel import slices
from steadyforest._utils.table_format import format_of
from steadyforest._utils.text import listed
from steadyforest.data.dataset import Dataset, spread_to_groups
from steadyforest.data.fingerprint import TARGET_BITS, Fingerprint, paired, row_hashes, row_keys
from steadyforest.data.frames import without_arrow
from steadyforest.data.levels import new_levels
from steadyforest.data.matrix import Matrix, describe, in_model_order, take_rows
from steadyforest.data.schema import COLUMN_SETS, Schema
from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Bytes, Floats, Ints
from steadyforest.kernels.layout import Trees
from steadyforest.model.bags import Bags, RetainedTrees
from steadyforest.model.forest import Model
from steadyforest.model.leaf_refit import Smoothing
from steadyforest.model.storage import join_forests
from steadyforest.tasks.calibration import Calibration, calibration_type

# A row is taken out of a refitted leaf by fitting the leaf to the others. With fewer of them left
# than this, that would be another tree.
_LEAST_INTACT = 0.8
_BITS_AT_ONCE = 1 << 24


def wider_schema(schema: Schema, X: Any) -> Schema:
    """Add new levels after the old ones, which keep their numbers.

    A new level is then in no old tree's set of levels, and so goes where a missing value does.
    An ordered category has no room between its levels, and gains none.
    """
    schema = replace(schema, table_format=format_of(X) or schema.table_format)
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
    columns = sorted({*schema.unordered, *schema.empty} - schema.left_out - schema.text)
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


def with_classes_of(dataset: Dataset, old: Task) -> Dataset:
    """Keep the classes that only the old trees know, and the target's name."""
    target = replace(dataset.target, name=old.name or dataset.target.name).including(old)
    return replace(dataset, target=target, y=target.recode(dataset.y, dataset.target))


def widened(model: Model, schema: Schema, target: Task) -> Model:
    """Return the same trees for a wider schema and target."""
    slots = target.slots_of(model.target)

    def spread(values: Any, usual: float) -> Any:
        wide = np.full(target.n_slots, usual)
        wide[slots] = values
        return wide

    def with_new_classes(it: Smoothing | None) -> Smoothing | None:
        return (
            replace(it, class_factors=tuple(spread(it.class_factors, 1.0).tolist()))
            if it and it.class_factors
            else it
        )

    cohorts = tuple(
        replace(one, smoothing=with_new_classes(one.smoothing)) for one in model.cohorts
    )
    line = model.calibration
    return replace(
        model,
        schema=schema,
        target=target,
        forest=model.forest._replace(slots=slots.astype(np.uint16)[model.forest.slots]),
        bags=model.bags and replace(model.bags, cohorts=cohorts),
        smoothing=with_new_classes(model.smoothing),
        calibration=line and replace(line, offsets=spread(line.offsets, 0.0)),
    )


class Matches(NamedTuple):
    """Where today's rows were among a model's training rows."""

    places: Ints  # each of today's rows among the training rows, or -1
    intact: NDArray[np.bool_]  # whether it is there with the same target


def find_training_rows(bags: Bags | None, matrix: Matrix, y: Floats) -> Matches | None:
    """Match today's rows to the training rows. Return None if the model cannot tell."""
    if bags is None:
        return None
    keys, known = row_keys(row_hashes(matrix), y), bags.fingerprint.keys
    if known is None:  # A file of format 1 knows its rows only all together, and in their order.
        first = np.arange(min(bags.n_rows, len(keys)))
        if not bags.fingerprint.matches(Fingerprint.of(take_rows(matrix, first), y[:, first])):
            return None
        known = keys[first]
    places = paired(keys, known)
    intact = places >= 0
    spare = np.setdiff1d(np.arange(len(known)), places)
    relabelled = paired(keys[~intact] >> TARGET_BITS, known[spare] >> TARGET_BITS)
    places[~intact] = np.append(spare, -1)[relabelled]
    return Matches(places, intact)


def retained_trees(model: Model, matches: Matches | None, today: Bags) -> tuple[RetainedTrees, ...]:
    """Describe a model's bags in terms of today's rows. Added rows take the bags of `today`."""
    bags, n_rows = model.bags, today.n_rows
    if bags is None or matches is None:
        everything = np.full((model.n_members, (n_rows + 7) // 8), 255, np.uint8)
        return (RetainedTrees(everything, np.ones(n_rows, bool), np.zeros(n_rows), 1, None, True),)
    latest = RetainedTrees(
        replace(bags, cohorts=()).membership(bags.strata[-1]),
        np.ones(bags.n_rows, bool),
        bags.row_weights,
        int(np.count_nonzero(bags.row_weights)),
        model.smoothing,
        not bags.leave_rows_out,
    )
    return tuple(
        _carried_over(cohort, matches, today.membership(trees), today.units)
        for cohort, trees in zip([*bags.cohorts, latest], bags.strata, strict=True)
        if cohort.n_members
    )


def _carried_over(
    cohort: RetainedTrees, matches: Matches, lent: Bytes, groups: Any
) -> RetainedTrees:
    places, n_rows = matches.places, len(matches.places)
    known = (places >= 0) & cohort.seen[places]
    seen = spread_to_groups(known[None], groups)[0]
    in_bag = np.empty_like(lent)
    for part in slices(cohort.n_members, 1 + _BITS_AT_ONCE // max(n_rows, len(cohort.seen))):
        own = spread_to_groups(_bits(cohort.in_bag[part])[:, places] & known, groups)
        bits = np.where(seen, own, _bits(lent[part])[:, :n_rows])
        in_bag[part] = np.packbits(bits, axis=1, bitorder="little")
    weights = cohort.weights[places] * matches.intact
    carried = replace(cohort, in_bag=in_bag, seen=seen, weights=weights)
    if cohort.smoothing and carried.intact < _LEAST_INTACT:
        return replace(carried, smoothing=None, oob_unavailable=True)
    return carried


def _bits(packed: Bytes) -> NDArray[np.bool_]:
    return np.unpackbits(packed, axis=1, bitorder="little").view(bool)


def on_todays_rows(old: Model, fresh: Model, matches: Matches | None) -> Model:
    """Return the old model with bags that are about the rows of the fresh one."""
    assert fresh.bags is not None
    streams = old.bags.streams if old.bags else fresh.bags.streams
    cohorts = retained_trees(old, matches, fresh.bags)
    return replace(old, bags=replace(fresh.bags, streams=streams, cohorts=cohorts))


def mixed(old: Model, fresh: Model, n_new: int) -> Model:
    """Replace the oldest trees. `old` is from `on_todays_rows`, and has as many as `fresh`."""
    assert old.bags is not None
    assert fresh.bags is not None
    if n_new in (0, old.n_members):
        return fresh if n_new else replace(old, seed=fresh.seed)
    cohorts = tuple(
        replace(cohort, in_bag=cohort.in_bag[max(n_new - trees.start, 0) :])
        for cohort, trees in zip(old.cohorts, old.bags.strata, strict=False)
        if trees.stop > n_new
    )
    # The fresh fit's first bags are those that were lent to the trees that go.
    streams = np.concatenate([old.bags.streams[n_new:], fresh.bags.streams[:n_new]])
    parts = old.trees_of(slice(n_new, old.n_members)), fresh.trees_of(slice(0, n_new))
    return replace(
        fresh,
        forest=_joined(*parts),
        bags=replace(fresh.bags, streams=streams, cohorts=cohorts),
        calibration=calibration_between(old, fresh, n_new / old.n_members),
    )


def calibration_between(old: Model, fresh: Model, share: float) -> Calibration | None:
    """Interpolate two calibrations. One fitted anew could spend the budget by itself."""
    if old.calibration is None and fresh.calibration is None:
        return None
    plain = calibration_type(fresh.target, bool(fresh.boosting))(
        np.ones(1), np.zeros(fresh.target.n_slots)
    )
    a, b = old.calibration or plain, fresh.calibration or plain
    bounds = b.bounds
    if a.bounds is not None and bounds is not None:
        bounds = np.array([np.minimum(a.bounds, bounds)[0], np.maximum(a.bounds, bounds)[1]])
    slopes, offsets = a.slopes + share * (b.slopes - a.slopes), a.offsets
    return type(plain)(slopes, offsets + share * (b.offsets - offsets), bounds)


def _joined(old: Trees, new: Trees) -> Trees:
    """Join the trees of two fits, with the entries of both oblique bases that are in use."""
    terms = np.concatenate([old.terms, new.terms])
    terms["place"][len(old.terms) :] += len(old.basis)
    used, terms["place"] = np.unique(terms["place"], return_inverse=True)
    basis = np.concatenate([old.basis, new.basis])[used]
    return join_forests([old, new])._replace(terms=terms, basis=basis)
