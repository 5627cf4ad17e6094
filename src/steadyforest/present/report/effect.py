"""The report on a treatment's effect."""

from typing import Any

import pandas as pd

from steadyforest import __version__, plots
from steadyforest._utils.text import figure
from steadyforest.analysis.studies.effect import Effect
from steadyforest.present.report.methods import with_references
from steadyforest.present.report.page import Block, Page, listing, picture


def segment_listing(segments: pd.DataFrame) -> pd.DataFrame:
    lines = [
        (str(name), f"{rows:,}", figure(value), f"{figure(low)} to {figure(high)}", f"{sd:.2g}")
        if pd.notna(value)
        else (str(name), f"{rows:,}", "", "one arm only", "")
        for name, rows, value, low, high, _, sd in segments.itertuples()
    ]
    headings = [str(segments.index.name), "Rows", "Effect", "95% sampling interval", "Seed SD"]
    return pd.DataFrame(lines, columns=headings)


def effect_page(found: Effect, title: str, facts: dict[str, Any], is_known: bool) -> Page:
    """Return the report. `is_known` tells whether the chances of treatment were given."""
    said, height = found.in_words(), 1.4 + 0.25 * min(len(found.balance), 15)
    sections: dict[str, list[Block]] = {
        "Can the arms be compared?": [
            "An effect can be estimated where there are both treated and untreated rows.",
            picture("Overlap", (6.4, 3.2), plots.overlap, found),
            said.pop("Balance"),
            picture("Balance", (6.4, height), plots.balance, found),
        ]
    }
    if found.segments is not None:
        sections["By segment"] = [listing(segment_listing(found.segments))]
    chances = "was known" if is_known else "was predicted in the same way"
    sections["Methods, ready to paste"] = with_references(
        f"Of {len(found.rows):,} observations, {found.rows['treated'].sum():,} were treated. We "
        "estimated the average effect by augmented inverse probability weighting (Robins et al., "
        f"1994) in steadyforest {__version__}. The outcome was predicted out of bag by a random "
        f"forest (Breiman, 2001), and the probability of treatment {chances}. Conditional effects "
        "came from a forest fitted to the R-loss (Nie and Wager, 2021), and their variation was "
        "tested by sequential validation in five folds (Wager, 2024). Intervals are based on the "
        "influence function, summed within groups where there were any."
        + " Observations with extreme probabilities were excluded (after Crump et al., 2009)."
        * bool(found.applies_to)
    )
    sections["To repeat this"] = [facts]
    return Page(title, said, {}, sections)
