"""The trimmed SD of scores over seeds, and how two methods compare in it."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from steadyforest.evaluation.intervals import LEVEL
from steadyforest.kernels.arrays import Floats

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
