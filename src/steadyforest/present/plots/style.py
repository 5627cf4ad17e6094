"""What all plots share."""

from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

MAIN, ACCENT, FAINT = "#1f6f8b", "#c8682c", "#b8c2c8"
COLOURS = [MAIN, ACCENT, "#4c9a5b", "#8a5fa8", "#b8932f", "#c2527a", "#5d6d78", "#3fb0b0"]
SEED_BAND = "Seed noise only (±2 SE), not sampling noise"
SAMPLING_BAND = "Sampling noise (95%), not bias"
_LONGEST = 30


def axes_for(ax: Axes | None, height: float = 3.6, width: float = 6.4) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(text: object, longest: int = _LONGEST) -> str:
    """Return the user's text cut to fit, and such that matplotlib reads no formula into it."""
    line = "".join(c if c.isprintable() else " " for c in str(text))
    return (line if len(line) <= longest else line[: longest - 1] + "…").replace("$", r"\$")


def legend(ax: Axes, handles: Iterable[Any], labels: Iterable[object], **more: Any) -> None:
    # The space keeps a label that starts with an underscore from being left out.
    ax.legend(list(handles), [f" {plain(label)}" for label in labels], frameon=False, **more)


def band_of(table: Any, values: Any) -> tuple[Any, Any, str]:
    """Return the ends of a result's band, and the words for which noise it shows."""
    if "sampling_se" in table:
        return table["low"], table["high"], SAMPLING_BAND
    reach = 2 * table["seed_se"].fillna(0)
    return values - reach, values + reach, SEED_BAND


def note(ax: Axes, text: str) -> None:
    """Write a line just above the axes."""
    place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points"}
    ax.annotate(text, (0, 1), (0, 4), size="small", color="0.35", **place)


def in_full(*axes: Any) -> None:
    """Write ticks as 250,000 and 30, not with an offset or as powers of ten."""
    for axis in axes:
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
