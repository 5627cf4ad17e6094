"""`steadyforest audit` and `profile`: the study of the SARF paper, on any tables."""

from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from steadyforest.cli.options import (
    Json,
    Reading,
    Report,
    Scheduler,
    TableFiles,
    TargetFlag,
    TaskFlag,
    flag,
    on_cluster,
)
from steadyforest.present.terminal import notice, print_json, print_table

if TYPE_CHECKING:
    from steadyforest.analysis.auditing.result import AuditResult
    from steadyforest.cli.folders import Source

DataSets = dict[str, tuple[Any, ...]]  # X, y and perhaps groups


class Generator(StrEnum):
    java = "java"
    varied_lcg = "varied-lcg"
    modern = "modern"


@dataclass(frozen=True)
class Exports:
    csv: Annotated[Path | None, flag("Write the summary and SD ratios as CSV.", "FILE")] = None
    runs_csv: Annotated[Path | None, flag("Write each run's score as CSV.", "FILE")] = None
    rows_csv: Annotated[Path | None, flag("Write each row's seed noise as CSV.", "FILE")] = None

    def write(self, result: "AuditResult", baseline: str) -> None:
        from steadyforest.io.tables.writing import write_csv

        if self.csv:
            write_csv(result.table(baseline), self.csv)
        if self.runs_csv:
            write_csv(result.runs, self.runs_csv)
        if self.rows_csv:
            write_csv(result.rows, self.rows_csv)


def audit(
    files: TableFiles,
    reading: Reading,
    exports: Exports,
    target: TargetFlag = None,
    methods: Annotated[
        list[str] | None,
        flag(
            "Any of bagging, forest, sarf, sarfN (N streams), breiman, extra, steady and oblique, "
            "with commas between. By default the SARF paper's seven.",
            "NAMES",
        ),
    ] = None,
    trees: Annotated[int, flag("Trees in each model.", "N", min=1)] = 30,
    seeds: Annotated[int, flag("Runs of each method.", "N")] = 100,
    folds: Annotated[int, flag("Folds, the same for every run.", "N")] = 10,
    trim: Annotated[
        int | None, flag("Best and worst runs to leave out. By default 5 of each in 100.", "N")
    ] = None,
    generator: Annotated[
        Generator, flag("The generator of forest and sarf.", case_sensitive=False)
    ] = Generator.java,
    baseline: Annotated[
        str | None, flag("The method to compare with. By default forest, or the first.", "NAME")
    ] = None,
    task: TaskFlag = None,
    scoring: Annotated[
        str | None, flag("A scikit-learn scorer. By default accuracy or r2.", "NAME")
    ] = None,
    groups: Annotated[
        str | None, flag("A column whose equal values stay in one fold.", "COLUMN")
    ] = None,
    as_published: Annotated[
        bool,
        flag(
            "As in the SARF paper: keep identifiers, and look for no groups.",
            None,
            "--as-published",
        ),
    ] = False,
    jobs: Annotated[
        int, flag("Fits at once; -1 is one for each core. It changes no result.", "N")
    ] = -1,
    cache: Annotated[
        Path | None,
        flag("Where finished fits are kept. By default in the user's cache folder.", "FOLDER"),
    ] = None,
    no_cache: Annotated[bool, flag("Keep and reuse no fit.", None, "--no-cache")] = False,
    report: Report = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Cross-validate methods over many seeds, and compare their seed noise.

    An interrupted audit resumes when it is run again.
    """
    from platformdirs import user_cache_path

    from steadyforest.analysis.auditing import audit as study
    from steadyforest.analysis.auditing.audit import named_method
    from steadyforest.cli.folders import list_tables
    from steadyforest.cli.outputs import check_writable
    from steadyforest.present.audit import print_audit

    files, names = _files_and_methods(files, methods, trees)
    baseline = (baseline or ("forest" if "forest" in names else names[0])).lower()
    if baseline not in names:
        raise ValueError(f"The baseline {baseline!r} is not among the methods: {', '.join(names)}.")
    sources = list_tables(files)
    check_writable([*vars(exports).values(), report], [source.path for source in sources.values()])
    data, classifying = _read(sources, reading, target, task, groups)
    estimators = {name: named_method(name, trees, generator.value, classifying) for name in names}
    for estimator in estimators.values():
        estimator.set_params(keep_features=as_published or None)
    with on_cluster(scheduler):
        result = study.audit(
            estimators,
            data,
            n_seeds=seeds,
            cv=folds,
            trim=trim,
            scoring=scoring,
            groups=False if as_published else None,
            n_jobs=jobs,
            cache=None if no_cache else cache or user_cache_path("steadyforest", False) / "audits",
            verbose=True,
        )
    result = _with_rows_as_read(result, data)
    exports.write(result, baseline)
    if report:
        from steadyforest.present.report.others import audit_page

        audit_page(result, baseline, estimators, data).write(report)
    if as_json:
        print(result.to_json(baseline))
    else:
        print_audit(result, baseline)


def _files_and_methods(
    files: list[Path], methods: list[str] | None, n_trees: int
) -> tuple[list[Path], list[str]]:
    from steadyforest.analysis.auditing.audit import is_method, paper_methods

    if not methods:
        return files, paper_methods(n_trees)
    # In `--methods forest sarf6`, the parser takes the second name for a file.
    strays = [f for f in files if not f.exists() and is_method(str(f).lower().strip(","))]
    names = " ".join(map(str, [*methods, *strays])).lower().replace(",", " ").split()
    files = [file for file in files if file not in strays]
    if not files or not names:
        raise ValueError("Name at least one table and one method.")
    return files, list(dict.fromkeys(names))


def _read(
    sources: dict[str, "Source"],
    reading: Reading,
    target: str | None,
    task: str | None,
    groups: str | None,
) -> tuple[DataSets, bool]:
    """Return the data sets, and whether their targets hold classes."""
    from steadyforest.cli.folders import about
    from steadyforest.cli.inputs import labelled, read
    from steadyforest.io.tables.options import find_column

    data: DataSets = {}
    example_of = {}
    for name, (path, own_target) in sources.items():
        with about(path):
            table = read(path, reading)
            group = None if groups is None else table.pop(find_column(table, groups))
            X, y, weights, kind, *_ = labelled(table, target or own_target, task)
        if weights is not None:
            notice(f"{path}: The audit counts every row once, and ignores the file's weights.")
        data[name] = (X, y) if group is None else (X, y, group.loc[X.index])
        example_of[kind.task == "classification"] = path
    if len(example_of) > 1:
        raise ValueError(
            f"The target of {example_of[True]} looks like classes and that of "
            f"{example_of[False]} like a quantity. Audit them apart, or set --task."
        )
    return data, True in example_of


def _with_rows_as_read(result: "AuditResult", data: DataSets) -> "AuditResult":
    """Number the rows as they stand in their table, counting those that had no target."""
    by_table = result.rows.groupby("data")["row"]
    places = by_table.transform(lambda rows: data[rows.name][1].index[rows])
    return replace(result, rows=result.rows.assign(row=places))


def profile(
    files: TableFiles,
    reading: Reading,
    target: TargetFlag = None,
    csv: Annotated[Path | None, flag("Also write the table as CSV.", "FILE")] = None,
    as_json: Json = False,
) -> None:
    """Show each table's attributes, rows, missing share, classes and unbalance."""
    import pandas as pd

    from steadyforest.cli.folders import about, list_tables
    from steadyforest.cli.inputs import labelled, read
    from steadyforest.cli.outputs import check_writable
    from steadyforest.io.tables.target import profile as profile_of
    from steadyforest.io.tables.writing import write_csv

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
