"""`steadyforest effect`: how much a treatment changes an outcome."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from steadyforest.cli.options import (
    Jobs,
    Json,
    Outcome,
    Reading,
    Report,
    Roles,
    Seed,
    TableFile,
    find_class,
    flag,
    number_or_word,
)


@dataclass(frozen=True)
class Design:
    """The flags that say what is compared."""

    target: Annotated[str, flag("The outcome: numbers, or two classes.", "COLUMN")]
    treatment: Annotated[str, flag("The column that says who was treated.", "COLUMN")]
    treated: Annotated[str | None, flag("Its value for them, unless 1 or yes.", "VALUE")] = None
    positive: Annotated[str | None, flag("The outcome to count, unless 1 or yes.", "CLASS")] = None
    by: Annotated[str | None, flag("Give the effect in each segment of a column.", "COLUMN")] = None
    propensity: Annotated[
        str | None, flag("The known chance of treatment: a number, or a column.", "P|COLUMN")
    ] = None
    seed: Seed = 0


def effect(
    file: TableFile,
    design: Design,
    roles: Roles,
    reading: Reading,
    out: Annotated[Path | None, flag("Write each row's effect as CSV.", "FILE")] = None,
    report: Report = None,
    jobs: Jobs = -1,
    as_json: Json = False,
) -> None:
    """Estimate how much a yes/no treatment changes an outcome, allowing for all other columns.

    Leave out, with --drop, any column that was measured after the treatment.
    """
    import pandas as pd

    import steadyforest
    from steadyforest._utils.text import shown, without_cells
    from steadyforest.cli.inputs import read_outcome
    from steadyforest.cli.outputs import check_writable, write_rows
    from steadyforest.cli.scores import sha256_of
    from steadyforest.io.tables.options import find_column
    from steadyforest.io.tables.target import rows_with_target
    from steadyforest.present.report.effect import effect_page, segment_listing
    from steadyforest.present.summaries import records
    from steadyforest.present.terminal import NOTICES, print_json, print_lines, print_listing

    if roles.exposure:
        raise ValueError("--exposure does not apply to effect. Give the outcome as a rate.")
    check_writable([out, report], [file])
    chance = design.propensity and number_or_word(design.propensity)
    column = design.propensity if isinstance(chance, str) else None
    also = [design.treatment, *filter(None, [design.by, column])]
    data = read_outcome(file, Outcome(design.target), reading, roles, also)
    data = data.take(rows_with_target(data.aside, find_column(data.aside, design.treatment)))
    arm, by, known = (
        data.aside[find_column(data.aside, name)] if name else None
        for name in (design.treatment, design.by, column)
    )
    assert arm is not None
    if arm.name == data.y.name:
        raise ValueError("--target and --treatment must be different columns.")
    found = steadyforest.effect(
        data.X if known is None else data.X.drop(columns=known.name, errors="ignore"),
        data.y,
        arm,
        by,
        data.groups_or(roles),
        design.seed,
        sample_weight=data.weights,
        propensity=chance if known is None else known,
        treated=design.treated and find_class(arm, design.treated),
        pos_label=design.positive and find_class(data.y, design.positive),
        n_jobs=jobs,
    )
    title = f"The effect of {shown(arm.name)} on {shown(data.y.name)}"
    if out:
        write_rows(pd.DataFrame({"row": data.X.index + 1}), found.rows, out)
    if report:
        facts = {"File": file.name, "Its SHA-256": sha256_of(file), "Seed": design.seed}
        page = effect_page(found, title, facts, chance is not None)
        notices = [without_cells(said, [*data.X, data.y.name]) for said in NOTICES]
        page._replace(notices=notices).write(report)
    if as_json:
        tables = {name: records(getattr(found, name)) for name in ("segments", "balance")}
        counts = {"rows": len(arm), "on_treated": found.on_treated.to_dict()}
        print_json({"file": file.name} | vars(found) | tables | counts)
        return
    read = f"{file.name}: {len(arm):,} rows, of which {found.rows['treated'].sum():,} are treated"
    print_lines({"Read": read, "Question": title} | found.in_words())
    if found.segments is not None:
        print_listing(segment_listing(found.segments))
