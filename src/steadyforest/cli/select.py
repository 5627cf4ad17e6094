"""`steadyforest select`: the columns that go with the target, at a false-discovery rate."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from steadyforest.cli.options import (
    Jobs,
    Json,
    Keep,
    Outcome,
    Reading,
    Roles,
    Seed,
    TableFile,
    flag,
)

if TYPE_CHECKING:
    import pandas as pd

    from steadyforest.data.examples import Examples

_RUNNERS_UP = 5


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
    from steadyforest._parallel import count_threads
    from steadyforest.cli.inputs import read_outcome
    from steadyforest.cli.outputs import check_writable
    from steadyforest.cli.printing import print_json
    from steadyforest.data.examples import read_examples
    from steadyforest.explain.selection import selection_in
    from steadyforest.learners.grouping import with_groups
    from steadyforest.tables.names import find_column
    from steadyforest.tables.writing import write_csv

    check_writable([csv], [file])
    data = read_outcome(file, outcome, reading, roles)
    kept = [find_column(data.X, name) for name in keep or ()]
    examples = read_examples(data.X, data.y, data.weights, data.groups, kind=data.kind, keep=kept)
    examples = with_groups(examples, data.X, data.groups_or(roles), kept)
    table = selection_in(examples, fdr, max_rounds, seed, count_threads(jobs), None)
    if csv:
        write_csv(table.reset_index(), csv)
    if as_json:
        facts = {"target": examples.target.name, "rows": examples.n_rows, "seed": seed}
        facts |= {"selected": table.index[table["selected"]]}
        print_json(facts | table.attrs | {"columns": table.reset_index().to_dict("records")})
    else:
        _print(table, examples, seed)


def _print(table: "pd.DataFrame", examples: "Examples", seed: int) -> None:
    from steadyforest._words import shown
    from steadyforest.cli.printing import print_lines, print_table

    facts, n_selected = table.attrs, int(table["selected"].sum())
    steadiness = f"another seed's list would overlap this one by about {facts['overlap']:.0%}"
    if n_borderline := int(table["borderline"].sum()):
        steadiness += f"; {n_borderline:,} borderline"
    print_lines(
        {
            "Target": f"{shown(examples.target.name)}, {facts['task']}, {examples.n_rows:,} rows",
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
