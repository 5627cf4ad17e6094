"""The report's sections on other thresholds and on segments."""

import pandas as pd

from steadyforest._words import shown
from steadyforest.report.listings import segment_listing, threshold_listing
from steadyforest.report.page import Block, listing, without_rare_levels
from steadyforest.report.words import Judged
from steadyforest.validation.evaluate import performance_in

_MOST_LEVELS = 12


def decisions(judged: Judged, importance: pd.DataFrame) -> dict[str, list[Block]]:
    found, sections = judged.result.performance, {}
    if found.thresholds is not None:
        said = (
            f"What predicting {shown(found.pos_label)} from each probability on would do: the "
            "share of rows flagged, the share of that class found (recall), the share of the "
            "flagged that are of it (precision), the share of the others flagged, and the share of "
            "decisions that another seed would change."
        )
        sections["Thresholds"] = list[Block]([said, listing(threshold_listing(found))])
    return sections | {"Segments": _segments(judged, importance)}


def _segments(judged: Judged, importance: pd.DataFrame) -> list[Block]:
    evaluation, result, X, *_ = judged
    said, segments = "The scores within each segment.", result.segments
    if not segments:
        columns = {evaluation.model.schema.name(j): X.iloc[:, j] for j in range(X.shape[1])}
        leading = [columns[name].rename(name) for name in importance.index[:20]]
        plain = [
            c for c in leading if c.dtype.kind not in "iufM" and 1 < c.nunique() <= _MOST_LEVELS
        ]
        by = [*plain, *leading][0]
        if by.dtype.kind not in "iufMm":
            by = by.astype(object).mask(by.notna() & without_rare_levels(by).isna(), "(rare)")
        segments = [performance_in(evaluation, result.tally, result.metrics, by, False)]
        said = f"The scores within each segment of {shown(by.name)}. For others, use --by COLUMN."
    if result.lead.target.is_binary:
        said += (
            f" Observed is the share that is {shown(result.performance.pos_label)}, and predicted "
            "its mean probability."
        )
    said += " Rows within a segment are more alike than all rows, so ranking them is often harder."
    return [said, *(listing(segment_listing(result, one)) for one in segments)]
