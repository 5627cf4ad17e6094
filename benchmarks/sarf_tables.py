"""Set the results of sarf_study.py beside the paper's: Markdown tables and a plot.

python benchmarks/sarf_tables.py DATA/sarf32 results --plot docs/images/sarf.png
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from steadyforest.analysis.auditing.audit import paper_methods
from steadyforest.analysis.auditing.result import compare, trimmed, trimmed_sd

METHODS = paper_methods()
OURS, PAPER = "#1f6f8b", "#c8682c"


def read_paper(folder: Path) -> pd.DataFrame:
    """Return Table 2 with (method, mean or sd) columns. It has B25 and B26 the wrong way round."""
    paper = pd.read_csv(folder / "table2.csv", index_col="id").drop("avg")
    paper.columns = paper.columns.str.replace("^rf", "forest", regex=True).str.split(
        "_", expand=True
    )
    return paper.rename({"B25": "B26", "B26": "B25"}).sort_index()


def read_runs(folder: Path) -> pd.DataFrame:
    """Return the runs of each generator. A method's name ends in any but Java's."""
    parts = []
    for path in sorted(folder.glob("runs-*.csv")):
        runs, generator = pd.read_csv(path), path.stem.removeprefix("runs-")
        parts.append(runs.assign(method=runs["method"] + f" {generator}" * (generator != "java")))
    return pd.concat(parts)


def ratios(scores: dict[str, np.ndarray], paper: pd.DataFrame, trim: int) -> pd.DataFrame:
    """Compare each SARF with the forest of its own generator, and likewise in the paper."""
    rows = {}
    for name in filter(lambda name: name.startswith("sarf"), scores):
        method, *generator = name.split()
        forest = " ".join(["forest", *generator])
        pair = {forest: scores[forest], name: scores[name]}
        pooled = compare(pair, list(paper.index), forest, trim).pooled
        rows[method, generator[0] if generator else "java"] = pooled.loc[name]
    for method in METHODS[2:]:
        logs = np.log(paper[method, "sd"] / paper["forest", "sd"])
        low, high = np.exp(stats.ttest_1samp(logs, 0).confidence_interval())
        wins = {"sd_wins": (logs < 0).sum(), "sd_losses": (logs > 0).sum()}
        rows[method, "paper"] = pd.Series(
            {"sd_ratio": np.exp(logs.mean()), "low": low, "high": high} | wins
        )
    return pd.DataFrame(rows).T


def markdown(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def beside(ours: pd.DataFrame, paper: pd.DataFrame, figure: str, digits: int) -> str:
    both = [table.xs(figure, axis=1, level=1)[METHODS] for table in (ours, paper)]
    a, b = (pd.concat([table, table.mean().to_frame("Mean").T]) for table in both)
    rows = [
        [name, *(f"{a.loc[name, m]:.{digits}f} *{b.loc[name, m]:.{digits}f}*" for m in METHODS)]
        for name in a.index
    ]
    return markdown(["Set", *METHODS], rows)


def plot(ours: pd.DataFrame, paper: pd.DataFrame, pooled: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(11, 4.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    x, y = paper["forest", "mean"], ours["forest", "mean"] - paper["forest", "mean"]
    left.axhspan(-2, 2, color="0.93")
    left.axhline(0, color="0.5", linewidth=0.8)
    left.scatter(x, y, color=OURS, s=22, zorder=3)
    for name in y.index[y.abs() > 2]:
        left.annotate(name, (x[name], y[name]), (5, 2), textcoords="offset points", fontsize=9)
    left.set(xlabel="The paper's accuracy, %", ylabel="Ours less the paper's, points")
    left.set_title("Accuracy of the forest on 32 data sets", loc="left")

    right.axvline(1, color="0.5", linewidth=0.8)
    for place, ((_, source), row) in enumerate(pooled.iterrows()):
        colour = PAPER if source == "paper" else OURS
        right.plot([row.low, row.high], [place, place], color=colour)
        right.plot(row.sd_ratio, place, "o", color=colour)
    labels = [f"SARF {method[4:]}, {source}" for method, source in pooled.index]
    right.set_yticks(range(len(labels)), labels)
    right.invert_yaxis()
    right.set_xlabel("Geometric mean over the sets, with its 95% interval")
    right.set_title("SD of SARF over SD of the forest", loc="left")
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    paper, runs = read_paper(options.data), read_runs(options.results)
    scores = {
        method: 100 * part.pivot(index="data", columns="run", values="score").to_numpy()
        for method, part in runs.groupby("method", sort=False)
    }
    trim = runs["run"].nunique() // 20
    means = {(m, "mean"): trimmed(s, trim).mean(axis=1) for m, s in scores.items()}
    ours = pd.DataFrame(means | {(m, "sd"): trimmed_sd(s, trim) for m, s in scores.items()})
    ours.index = paper.index
    pooled = ratios(scores, paper, trim)

    cells = [
        [*key, f"{row.sd_ratio:.2f}", f"{row.low:.2f} to {row.high:.2f}", f"{row.sd_wins:.0f}"]
        for key, row in pooled.iterrows()
    ]
    print(
        markdown(["Method", "Generator", "SD ratio", "95% interval", "Sets with lower SD"], cells)
    )
    print(beside(ours, paper, "mean", 2), beside(ours, paper, "sd", 3), sep="\n")
    for method in METHODS:
        gaps = ours[method, "mean"] - paper[method, "mean"]
        print(f"{method}: {(gaps >= -2).sum()} of {len(gaps)} at most 2 points under;", end=" ")
        print("gaps above 2:", gaps[gaps.abs() > 2].round(1).to_dict())
    if options.plot:
        plot(ours, paper, pooled).savefig(options.plot, dpi=110)


if __name__ == "__main__":
    main()
