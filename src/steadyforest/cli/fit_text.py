"""What `fit` says of the table and the model."""

from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from steadyforest._words import listed, shown
from steadyforest.cli.printing import print_json, print_lines
from steadyforest.cli.result_text import (
    print_segments,
    result_facts,
    result_lines,
    time_facts,
    time_lines,
)
from steadyforest.data.decisions import decision_in_words
from steadyforest.data.examples import Examples
from steadyforest.data.schema import column_names
from steadyforest.forest.fitted import FittedForest
from steadyforest.report.words import Judged

_LABELS = {"number": "Numbers", "category": "Categories", "date": "Dates", "identifier": "Left out"}


class Size(NamedTuple):
    """Of the training table."""

    n_rows: int
    n_missing: int  # cells
    truth: Any  # the targets, or enough of them for their summary

    @classmethod
    def of(cls, examples: Examples) -> Self:
        n_missing = int(np.isnan(examples.matrix).sum())
        n_missing -= examples.n_rows * len(examples.schema.left_out)
        return cls(examples.n_rows, n_missing, examples.target.restore(examples.y))


def print_fit(
    fitted: FittedForest,
    size: Size,
    judged: Judged | None,
    test: Judged | None,
    files: dict[str, Path | None],
    as_json: bool,
) -> None:
    model, examples, origin = fitted.model, fitted.on_sample().training, fitted.provenance
    assert examples is not None
    assert origin is not None
    types: dict[str, str] = {
        name: model.schema.kind(j) for j, name in enumerate(column_names(model.schema))
    }
    types |= {model.schema.name(j): "identifier" for j in model.schema.left_out}
    target, result = model.target, judged.result if judged else None
    if as_json:
        facts: dict[str, Any] = {k: v and str(v) for k, v in files.items()}
        facts |= {"rows": size.n_rows, "columns": types, "target": target.name}
        facts |= {"task": target.task, "classes": target.classes and target.classes[0]}
        facts |= {"positive": target.pos_label, "threshold": target.threshold}
        facts |= {"method": fitted.name, "trees": model.n_trees, "seed": model.seed}
        facts |= {"groups": None if examples.units is None else examples.units.max() + 1}
        facts |= {"judged_rows": examples.n_rows} if result and fitted.sample else {}
        tested = test and {"rows": test.result.performance.n_rows} | result_facts(test.result)
        print_json(facts | result_facts(result) | time_facts(judged) | {"test": tested})
        return
    read = f"{size.n_rows:,} rows, {len(types):,} columns, {size.n_missing:,} missing cells"
    lines = {"Read": f"{files['file']}: {read}"}
    for kind, label in _LABELS.items():
        names = [name for name in types if types[name] == kind]
        lines |= {label: f"{len(names):,}: {listed(names, 4)}"} if names else {}
    if examples.units is not None:
        by = examples.found_by or shown(origin.groups)
        lines["Groups"] = f"{examples.units.max() + 1:,} by {by}, each kept whole"
    if origin.weights:
        lines["Weights"] = f"{shown(origin.weights)}, in fitting and in the scores"
    summary = target.summary(size.truth)
    lines["Target"] = f"{shown(target.name)}, {target.task}: {summary}"
    if target.is_binary:
        lines["Positive"] = f"predicts {decision_in_words(target)}"
    lines["Model"] = f"{fitted.name}, {model.n_trees:,} trees, seed {model.seed}"
    if result and fitted.sample:
        lines["Judged on"] = f"a random {examples.n_rows:,} of the rows"
    lines |= result_lines(judged.result) | time_lines(judged) if judged else {}
    written = {"Saved": files["model"], "Report": files["report"], "Rows": files["oob"]}
    print_lines(lines | {label: str(path) for label, path in written.items() if path})
    if test:
        print()
        print_lines({"Test": f"{test.source}: {len(test.X):,} rows"} | result_lines(test.result))
    if last := test or judged:
        print_segments(last.result)
