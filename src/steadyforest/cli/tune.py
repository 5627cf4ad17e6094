"""`steadyforest tune`: the main settings, searched out of bag."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import steadyforest
from steadyforest._words import shown
from steadyforest.cli.flag_values import several
from steadyforest.cli.methods import ForestFlags, Method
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
)

_MOST_PRINTED = 15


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
        flag("A score such as roc_auc, or a scikit-learn scorer.", "NAME", "--metric", "--scoring"),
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
    from steadyforest.cli.printing import print_json, print_table
    from steadyforest.tables.writing import write_csv

    check_writable([csv], [file])
    data = read_outcome(file, outcome, reading, roles)
    flags = ForestFlags(
        Method(method) if method else None,
        seed=seed,
        positive=positive,
        threshold=threshold,
        jobs=jobs,
        keep=keep,
    )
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
