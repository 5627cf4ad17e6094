"""Test error against fit time, at each library's defaults."""

from itertools import product
from pathlib import Path

from libraries import FOREST_PEERS, OURS, TREES
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from matplotlib.transforms import Bbox
from measure import Figures
from tables import Results, by_table, conditions, title
from workloads import REGRESSION

GREEN, GREY = "#14684a", "#555555"
SHORT_OBLIQUE = f"oblique, {TREES} trees"
OUR_POINTS = {*OURS, SHORT_OBLIQUE}
# Where a label may stand, best first: the way from its point, and then the distance in points.
WAYS = [(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1)]
PLACES = list(product([7, 16, 28], WAYS))


def point(entry: Figures) -> tuple[float, float]:
    return entry["fit_seconds"], 100 * entry["error"]


def draw_points(axes: Axes, entries: list[Figures]) -> None:
    for entry in entries:
        name = entry["library"]
        marker = "o" if name in OUR_POINTS or name in FOREST_PEERS else "^"
        colour, size = GREEN if name in OUR_POINTS else GREY, 10 if name == "steady" else 7
        axes.plot(*point(entry), marker, color=colour, markersize=size, markeredgecolor="white")
    measure = "1 − R²" if entries[0]["table"] in REGRESSION else "Wrong labels"
    axes.set(xscale="log", xlabel="Seconds to fit", ylabel=measure)
    axes.set_title(title(entries[0]), loc="left", fontweight="bold")
    axes.margins(0.2, 0.15)
    axes.set_ylim(bottom=max(axes.get_ylim()[0], 0))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter("{x:g}%")
    axes.spines[["top", "right"]].set_visible(False)


def label_points(axes: Axes, entries: list[Figures]) -> None:
    """Give each label the first place that is inside the panel, and covers no point or label."""
    centres = axes.transData.transform([point(entry) for entry in entries])
    taken = [Bbox([centre, centre]).padded(axes.figure.dpi / 18) for centre in centres]
    for entry in entries:
        name = entry["library"]
        colour = GREEN if name in OUR_POINTS else GREY
        for distance, (x, y) in [*PLACES, PLACES[0]]:
            where = {
                "xy": point(entry),
                "xytext": (x * distance, y * distance),
                "textcoords": "offset points",
            }
            label = axes.annotate(
                name,
                **where,
                ha=["center", "left", "right"][x],
                va=["center", "bottom", "top"][y],
                color=colour,
                fontsize=11,
                fontweight="bold" if name in OUR_POINTS else "normal",
            )
            box = label.get_window_extent()
            label.remove()
            if axes.bbox.count_contains(box.corners()) == 4 and not box.count_overlaps(taken):
                break
        axes.add_artist(label)
        taken.append(box.padded(2))
        if distance > PLACES[0][0]:
            line = {"arrowstyle": "-", "color": colour, "linewidth": 0.6, "shrinkA": 0}
            axes.annotate("", **where, arrowprops=line)


def draw(results: Results, path: Path) -> None:
    if "defaults" not in results:
        raise ValueError("The chart needs figures from the defaults section.")
    entries = results["defaults"] + results.get("oblique", [])
    shown = {entry["table"] for entry in entries}
    entries += [
        entry | {"library": SHORT_OBLIQUE}
        for entry in results.get("alike", [])
        if entry["library"] == "oblique" and entry["table"] in shown
    ]
    groups = by_table(entry for entry in entries if "failure" not in entry)
    n_rows = -(-len(groups) // 2)
    picture = Figure(figsize=(9.5, 0.6 + 3.2 * n_rows), dpi=130, layout="constrained")
    FigureCanvasAgg(picture)
    panels = {
        picture.add_subplot(n_rows, 2, place): list(group.values())
        for place, group in enumerate(groups.values(), 1)
    }
    for axes, entries in panels.items():
        draw_points(axes, entries)
    picture.suptitle("Test error against fit time, at defaults. Lower and further left is better.")
    note = f"Ours are green, and triangles are boosting. {conditions(results)}"
    picture.supxlabel(note, fontsize=9, color=GREY)
    picture.draw_without_rendering()
    picture.set_layout_engine("none")  # Labels are placed by where the points now stand.
    for axes, entries in panels.items():
        label_points(axes, entries)
    picture.savefig(path)
