"""The speed benchmark's results as Markdown."""

from collections.abc import Iterable, Iterator
from statistics import geometric_mean
from typing import Any

from libraries import FOREST_PEERS, OURS
from measure import LONG_FIT, Figures

Results = dict[str, Any]
Groups = dict[str, dict[str, Figures]]  # by table, then by library

REFERENCE, BEST_PEER = "scikit-learn", "the best forest peer"
# By figure: its heading, its unit, and the heading of an advantage in it.
FIGURES = {
    "trees": ("Trees", 1, ""),
    "error": ("Error %", 0.01, "Error"),
    "converged": ("Within tolerance", 1, ""),
    "stated": ("Stated churn %", 0.01, ""),
    "churn": ("Churn %", 0.01, "Churn"),
    "fit_seconds": ("Fit s", 1, "Fit time"),
    "predict_seconds": ("Batch ms", 1e-3, "Batch time"),
    "row_seconds": ("One row µs", 1e-6, "One row's time"),
    "peak_bytes": ("Peak MB", 1e6, "Peak memory"),
    "model_bytes": ("Model MB", 1e6, "Model size"),
    "compressed_bytes": ("Compressed MB", 1e6, "Compressed size"),
}
ADVANTAGES = """\
Each figure is the peer's over ours, so more is better for us: the geometric mean over the tables,
and in brackets the worst of them."""
DEFAULTS = f"""\
Every library has its own defaults, but that CatBoost stops at 500 rounds. LightGBM and CatBoost are
boosting, and their trees are rounds. Error is the share of wrong labels on held-out rows, or 1 − R²
on California. Churn is the share of those labels on which two seeds differ, or on California a
prediction's seed SD over the target's SD. Stated churn is `seed_noise`'s forecast of that from one
fit, and Within tolerance is `converged_`. Times are medians. A fit over {LONG_FIT:g} s is made
once, and so has no churn. Batch is the time to predict the held-out rows. Peak is the rise in
resident memory during a fit.

Every library fits and predicts from a data frame. scikit-learn and oneDAL take no categories, and
get adult's as ready codes, whose making is not timed."""
ALIKE = """\
The classical forest and the peers grow 100 trees on bootstraps of all rows. They try √p columns
and split to purity, or on California try p/3 and split nodes of six rows or more. The steady and
oblique forests share only the number of trees: they keep their own bags and mixtures, and their
time includes the pilot that chooses those. The search for a cut is not alike. We and oneDAL bin
each column into 256 values, and we return to exact values in small nodes. fastforest judges a node
by at most 320 of its rows, and merges exclusive yes/no columns. scikit-learn tries every cut.

One row is a frame too, and takes the faster of one thread and all. Model is each library's pickle,
or fastforest's uncompressed file. Compressed is the same bytes after Zstandard."""


def number(value: float | None, unit: float = 1) -> str:
    """Return three significant digits, without an exponent."""
    if value is None:
        return "–"
    value /= unit
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}" if value >= 1e-3 else "0"


def times(top: float | None, bottom: float | None = 1) -> str:
    return f"{number(top / bottom)}×" if top and bottom else "–"


def markdown(header: list[str], rows: Iterable[list[str]], labels: int = 2) -> str:
    rule = ["---"] * labels + ["---:"] * (len(header) - labels)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def by_table(entries: Iterable[Figures]) -> Groups:
    groups: Groups = {}
    for entry in entries:
        groups.setdefault(entry["table"], {})[entry["library"]] = entry
    return groups


def title(entry: Figures) -> str:
    return "{}, {:,} × {:,}".format(entry["table"], *entry["shape"])


def advantages(groups: Groups, ours: str, peer: str, figure: str) -> dict[str, float]:
    """Return, by table, the peer's figure over ours."""
    found = {}
    for table, group in groups.items():
        values = {name: entry[figure] for name, entry in group.items() if entry.get(figure)}
        names = FOREST_PEERS if peer == BEST_PEER else [peer]
        theirs = [values[name] for name in names if name in values]
        if theirs and ours in values:
            found[table] = min(theirs) / values[ours]
    return found


def summed_up(ratios: dict[str, float], n_tables: int) -> str:
    if not ratios:
        return "–"
    if n_tables == 1:
        return times(*ratios.values())
    worst = min(ratios, key=ratios.__getitem__)
    some = f", on {len(ratios)} of {n_tables} tables" if len(ratios) < n_tables else ""
    return f"{times(geometric_mean(ratios.values()))} ({worst} {number(ratios[worst])}){some}"


def summary(groups: Groups, pairs: list[tuple[str, str]], figures: list[str]) -> str:
    rows = [
        [ours, peer, *(summed_up(advantages(groups, ours, peer, f), len(groups)) for f in figures)]
        for ours, peer in pairs
        if advantages(groups, ours, peer, "fit_seconds")
    ]
    return markdown(["Ours", "Against", *(FIGURES[figure][2] for figure in figures)], rows)


def cell(entry: Figures, figure: str) -> str:
    if "failure" in entry:
        return entry["failure"] if figure == "fit_seconds" else "–"
    if figure == "trees":
        return f"{entry['trees']:,.0f}"
    if figure == "converged":
        return {None: "–", True: "yes", False: "**no**"}[entry[figure]]
    return number(entry.get(figure), FIGURES[figure][1])


def details(groups: Groups, figures: list[str]) -> str:
    rows = [
        ["" if place else title(entry), library, *(cell(entry, figure) for figure in figures)]
        for group in groups.values()
        for place, (library, entry) in enumerate(group.items())
    ]
    return markdown(["Table", "Library", *(FIGURES[figure][0] for figure in figures)], rows)


def defaults(results: Results) -> Iterator[str]:
    groups = by_table(results.get("defaults", []) + results.get("oblique", []))
    figures = ["error", "churn", "fit_seconds", "predict_seconds", "peak_bytes"]
    pairs = [(ours, REFERENCE) for ours in OURS] + [("steady", BEST_PEER), ("oblique", "CatBoost")]
    yield from ("## At defaults", summary(groups, pairs, figures), ADVANTAGES)
    columns = ["trees", "error", "converged", "stated", *figures[1:]]
    yield from (details(groups, columns), DEFAULTS)


def alike(results: Results) -> Iterator[str]:
    groups = by_table(results.get("alike", []) + results.get("mnist", []))
    timings = ["fit_seconds", "predict_seconds", "row_seconds"]
    figures = ["error", *timings, "peak_bytes", "model_bytes", "compressed_bytes"]
    pairs = [(ours, peer) for peer in (BEST_PEER, REFERENCE) for ours in OURS]
    yield from ("## At 100 trees", summary(groups, pairs, figures))
    yield from (details(groups, figures), ALIKE)


def sparse(results: Results) -> Iterator[str]:
    figures = ["trees", "error", "fit_seconds", "peak_bytes", "model_bytes"]
    size = number(results["sparse"][0]["matrix_bytes"], 1e6)
    yield from ("## Sparse text", details(by_table(results["sparse"]), figures))
    yield f"The words are generated, and follow Zipf's law. The matrix takes {size} MB as CSR."


def in_pairs(entries: list[Figures]) -> Iterator[tuple[Figures, Figures]]:
    return zip(entries[::2], entries[1::2], strict=False)


def ten_times(results: Results) -> Iterator[str]:
    rows = [
        [
            f"Fit, {few['library']}, {cell(few, 'trees')} trees",
            f"{few['shape'][0]:,} rows",
            *(cell(entry, "fit_seconds") for entry in (few, many)),
            *(times(many.get(f), few.get(f)) for f in ("fit_seconds", "peak_bytes")),
        ]
        for few, many in in_pairs(results.get("scale", []))
    ]
    for entry in results.get("growth", []):
        small, large = entry["seconds"]
        size = f"{entry['size']:,} {entry['unit']}"
        rows.append([entry["name"], size, number(small), number(large), times(large, small), "–"])
    yield "## Ten times the size"
    yield markdown(["On generated tables", "From", "Seconds", "Then", "Time", "Peak"], rows)


def threads(results: Results) -> Iterator[str]:
    rows: dict[str, dict[str, str]] = {}
    for one, every in in_pairs(results["threads"]):
        gain = times(one.get("fit_seconds"), every.get("fit_seconds"))
        rows.setdefault(one["library"], {})[one["table"]] = gain
    heading = f"{results['machine']['threads']} threads against one, 100 trees"
    header = [heading, *by_table(results["threads"])]
    yield markdown(header, ([name, *gains.values()] for name, gains in rows.items()), labels=1)


def render(results: Results) -> str:
    blocks: list[str] = []
    for section, needs in (
        (defaults, {"defaults", "oblique"}),
        (alike, {"alike", "mnist"}),
        (sparse, {"sparse"}),
        (ten_times, {"scale", "growth"}),
        (lambda _: ["## Threads and starting up"], {"threads", "cli", "compile"}),
        (threads, {"threads"}),
    ):
        blocks += section(results) if needs & results.keys() else []
    for section, heading in (("cli", "Whole process"), ("compile", "Compiling")):
        for timings in results.get(section, []):
            rows = [[name, number(seconds)] for name, seconds in timings.items()]
            blocks.append(markdown([heading, "Seconds"], rows, labels=1))
    machine = results["machine"]
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    return "\n\n".join([*blocks, f"{conditions(results)} {versions}."])


def conditions(results: Results) -> str:
    return "Threads: {threads}, on {hardware}.".format_map(results["machine"])
