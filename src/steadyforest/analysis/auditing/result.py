"""What an audit found: scores over seeds, and how their spreads compare."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, stats

from steadyforest import __version__
from steadyforest.analysis.auditing.schedule import Runs
from steadyforest.kernels.arrays import Floats
from steadyforest.tasks.intervals import LEVEL

_RESAMPLES = 4000
# Equal scores that were summed in another order differ by about this share of their size.
_ROUNDING = 1e-13


class Comparison(NamedTuple):
    """Each method's seed SD over that of a baseline, with 95% intervals.

    Attributes
    ----------
    baseline : str
        The method that the others are compared with.
    by_data : DataFrame
        Indexed by data set and method: `sd_ratio`, its interval `low` to `high`, and
        `mean_difference`, the method's trimmed mean less the baseline's.
    pooled : DataFrame
        Indexed by method: the geometric mean `sd_ratio`, with `low` and `high`, over the
        `n_sets` data sets where neither SD is 0; and the number of data sets where the method
        has the lower SD (`sd_wins`), the higher (`sd_losses`), the better mean (`mean_wins`)
        and the worse (`mean_losses`).
    """

    baseline: str
    by_data: pd.DataFrame
    pooled: pd.DataFrame


def trimmed(scores: Floats, trim: int) -> Floats:
    """Drop the `trim` lowest and the `trim` highest along the last axis."""
    return np.sort(scores)[..., trim : scores.shape[-1] - trim]


def trimmed_sd(scores: Floats, trim: int) -> Floats:
    """Return the sample SD of the trimmed scores: exactly 0 where only rounding differs."""
    kept = trimmed(scores, trim)
    sd = kept.std(axis=-1, ddof=1)
    return np.where(sd > _ROUNDING * np.abs(kept).max(axis=-1), sd, 0.0)


def compare(scores: dict[str, Floats], data: list[str], baseline: str, trim: int) -> Comparison:
    """Compare methods by their `scores`, each of shape (data sets, runs).

    The F distribution does not hold for trimmed or discrete scores, so the intervals come from
    resampling the runs and trimming again. A run is resampled whole, since methods that are
    given the same seed may share trees.
    """
    n_runs = scores[baseline].shape[1]
    picks = np.random.default_rng(0).integers(n_runs, size=(_RESAMPLES, n_runs))
    tails = _tails(n_runs)
    mean = {name: trimmed(runs, trim).mean(axis=1) for name, runs in scores.items()}
    sd = {name: trimmed_sd(runs, trim) for name, runs in scores.items()}
    resampled = {
        name: np.array([trimmed_sd(one[picks], trim) for one in runs])
        for name, runs in scores.items()
    }
    methods = [name for name in scores if name != baseline]
    by_data, pooled = {}, []
    for name in methods:
        ratio = _ratio(sd[name], sd[baseline])
        ratios = _ratio(resampled[name], resampled[baseline])
        low, high = np.quantile(ratios, tails, axis=1, method="inverted_cdf")
        gain = mean[name] - mean[baseline]
        for i, set_name in enumerate(data):
            by_data[set_name, name] = (ratio[i], low[i], high[i], gain[i])
        noisy = (sd[name] > 0) & (sd[baseline] > 0)
        estimate: tuple[float, ...]
        if len(data) == 1:
            estimate = (ratio[0], low[0], high[0])
        else:
            estimate = _pool(ratio[noisy], ratios[noisy], tails)
        wins = (*_wins(sd[baseline], sd[name]), *_wins(mean[name], mean[baseline]))
        pooled.append((*estimate, noisy.sum(), *wins))
    index = pd.MultiIndex.from_product([data, methods], names=["data", "method"])
    interval = ["sd_ratio", "low", "high"]
    counts = ["n_sets", "sd_wins", "sd_losses", "mean_wins", "mean_losses"]
    return Comparison(
        baseline,
        pd.DataFrame([by_data[key] for key in index], index, [*interval, "mean_difference"]),
        pd.DataFrame(pooled, pd.Index(methods, name="method"), [*interval, *counts]),
    )


def _tails(n_runs: int) -> tuple[float, float]:
    """Return percentiles widened for few runs, as Student's t widens a normal interval."""
    z = stats.t.ppf((1 - LEVEL) / 2, n_runs - 1) * np.sqrt(n_runs / (n_runs - 1))
    return stats.norm.cdf(z), stats.norm.cdf(-z)


def _ratio(sd: Floats, baseline: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(sd == baseline, 1.0, sd / baseline)


def _pool(ratio: Floats, ratios: Floats, tails: tuple[float, float]) -> tuple[float, ...]:
    """Return the geometric mean of `ratio` and its interval, from resamples (sets, draws)."""
    if not len(ratio):
        return (np.nan,) * 3
    with np.errstate(divide="ignore"):
        logs = np.log(ratios)
    # A resample with an SD of 0 counts as its set's most extreme one; else a single data set
    # with coarse scores would make the interval of all of them endless.
    finite = np.where(np.isfinite(logs), logs, np.log(ratio)[:, None])
    draws = np.clip(logs, finite.min(axis=1)[:, None], finite.max(axis=1)[:, None]).mean(axis=0)
    centre = np.log(ratio).mean()
    # Centred, because the bootstrap's bias does not shrink with more sets as its spread does.
    return tuple(np.exp([centre, *(centre + np.quantile(draws - np.median(draws), tails))]))


def _wins(first: Floats, second: Floats) -> tuple[int, int]:
    differ = ~np.isclose(first, second, rtol=1e-10, atol=0)
    return int((differ & (first > second)).sum()), int((differ & (first < second)).sum())


@dataclass(frozen=True, repr=False, eq=False)
class AuditResult:
    """The spread of each method's results over seeds.

    Attributes
    ----------
    summary : DataFrame
        Indexed by method, or by data set and method if there are several sets. `mean` and `sd`
        of the score after trimming; `untrimmed_mean`, `untrimmed_sd`, `min` and `max` of all
        runs; `churn`, the share of test rows on which two seeds give different labels (NaN for
        regression); and for regression `prediction_sd`, the root mean square of the rows'
        `seed_sd`.
    runs : DataFrame
        A row for each run: `data`, `method`, `run`, `seed` and `score`.
    rows : DataFrame
        A row for each tested row, least steady first within each data set and method: `data`,
        `method`, `row` (its position in X, from 0), `prediction` (the commonest label, or the
        mean) and either `flip_probability`, the chance that two seeds give it different labels,
        or `seed_sd`, the SD of its prediction.
    scoring : str
        The name of the score.
    trim : int
        The runs left out at each end.
    n_folds : dict of str to int
        The number of folds of each data set.
    """

    summary: pd.DataFrame
    runs: pd.DataFrame
    rows: pd.DataFrame
    scoring: str
    trim: int
    n_folds: dict[str, int]

    def compare(self, baseline: str | None = None) -> Comparison:
        """Return each method's SD over that of `baseline` (by default the first method).

        The intervals cover the luck of the seeds that were run, on these data sets and folds.
        """
        by_method = self.runs.groupby("method", sort=False)["score"]
        shape = (len(self.n_folds), -1)
        scores = {name: runs.to_numpy().reshape(shape) for name, runs in by_method}
        if baseline is None:
            baseline = next(iter(scores))
        if baseline not in scores:
            raise ValueError(f"The baseline {baseline!r} is not among the methods {list(scores)}.")
        return compare(scores, list(self.n_folds), baseline, self.trim)

    def table(self, baseline: str | None = None) -> pd.DataFrame:
        """Return the summary and the comparison as one tidy table, a row per set and method."""
        table = self.summary.reset_index()
        if "data" not in table:
            table.insert(0, "data", next(iter(self.n_folds)))
        ratios = self.compare(baseline).by_data.astype(float)
        ratios = ratios.rename(columns={"low": "sd_ratio_low", "high": "sd_ratio_high"})
        return table.join(ratios, on=["data", "method"])

    def least_steady(self, n: int = 10) -> pd.DataFrame:
        """Return the `n` rows of each data set and method that depend most on the seed."""
        return self.rows.groupby(["data", "method"], sort=False).head(n).reset_index(drop=True)

    def to_json(self, baseline: str | None = None) -> str:
        """Return the settings, tables and runs as JSON, with null for NaN and infinity."""
        comparison = self.compare(baseline)
        document = {
            "version": __version__,
            "scoring": self.scoring,
            "n_seeds": self.runs["run"].nunique(),
            "n_folds": self.n_folds,
            "trim": self.trim,
            "baseline": comparison.baseline,
            "summary": _records(self.table(baseline)),
            "pooled": _records(comparison.pooled.reset_index()),
            "least_steady": _records(self.least_steady()),
            "runs": _records(self.runs),
        }
        return json.dumps(document, indent=1, default=str, allow_nan=False)

    def __repr__(self) -> str:
        runs = f"{self.runs['run'].nunique()} seeds, with {self.trim} trimmed at each end"
        return f"{self.scoring} over {runs}\n{self.summary.to_string()}"

    def _repr_html_(self) -> str:
        return self.summary.to_html()


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    known = table.notna() & ~table.isin([np.inf, -np.inf])
    return table.astype(object).where(known, None).to_dict("records")


def summarise(all_runs: Iterable[Runs], trim: int, scoring: str) -> AuditResult:
    summary, run_tables, row_tables, n_folds = [], [], [], {}
    for runs in all_runs:
        names = {"data": runs.data.name, "method": runs.method}
        tests = [test for _, test in runs.data.splits]
        n_folds[runs.data.name] = len(tests)
        scores = np.average(runs.scores, axis=1, weights=[len(test) for test in tests])
        positions = np.concatenate(tests)
        by_row = _value_noise if runs.data.classes is None else _label_noise
        rows, overall = by_row(runs, positions)
        summary.append(names | _score_spread(scores, trim) | overall)
        numbered = {"run": range(len(scores)), "seed": runs.seeds, "score": scores}
        run_tables.append(pd.DataFrame(names | numbered))
        rows = rows.sort_values(rows.columns[-1], ascending=False, kind="stable")
        row_tables.append(pd.DataFrame(names | dict(rows.reset_index(names="row").items())))
    index = ["data", "method"] if len(n_folds) > 1 else ["method"]
    return AuditResult(
        pd.DataFrame(summary).set_index(index).drop(columns="data", errors="ignore"),
        pd.concat(run_tables, ignore_index=True),
        pd.concat(row_tables, ignore_index=True),
        scoring,
        trim,
        n_folds,
    )


def _score_spread(scores: np.ndarray, trim: int) -> dict[str, float]:
    return {
        "mean": trimmed(scores, trim).mean(),
        "sd": float(trimmed_sd(scores, trim)),
        "untrimmed_mean": scores.mean(),
        "untrimmed_sd": float(trimmed_sd(scores, 0)),
        "min": scores.min(),
        "max": scores.max(),
    }


def _label_noise(runs: Runs, positions: np.ndarray) -> tuple[pd.DataFrame, dict[str, float]]:
    n_seeds, n_tests, n_outputs = runs.predictions.shape
    codes, labels = runs.predictions, pd.Series(list(runs.data.classes or ())).to_numpy()
    if n_outputs > 1:  # Two seeds agree on a row only if they agree on all of its outputs.
        kinds, codes = np.unique(codes.reshape(-1, n_outputs), return_inverse=True, axis=0)
        labels = pd.Series(map(tuple, labels[kinds].tolist())).to_numpy()
    # Sparse, because a row gets only a few of what may be thousands of labels.
    votes = sparse.csr_array(
        (np.ones(codes.size), (np.tile(np.arange(n_tests), n_seeds), codes.ravel()))
    )
    agreeing_pairs = votes.power(2).sum(axis=1) - n_seeds
    flips = 1 - agreeing_pairs / (n_seeds * (n_seeds - 1))
    # A splitter may test a row more than once. Seeds are compared within a fold only.
    tested, place = np.unique(positions, return_inverse=True)
    row_votes = sparse.csr_array((np.ones(n_tests), (place, np.arange(n_tests)))) @ votes
    rows = {
        "prediction": labels[row_votes.sorted_indices().argmax(axis=1)],
        "flip_probability": np.bincount(place, flips) / np.bincount(place),
    }
    return pd.DataFrame(rows, tested), {"churn": flips.mean()}


def _value_noise(runs: Runs, positions: np.ndarray) -> tuple[pd.DataFrame, dict[str, float]]:
    # Less the first run, so that equal predictions have a variance of exactly 0.
    variance = (runs.predictions - runs.predictions[0]).var(axis=0, ddof=1).mean(axis=1)
    means = pd.DataFrame(runs.predictions.mean(axis=0)).groupby(positions).mean()
    rows = {
        "prediction": means[0] if means.shape[1] == 1 else means.apply(tuple, axis=1),
        "seed_sd": np.sqrt(pd.Series(variance).groupby(positions).mean()),
    }
    return pd.DataFrame(rows), {"churn": np.nan, "prediction_sd": np.sqrt(variance.mean())}
