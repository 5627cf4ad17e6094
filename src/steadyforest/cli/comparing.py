"""Reading a table for two models, and what `compare` prints and writes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.table_format import TableFormat
from steadyforest._utils.text import listed, without_cells
from steadyforest.analysis.retraining.compare import Comparison, Side, comparison_of, target_of_both
from steadyforest.cli.inputs import model_columns, read_for_model, require_rows, target_columns
from steadyforest.cli.options import Outcome, Reading, Roles
from steadyforest.cli.roles import exposure_in, groups_in, keeping, weights_in
from steadyforest.cli.scores import sha256_of, with_roles_of
from steadyforest.data.schema import Schema
from steadyforest.io.tables.options import IfPresent, find_column, folded
from steadyforest.model.fitted import FittedForest
from steadyforest.present.changes import change_listing, comparison_lines, flow_listing
from steadyforest.present.summaries import print_drift, records
from steadyforest.present.terminal import NOTICES, notice, print_json, print_lines, print_listing


def compare_on(
    models: list[FittedForest],
    file: Path,
    outcome: Outcome,
    reading: Reading,
    roles: Roles,
    ids: list[str],
) -> tuple[Comparison, pd.DataFrame, pd.DataFrame]:
    """Compare two models on a file. Also return its table, and the columns to pass through."""
    old, new = models
    target, roles = target_of_both(old.target, new.target), with_roles_of(new, roles)
    target, optional = replace(target, name=target.name or old.target.name), outcome == Outcome()
    columns = None
    if not optional or (target.name and not target.scored_in_pairs):  # That takes --event.
        columns = target_columns(target, outcome)
    types = columns.types if columns else {}
    roles = replace(roles, exposure=roles.exposure and IfPresent(roles.exposure))
    more: dict[str, Any] = {IfPresent(k) if optional else k: kind for k, kind in types.items()}
    more = dict.fromkeys(ids, "text") | more | roles.types
    table = earlier = read_for_model(file, new.schema, keeping(reading, more), more, "kept")
    require_rows(table, file)
    if old.schema != new.schema or _read_differently(old.schema, new.schema, file):
        if sha256_of(file) is None:
            raise ValueError("These models read a table differently. Give a file, and not a pipe.")
        earlier = read_for_model(file, old.schema, keeping(reading, more), more, "kept")
    present = set(map(folded, table.columns))
    found_roles = {role: it for role, it in roles.columns.items() if folded(it) in present}
    y, labelled = None, np.zeros(len(table), bool)
    named = [find_column(table, name) for name in types if folded(name) in present]
    if columns and len(named) == len(types) and table[named].notna().all(axis=1).any():
        y = columns.split(table)[1]
        labelled = table.index.isin(y.index)
    else:
        lacking = f"The table has no values of {listed(types)}" if types else "No target is named"
        notice(f"{lacking}, so only the predictions are compared.")
    first, second = [
        Side.of(model, model_columns(rows, model.schema))
        for model, rows in ((old, earlier), (new, table))
    ]
    weights = weights_in(table, found_roles.get("weights"))
    groups = groups_in(table, found_roles.get("groups"))
    exposure = exposure_in(table, found_roles.get("exposure"))
    found = comparison_of(first, second, table, y, weights, groups, exposure, labelled)
    passed = table[[find_column(table, name) for name in ids]]
    return found, table, passed if ids else passed.assign(row=table.index + 1)


def _read_differently(old: Schema, new: Schema, file: Path) -> bool:
    """Tell whether the two models need the file read twice, each in its own way."""
    one, other = old.table_format or TableFormat(), new.table_format or TableFormat()
    return one != other if file.is_file() else set(one.missing) != set(other.missing)


def print_comparison(found: Comparison, file: Path, report: Path | None, as_json: bool) -> None:
    if as_json:
        print_json({"file": file.name, **_facts(found), "report": report and str(report)})
        return
    lines = {"Read": f"{file.name}: {len(found.rows):,} rows"} | comparison_lines(found)
    print_lines(lines | ({"Report": str(report)} if report else {}))
    if found.flows is not None and found.rows["changed"].any():
        print_listing(flow_listing(found))
    if found.metrics is not None:
        print_listing(change_listing(found))
    print_drift(found.drift)


def _facts(found: Comparison) -> dict[str, Any]:
    flows = None
    if found.flows is not None:
        counts = found.flows.stack()
        flows = counts[counts > 0].rename("rows").reset_index().to_dict("records")
    return {
        "rows": len(found.rows),
        "churn": found.churn,
        "seed_churn": found.seed_churn,
        "moved": found.rows["moved"].sum(),
        "flows": flows,
        "rows_scored": found.n_scored,
        "right_to_wrong": found.right_to_wrong,
        "wrong_to_right": found.wrong_to_right,
        "metrics": None if found.metrics is None else found.metrics.to_dict("index"),
        "drift": records(found.drift),
    }


def write_report(
    path: Path, found: Comparison, models: dict[str, Path], file: Path, table: pd.DataFrame
) -> None:
    from steadyforest.present.report.others import comparison_page

    facts = {}
    for role, source in {**models, "Table": file}.items():
        digest = sha256_of(source)
        facts[role] = source.name + (f", SHA-256 {digest}" if digest else "")
    title = f"From {models['Old'].name} to {models['New'].name}, on {file.name}"
    comparison_page(found, title, facts, table)._replace(
        notices=[without_cells(it, table.columns) for it in NOTICES]
    ).write(path)
