"""The report on replacing one model by another."""

import math
from typing import Any

from steadyforest import plots
from steadyforest.report.change_words import (
    change_listing,
    comparison_lines,
    flow_listing,
    moved_listing,
)
from steadyforest.report.drift_section import drift_section
from steadyforest.report.drift_words import drift_verdict
from steadyforest.report.page import Block, Page, listing, picture, to_repeat
from steadyforest.retraining.compare import Comparison


def comparison_page(found: Comparison, title: str, facts: dict[str, Any], *data: Any) -> Page:
    """`facts` name the models and the file, and `data` are the rows as they were read."""
    what = "of the decisions change" if found.target.classes else "change, in SDs"
    figures = {what: f"{found.churn:.2%}"}
    if not math.isnan(found.seed_churn):
        figures["from the seed alone"] = f"{found.seed_churn:.2%}"
        figures["rows really moved"] = f"{found.rows['moved'].sum():,}"
    if found.right_to_wrong is not None:
        figures["went from right to wrong"] = f"{found.right_to_wrong:,}"
        figures["went from wrong to right"] = f"{found.wrong_to_right:,}"
    sections = {"What changes": _changes(found)}
    if found.metrics is not None:
        sections["Which is better"] = [
            f"Both are scored on the same {found.n_scored:,} rows, so the interval of a change is "
            "narrower than that of either score. It is for the luck of which rows were scored, and "
            "the seed SD for that of the seeds. Changes in percentages are in points.",
            listing(change_listing(found)),
        ]
    sections["Drift since the old model"] = drift_section(found.drift)
    sections["To repeat this"] = to_repeat(facts, *data)
    verdict = [*comparison_lines(found).values(), drift_verdict(found.drift)]
    return Page(title, verdict, figures, sections)


def _changes(found: Comparison) -> list[Block]:
    blocks: list[Block] = [
        "Two fits differ even on the same data, since their seeds do. A row has really moved if "
        "its prediction changed by more than that explains, at a false-discovery rate of 5%.",
        picture("Old and new predictions", (5.4, 5), plots.comparison, found),
    ]
    if found.target.classes and found.rows["changed"].any():
        blocks.append(listing(flow_listing(found)))
    if found.rows["moved"].any():
        said = "The rows that moved most, counted from 1 below the header:"
        blocks += [said, listing(moved_listing(found))]
    return blocks
