"""`steadyforest select` and `tune`: searching the columns and the settings."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import steadyforest
from steadyforest._utils.text import shown
from steadyforest.cli.methods import ForestFlags, MethodName
from steadyforest.cli.options import (
    Jobs,
    Json,
    Keep,
    Outcome,
    Positive,
    Reading,
    Roles,
    Seed,
    TableFile,
    Threshold,
    flag,
    several,
)

if TYPE_CHECKING:
    import pandas as pd

    from steadyforest.data.dataset import Dataset

_RUNNERS_UP = 5
_MOST_PRINTED = 15


def select(
    file: TableFile,
    outcome: Outcome,
    roles: Roles,
    reading: Reading,
    fdr: Annotated[
        float, flag("The share of the list that may be false.", "Q", min=0.001, max=0.5)
    ] = 0.1,
    max_rounds: Annotated[
        int, flag("When to stop if some columns stay borderline.", "N", min=1)
    ] = 200,
    csv: Annotated[Path | None, flag("Write the results for all columns as CSV.", "FILE")] = None,
    keep: Keep = None,
    seed: Seed = 0,
    jobs: Jobs = -1,
    as_json: Json = False,
) -> None:
    """List the columns that go with the target, at a false-discovery rate."""
    from steadyforest._utils.parallel import count_threads
    from steadyforest.analysis.importance.selection import read_for_selection, selection_in
    from steadyforest.cli.inputs import read_outcome
    from steadyforest.cli.outputs import check_writable
    from steadyforest.io.tables.options import find_column
    from steadyforest.io.tables.writing import write_csv
    from steadyforest.present.terminal import print_json

    check_writable([csv], [file])
    data = read_outcome(file, outcome, reading, roles).per_unit()
    kept = [find_column(data.X, name) for name in keep or ()]
    groups = data.groups_or(roles)
    dataset = read_for_selection(data.X, data.y, data.weights, groups, data.kind, kept)
    table = selection_in(dataset, fdr, max_rounds, seed, count_threads(jobs), None)
    if csv:
        write_csv(table.reset_index(), csv)
    if as_json:
        facts = {"target": dataset.target.name, "rows": dataset.n_rows, "seed": seed}
        facts |= {"selected": table.index[table["selected"]]}
        print_json(facts | table.attrs | {"columns": table.reset_index().to_dict("records")})
    else:
        _print(table, dataset, seed)


def _print(table: "pd.DataFrame", dataset: "Dataset", seed: int) -> None:
    from steadyforest._utils.text import shown
    from steadyforest.present.terminal import print_lines, print_table

    facts, n_selected = table.attrs, int(table["selected"].sum())
    steadiness = f"another seed's list would overlap this one by about {facts['overlap']:.0%}"
    if n_borderline := int(table["borderline"].sum()):
        steadiness += f"; {n_borderline:,} borderline"
    print_lines(
        {
            "Target": f"{shown(dataset.target.name)}, {facts['task']}, {dataset.n_rows:,} rows",
            "Selected": f"{n_selected:,} of {len(table):,} columns, at a false-discovery rate of "
            f"{facts['fdr']:g}",
            "Forests": f"{facts['n_rounds']:,} rounds, {facts['n_trees']:,} trees, seed {seed}",
            "Seed noise": steadiness + "; --max-rounds allows more" * (not facts["settled"]),
        }
    )
    print()
    rows = [
        [
            str(row.Index),
            ("yes" if row.selected else "no") + ", borderline" * bool(row.borderline),
            *(f"{value:.2g}" for value in (row.importance, row.p_value, row.q_value)),
            f"{row.selection_probability:.0%}",
        ]
        for place, row in enumerate(table.itertuples())
        if place < n_selected + _RUNNERS_UP or row.borderline
    ]
    print_table(["column", "selected", "importance", "p", "q", "other seeds"], rows, 2)
    if len(rows) < len(table):
        print(f"and {len(table) - len(rows):,} more that are not selected")
    print("", facts["null"].replace(". ", ".\n"), sep="\n")


class Tunable(StrEnum):
    steady = "steady"
    oblique = "oblique"
    forest = "forest"


def tune(
    file: TableFile,
    outcome: Outcome,
    roles: Roles,
    reading: Reading,
    method: Annotated[Tunable | None, flag("By default steady.", case_sensitive=False)] = None,
    max_features: Annotated[
        list[str] | None, flag("Columns tried at a node. By default several, up to all.", "M,M")
    ] = None,
    min_leaf: Annotated[list[str] | None, flag("Leaf sizes: 1,3,5,10,25.", "N,N")] = None,
    trees: Annotated[list[str] | None, flag("Numbers of trees: 50,100,300.", "N,N")] = None,
    scoring: Annotated[
        str | None,
        flag("A score such as roc_auc, or a scikit-learn scorer.", "NAME", "--metric"),
    ] = None,
    positive: Positive = None,
    threshold: Threshold = None,
    csv: Annotated[Path | None, flag("Write all results as CSV.", "FILE")] = None,
    keep: Keep = None,
    seed: Seed = 0,
    jobs: Jobs = -1,
    as_json: Json = False,
) -> None:
    """Search the candidate columns, leaf size and trees, and say which gaps are seed noise."""
    from steadyforest.cli.inputs import read_outcome
    from steadyforest.cli.outputs import check_writable
    from steadyforest.io.tables.writing import write_csv
    from steadyforest.present.terminal import print_json, print_table

    check_writable([csv], [file])
    data = read_outcome(file, outcome, reading, roles).per_unit()
    flags = ForestFlags(
        MethodName(method) if method else None,
        seed=seed,
        positive=positive,
        threshold=threshold,
        jobs=jobs,
        keep=keep,
    ).unboosted(data)
    name = flags.name(data)
    model = getattr(steadyforest, name)(**flags.recipe(data)[1])
    grid = {"max_features": max_features, "min_samples_leaf": min_leaf, "n_estimators": trees}
    chosen: dict[str, Any] = {
        setting: several(values) for setting, values in grid.items() if values
    }
    how: dict[str, Any] = {
        "sample_weight": data.weights,
        "groups": data.groups_or(roles),
        "metric": scoring,
        "verbose": sys.stderr.isatty(),
    }
    table = steadyforest.tune(model, data.X, data.y, **how, **chosen)
    if csv:
        write_csv(table, csv)
    if as_json:
        print_json(table.attrs | {"method": name, "results": table.to_dict("records")})
        return
    rows = [
        [f"{m}", f"{leaf}", f"{size}", f"{score:.4f}", f"{sd:.4f}", "yes" if within else "no"]
        for m, leaf, size, score, sd, _, _, within in table[:_MOST_PRINTED].itertuples(index=False)
    ]
    score = f"out-of-bag {table.attrs['metric']}"
    print_table(["max features", "min leaf", "trees", score, "seed SD", "within noise"], rows, 0)
    if table.attrs["pos_label"] is not None:
        print(f"\nThe positive class is {shown(table.attrs['pos_label'])}.")
    m, leaf, size = table.attrs["best"].values()
    print(
        f"\nThe best {name} has --max-features {m} --min-leaf {leaf} --trees {size}.\n"
        f"{table['within_seed_noise'].sum() - 1} of the {len(table) - 1} other settings are within "
        f"seed noise of it. Its sampling error is {table['sampling_se'].iloc[0]:.4f}."
    )
