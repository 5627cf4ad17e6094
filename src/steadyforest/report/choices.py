"""The report's section on what a steady or oblique forest chose for itself."""

import pandas as pd

from steadyforest.forest.model import Model
from steadyforest.report.page import Block, table

_KINDS = {
    "best_few": "The best cuts of a few columns",
    "best_many": "The best cuts of many columns",
    "random_few": "Random cuts of a few columns",
    "random_many": "Random cuts of many columns",
    "rotated": "Also rotated columns, and a linear fit",
    "local": "Also linear fits around single rows",
    "additive": "Also a fit that bends in each column",
}


def choices(model: Model) -> dict[str, list[Block]]:
    """Return the section under its heading, or nothing for a model that has no such choices."""
    if model.mixture is None:
        return {}
    total, smoothing = sum(model.mixture.values()), model.smoothing
    lines = [
        (kind, _KINDS[kind], round(weight / total, 3)) for kind, weight in model.mixture.items()
    ]
    strength, sharpness = (smoothing.strength, smoothing.sharpness) if smoothing else (0, 0)
    facts = {
        "Strength": f"{strength:g}: a split in a node of that many rows counts half",
        "Sharpness": f"{sharpness:g}: how far the leaves are then pushed back toward the extremes",
        "Calibrated": "yes, out of bag" if model.calibration else "no",
        "To fit with these": f"mixture={model.mixture}, strength={strength}, sharpness={sharpness}",
    }
    return {
        "What the forest chose": [
            "Each tree draws its kind from these shares. Unless they were given, they were chosen "
            "out of bag, as were the strength and sharpness, and they do not depend on the seed.",
            table(pd.DataFrame(lines, columns=["Kind", "A node tries", "Share"])),
            facts,
        ]
    }
