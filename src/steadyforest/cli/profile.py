"""`steadyforest profile`: the size, gaps and class balance of tables."""

from pathlib import Path
from typing import Annotated, Any

from steadyforest.cli.options import Json, Reading, TableFiles, Target, flag
from steadyforest.cli.printing import print_json, print_table


def profile(
    files: TableFiles,
    reading: Reading,
    target: Target = None,
    csv: Annotated[Path | None, flag("Also write the table as CSV.", "FILE")] = None,
    as_json: Json = False,
) -> None:
    """Show each table's attributes, rows, missing share, classes and unbalance."""
    import pandas as pd

    from steadyforest.cli.inputs import labelled, read
    from steadyforest.cli.outputs import check_writable
    from steadyforest.cli.study_files import about, list_tables
    from steadyforest.tables.profile import profile as profile_of
    from steadyforest.tables.writing import write_csv

    sources = list_tables(files)
    check_writable([csv], [source.path for source in sources.values()])
    rows = []
    for name, (path, own_target) in sources.items():
        with about(path):
            X, y, *_ = labelled(read(path, reading), target or own_target, "classification")
        rows.append({"data": name, "target": y.name} | profile_of(X, y).to_dict())
    if csv is not None:
        write_csv(pd.DataFrame(rows), csv)
    if as_json:
        print_json(rows)
        return
    headings = ["data", "attributes", "rows", "missing %", "classes", "unbalance", "formula"]
    print_table(headings, [_cells(row) for row in rows])
    print("\nformula: SD / (mean * sqrt(k)) of the sizes of the k classes. unbalance: its square.")


def _cells(row: dict[str, Any]) -> list[str]:
    return [
        row["data"],
        f"{row['attributes']}",
        f"{row['rows']}",
        f"{100 * row['missing_share']:.2f}",
        f"{row['classes']}",
        f"{row['unbalance']:.4f}",
        f"{row['unbalance_formula']:.4f}",
    ]
