"""The speeds that the project holds itself to, each judged from the benchmark's results."""

from collections.abc import Iterator
from statistics import geometric_mean

from tables import (
    BEST_PEER,
    REFERENCE,
    Groups,
    Results,
    advantages,
    by_table,
    in_pairs,
    markdown,
    summed_up,
    times,
)
from workloads import FILES, TABLES

Row = list[str]  # what is measured, the figure, the target, and whether it is met
MOST_GROWTH, MOST_MATRICES = 14, 5
NOTE = """\
A figure in brackets is that of the worst table, and the one before it the geometric mean. The best
peer is chosen for each table and figure, among the other libraries' forests."""


def verdict(met: bool, complete: bool = True) -> str:
    return "incomplete" if not complete else "yes" if met else "**no**"


def lead(
    name: str, ratios: dict[str, float], tables: list[str], mean: float = 0, on_each: bool = True
) -> Iterator[Row]:
    """Judge an advantage: its geometric mean, and whether it is one on each table."""
    if ratios:
        aims = [f"{mean:g}×"] * bool(mean) + ["behind on none"] * on_each
        met = geometric_mean(ratios.values()) >= mean and min(ratios.values()) >= on_each
        figure = summed_up(ratios, len(tables))
        yield [name, figure, ", ".join(aims), verdict(met, len(ratios) == len(tables))]


def at_defaults(groups: Groups) -> Iterator[Row]:
    speeds = advantages(groups, "steady", REFERENCE, "fit_seconds")
    yield from lead("Steady fit at defaults, against scikit-learn", speeds, TABLES, 2)
    steady = [group["steady"] for group in groups.values() if "trees" in group.get("steady", {})]
    if steady:
        reached = sum(entry["converged"] is True for entry in steady)
        met = verdict(reached == len(steady), len(steady) == len(TABLES))
        yield ["Those fits reach their tolerance", f"{reached} of {len(steady)}", "all", met]
    peaks = advantages(groups, "steady", REFERENCE, "peak_bytes")
    yield from lead("Steady peak memory at defaults, against scikit-learn", peaks, TABLES)


def at_100_trees(groups: Groups) -> Iterator[Row]:
    boosted = FILES if "CatBoost" in groups.get("MNIST", {}) else TABLES
    for what, ours, peer, figure, tables, mean, on_each in [
        ("fit", "steady", BEST_PEER, "fit_seconds", FILES, 2, True),
        ("fit", "classical", BEST_PEER, "fit_seconds", FILES, 3.5, True),
        ("fit", "oblique", "CatBoost", "fit_seconds", boosted, 5, False),
        ("batch prediction", "steady", BEST_PEER, "predict_seconds", FILES, 2.5, True),
        ("batch prediction", "classical", BEST_PEER, "predict_seconds", FILES, 2.5, True),
        ("prediction of one adult row", "steady", REFERENCE, "row_seconds", ["adult"], 10, False),
        ("peak memory", "steady", REFERENCE, "peak_bytes", FILES, 0, True),
    ]:
        against = "CatBoost's 500 rounds" if peer == "CatBoost" else peer
        name = f"{ours.capitalize()} {what} at 100 trees, against {against}"
        name += ", without MNIST" if tables is TABLES else ""
        ratios = {t: r for t, r in advantages(groups, ours, peer, figure).items() if t in tables}
        yield from lead(name, ratios, list(tables), mean, on_each)


def at_most(name: str, ratio: float, most: float) -> Row:
    return [name, times(ratio), f"at most {most}×", verdict(ratio <= most)]


def growing(results: Results) -> Iterator[Row]:
    for few, many in in_pairs(results.get("scale", [])):
        if "fit_seconds" in few and "fit_seconds" in many:
            name = f"{few['library'].capitalize()} fit time at ten times the rows"
            yield at_most(name, many["fit_seconds"] / few["fit_seconds"], MOST_GROWTH)
    if cases := {e["name"]: e["seconds"][1] / e["seconds"][0] for e in results.get("growth", [])}:
        worst = max(cases, key=cases.__getitem__)
        name = f"The worst other task at ten times the size: {worst.lower()}"
        yield at_most(name, cases[worst], MOST_GROWTH)


def on_sparse_text(results: Results) -> Iterator[Row]:
    groups = by_table(results.get("sparse", []))
    for ours in ("steady", "classical"):
        name, entry = (
            f"{ours.capitalize()} fit on sparse text",
            groups.get("text", {}).get(ours, {}),
        )
        speeds = advantages(groups, ours, REFERENCE, "fit_seconds")
        yield from lead(f"{name}, against scikit-learn", speeds, ["text"], 1, on_each=False)
        if entry.get("peak_bytes"):
            ratio = max(entry["peak_bytes"] - entry["model_bytes"], 1) / entry["matrix_bytes"]
            yield at_most(f"{name}: peak less model, over the matrix", ratio, MOST_MATRICES)


def targets(results: Results) -> Iterator[str]:
    defaults = results.get("defaults", [])
    boosted = [entry for entry in defaults if entry["library"] == "CatBoost"]
    rows = [
        *at_defaults(by_table(defaults)),
        *at_100_trees(by_table(results.get("alike", []) + results.get("mnist", []) + boosted)),
        *growing(results),
        *on_sparse_text(results),
    ]
    if rows:
        yield from ("## Targets", markdown(["Measure", "Figure", "Target", "Met"], rows, 1), NOTE)
        if cut := results["machine"].get("rows"):
            yield f"**A trial, with tables cut to {cut:,} rows: these verdicts do not count.**"
