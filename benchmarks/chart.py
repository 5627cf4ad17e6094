"""Benchmark results as a picture."""

from pathlib import Path

from libraries import CLASSICAL, LIBRARIES, REFERENCE, STEADY
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from tables import (
    BEST_PEER,
    LABELS,
    ByLibrary,
    Results,
    advantage,
    by_workload,
    conditions,
    number,
    title,
)

COLOURS = {
    CLASSICAL: "#14684a",
    STEADY: "#6cc29a",
    REFERENCE: "#e69f00",
    "onedal": "#4a7fb5",
    "ydf": "#a58bbd",
    "lightgbm": "#a3a3a3",
}
PANELS = {"Fit": "fit_seconds", "Predict a batch": "predict_seconds"}


def duration(seconds: float) -> str:
    return f"{number(seconds)} s" if seconds >= 1 else f"{number(seconds, 1e-3)} ms"


def draw_panel(axes: Axes, groups: dict[str, ByLibrary], figure: str) -> None:
    position, centres = 0, []
    for group in groups.values():
        centres.append(position + (len(group) - 1) / 2)
        for library, entry in group.items():
            speed = advantage(group, library, figure, BEST_PEER) or 0
            bar = axes.barh(position, speed, height=0.86, color=COLOURS[library])
            failure = entry.get("failure")
            text = f"{LABELS[library]} {failure}" if failure else duration(entry[figure])
            backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.4}
            axes.bar_label(bar, [text], padding=3, fontsize=7.5, bbox=backing)
            position += 1
        position += 1
    axes.set_yticks(centres, [title(*item).replace(", ", "\n") for item in groups.items()])
    axes.set_ylim(position - 1, -1)
    axes.set_xmargin(0.16)
    axes.set_xlabel("Speed against the fastest peer (longer is faster)")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.axvline(1, color="0.6", linewidth=0.8, zorder=0)
    axes.tick_params(left=False)
    axes.spines[["top", "right", "left"]].set_visible(False)


def draw(results: Results, path: Path) -> None:
    groups = {
        workload: group
        for workload, group in by_workload(results, "main").items()
        if any(advantage(group, library, "fit_seconds", BEST_PEER) for library in group)
    }
    if not groups:
        raise ValueError("The chart needs a peer's figures from the main section.")
    slots = sum(len(group) + 1 for group in groups.values())
    picture = Figure(figsize=(10, 1.8 + 0.15 * slots), layout="constrained")
    for axes, (name, figure) in zip(
        picture.subplots(ncols=len(PANELS), sharey=True), PANELS.items(), strict=True
    ):
        draw_panel(axes, groups, figure)
        axes.set_title(name, loc="left", fontweight="bold")
    shown = [name for name in LIBRARIES if any(name in group for group in groups.values())]
    keys = [Patch(color=COLOURS[name], label=LABELS[name]) for name in shown]
    picture.legend(handles=keys, loc="outside upper center", ncols=len(keys), frameon=False)
    picture.supxlabel(conditions(results), fontsize=8, color="0.35")
    picture.savefig(path, dpi=130)
