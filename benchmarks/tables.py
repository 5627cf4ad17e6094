"""Benchmark results as Markdown."""

from collections.abc import Iterable, Iterator
from statistics import geometric_mean
from typing import Any

from libraries import CLASSICAL, LIBRARIES, OURS, REFERENCE, STEADY
from measure import Figures
from workloads import CORE, WORKLOADS

Results = dict[str, Any]
ByLibrary = dict[str, Figures]

LABELS = {
    CLASSICAL: "steadyforest, classical",
    STEADY: "steadyforest, steady",
    REFERENCE: "scikit-learn",
    "onedal": "oneDAL",
    "ydf": "YDF",
    "lightgbm": "LightGBM",
}
BEST_PEER = "fastest peer"
# Heading, figure, its unit, and the libraries whose figure is divided by it.
COLUMNS = [
    ("Fit s", "fit_seconds", 1, [REFERENCE, BEST_PEER]),
    ("Predict ms", "predict_seconds", 1e-3, [REFERENCE, BEST_PEER]),
    ("One row µs", "row_seconds", 1e-6, [REFERENCE]),
    ("Peak MB", "peak_bytes", 1e6, [REFERENCE]),
    ("Model MB", "model_bytes", 1e6, [REFERENCE]),
]
LEGEND = """\
In brackets: how many times as fast or as small as scikit-learn / as the fastest peer.
Score is accuracy or R² on the held-out rows, which Predict times. Short timings are the best of
several. One row takes the faster of one thread and all. Peak is the rise in resident memory
during the fit. Model is a peer's pickle, or our model file."""


def number(value: float | None, unit: float = 1) -> str:
    """Return three significant digits, without an exponent."""
    if value is None:
        return "–"
    value /= unit
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}" if value >= 1e-3 else "0"


def times(ratio: float | None) -> str:
    return "–" if ratio is None else f"{number(ratio)}×"


def divide(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top and bottom else None


def markdown(header: list[str], rows: Iterable[list[str]], labels: int = 2) -> str:
    rule = ["---"] * labels + ["---:"] * (len(header) - labels)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def by_workload(results: Results, section: str) -> dict[str, ByLibrary]:
    """Return a section's entries in the standard order; of two alike, the later one counts."""
    entries = {(e["workload"], e["library"]): e for e in results.get(section, [])}
    grouped = {w: {n: entries[w, n] for n in LIBRARIES if (w, n) in entries} for w in WORKLOADS}
    return {workload: group for workload, group in grouped.items() if group}


def advantage(group: ByLibrary, library: str, figure: str, over: str) -> float | None:
    """Return how many times smaller the library's figure is than that of `over`."""
    values = {name: entry[figure] for name, entry in group.items() if entry.get(figure)}
    peers = [value for name, value in values.items() if name not in OURS]
    other = min(peers, default=None) if over == BEST_PEER else values.get(over)
    return divide(other, values.get(library))


def mean_advantage(
    groups: dict[str, ByLibrary], library: str, figure: str, over: str
) -> float | None:
    """Return the geometric mean over the core workloads, if every one has been measured."""
    ratios = [advantage(groups.get(workload, {}), library, figure, over) for workload in CORE]
    known = [ratio for ratio in ratios if ratio]
    return geometric_mean(known) if len(known) == len(CORE) else None


def title(workload: str, group: ByLibrary) -> str:
    shapes = [f", {e['rows']:,} × {e['columns']:,}" for e in group.values() if "columns" in e]
    return workload + "".join(shapes[:1])


def figure_cells(group: ByLibrary, library: str) -> list[str]:
    entry = group[library]
    if "failure" in entry:
        return ["–", entry["failure"], *["–"] * (len(COLUMNS) - 1)]
    cells = [f"{entry['score']:.4f}"]
    for _, figure, unit, others in COLUMNS:
        ratios = [advantage(group, library, figure, over) for over in others]
        shown = library != REFERENCE and any(ratios)
        brackets = f" ({' / '.join(map(times, ratios))})" if shown else ""
        cells.append(number(entry[figure], unit) + brackets)
    return cells


def main_rows(groups: dict[str, ByLibrary]) -> Iterator[list[str]]:
    for workload, group in groups.items():
        for position, library in enumerate(group):
            name = "" if position else title(workload, group)
            yield [name, LABELS[library], *figure_cells(group, library)]
    name = f"**Geometric mean, first {len(CORE)}**"
    for library in LIBRARIES:
        means = [
            [mean_advantage(groups, library, figure, over) for over in others]
            for _, figure, _, others in COLUMNS
        ]
        if library != REFERENCE and any(means[0]):
            yield [name, LABELS[library], "", *(" / ".join(map(times, m)) for m in means)]
            name = ""


def main_blocks(results: Results) -> Iterator[str]:
    groups = by_workload(results, "main")
    if not groups:
        return
    yield markdown(["Workload", "Library", "Score", *(c[0] for c in COLUMNS)], main_rows(groups))
    yield LEGEND
    costs = {w: advantage(group, CLASSICAL, "fit_seconds", STEADY) for w, group in groups.items()}
    if mean := mean_advantage(groups, CLASSICAL, "fit_seconds", STEADY):
        costs[f"geometric mean of the first {len(CORE)}"] = mean
    if listed := ", ".join(f"{name} {times(cost)}" for name, cost in costs.items() if cost):
        yield f"Cost of a steady tree against a classical one: {listed}."


def pairs(results: Results, section: str) -> Iterator[tuple[str, str, Figures, Figures]]:
    for workload, group in by_workload(results, section).items():
        for library, entry in group.items():
            first, second = entry["runs"]
            yield workload, LABELS[library], first, second


def change(before: Figures, after: Figures, figure: str, unit: float = 1) -> list[str]:
    cells = [run.get("failure") or number(run[figure], unit) for run in (before, after)]
    return [*cells, times(divide(after.get(figure), before.get(figure)))]


def further_blocks(results: Results) -> Iterator[str]:
    if rows := [
        [workload, library, *change(two, one, "fit_seconds")]
        for workload, library, two, one in pairs(results, "threads")
    ]:
        yield markdown(["Workload", "Library", "Two threads s", "One thread s", "Speed-up"], rows)
    if rows := [
        [
            library,
            f"{few['rows']:,} → {many['rows']:,} rows, {few['trees']} trees",
            *change(few, many, "fit_seconds"),
            *change(few, many, "peak_bytes", 1e6),
        ]
        for _, library, few, many in pairs(results, "scale")
    ]:
        growth = ["Fit s, from", "to", "Growth", "Peak MB, from", "to", "Growth"]
        yield markdown(["Library", "Tall table", *growth], rows)
    for section, heading in (("cli", "Whole process"), ("compile", "Compiling")):
        if timings := {entry["name"]: entry["seconds"] for entry in results.get(section, [])}:
            rows = [[name, number(seconds)] for name, seconds in timings.items()]
            yield markdown([heading, "Seconds"], rows, labels=1)


def conditions(results: Results) -> str:
    runs = results["runs"]
    setups = dict.fromkeys(
        f"{run['trees']} full-depth trees, {run['threads']} threads, on {run['hardware']}."
        for run in runs
    )
    merged = [f"Merged from {len(runs)} runs."] if len(runs) > 1 else []
    return " ".join([*setups, *merged])


def render(results: Results) -> str:
    runs = results["runs"]
    versions = dict.fromkeys(f"{n} {v}" for run in runs for n, v in run["versions"].items())
    setup = f"{conditions(results)}\n{', '.join(versions)}."
    return "\n\n".join([*main_blocks(results), *further_blocks(results), setup])
