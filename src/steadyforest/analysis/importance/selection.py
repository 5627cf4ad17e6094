"""Which columns go with the target, at a stated false-discovery rate."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadyforest._utils.checks import limit, notify, number
from steadyforest._utils.parallel import count_threads, progress_bar
from steadyforest.analysis.importance.shadows import ShadowTest
from steadyforest.data.dataset import Dataset, read_dataset
from steadyforest.data.schema import column_names
from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.model.bags import resolve_seed
from steadyforest.tasks.inference import infer_task
from steadyforest.training.features import with_features
from steadyforest.training.method import with_groups
from steadyforest.training.survival import plain_method

_NULL = (
    "The null for each column is that it is unrelated to the target, alone or together with other "
    "columns. A column that merely goes with a cause is related, and may be selected."
)
_MOST_ROUNDS = 200
_FEWEST_ROUNDS = 30
_SETTLED = 0.97
_SURE = 0.95
_FEWEST_UNITS = 8
_OTHER_SEEDS = 100
# Shadows that are hardly ever used have no spread to speak of, and one use would look huge.
_LEAST_SPREAD = 0.25


def select(
    X: Any,
    y: Any,
    fdr: float = 0.1,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    task: str | None = None,
    max_rounds: int = _MOST_ROUNDS,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: bool | None = None,
    keep_features: Any = None,
) -> pd.DataFrame:
    """List the columns that are related to the target, with few false ones among them.

    In each round a forest is grown on the columns and on a shuffled copy of them, their shadows.
    A column's p-value is the share of shadows that did as well as it, with allowance for its type
    and number of values. Rounds are added until another seed would give the same list.

    The null is that a column is unrelated to the target, alone or together with other columns. So
    a proxy of a cause is a true finding. `importance(model, conditional=True)` tells them apart.

    Parameters
    ----------
    X : table
        Numbers, categories and dates, with or without missing values.
    y : array_like
        Classes, numbers, or events and times as `SurvivalForest` takes them.
    fdr : float, default=0.1
        The false-discovery rate: the share of the list that may be false, on average over studies.
    groups : array_like or False, optional
        Labels of rows that belong together, such as one patient's. They are shuffled as a whole.
        By default they are found as in `fit`. False takes the rows to be independent.
    sample_weight : array_like, optional
        How much each row counts in a split. A weight is not a number of observations.
    task : {'classification', 'regression', 'survival'}, optional
        By default, text and up to 20 whole numbers are classes, unless they look like counts.
    max_rounds : int, default=200
        When to stop if some columns stay borderline. There are always at least 3 / fdr.
    random_state : int, default=0
        The seed.
    n_jobs : int, optional
        The number of threads. It never changes a result.
    verbose : bool, optional
        Whether to show progress on standard error. By default, if that is a terminal.
    keep_features : list or True, optional
        Columns to test even if they look like identifiers, which are otherwise never selected.

    Returns
    -------
    DataFrame
        Indexed by column, the strongest evidence first. `importance` is its share of the impurity
        removed. `p_value` is never below 1 / (rounds × columns). `q_value` is the least `fdr` at
        which it is `selected` (Benjamini and Hochberg). `selection_probability` is the chance that
        another seed selects it, and it is `borderline` unless 95 seeds in 100 would agree.

        `attrs` holds `fdr`, `null`, `task`, `n_rounds`, `n_trees`, `overlap` (the expected Jaccard
        index with another seed's list) and `settled` (whether that reached 0.97).

    Examples
    --------
    >>> import numpy as np
    >>> import steadyforest as sf
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 20))
    >>> found = sf.select(X, X[:, 3] - X[:, 7] + rng.normal(size=200))
    >>> found["selected"][["x3", "x7", "x0"]].tolist()
    [True, True, False]
    """
    dataset = read_for_selection(X, y, sample_weight, groups, infer_task(y, task), keep_features)
    seed, n_threads = resolve_seed(random_state), count_threads(n_jobs)
    return selection_in(dataset, fdr, max_rounds, seed, n_threads, verbose)


def read_for_selection(
    X: Any, y: Any, weights: Any, groups: Any, task_type: type[Task], keep: Any
) -> Dataset:
    """Read the rows with their groups, and with the columns that are derived from one alone."""
    dataset = read_dataset(X, y, weights, groups, task_type=task_type, keep=keep, reads_text=True)
    return with_features(with_groups(dataset, X, groups, keep), pairs=False)


def selection_in(
    dataset: Dataset, fdr: float, max_rounds: int, seed: int, n_threads: int, verbose: bool | None
) -> pd.DataFrame:
    fdr = number("fdr", fdr, 0.001, 0.5)
    # A lone finding has a q-value of at least 1 / rounds.
    due = max(_FEWEST_ROUNDS, math.ceil(3 / fdr))
    most = max(limit("max_rounds", max_rounds, 1), due)
    test = ShadowTest.of(_counted(dataset, n_threads), n_threads)
    if not len(test.columns):
        raise ValueError("Every column is the same in all rows, so there is nothing to select.")
    kinds, rounds = test.kinds(), list[Floats]()
    with progress_bar("Rounds, at most", most, verbose) as advance:
        while True:
            while len(rounds) < due:
                rounds.append(test.round(seed, len(rounds), n_threads))
                advance(1)
            real, shadows = np.stack(rounds, axis=1)
            found, others = evidence(real, shadows, kinds), other_seeds(real, shadows, kinds) <= fdr
            agreement = overlap(found.q_values <= fdr, others)
            if agreement >= _SETTLED or due == most:
                break
            due = min(due * 3 // 2, most)
    figures = {
        "importance": real.mean(axis=0),
        "p_value": found.p_values,
        "q_value": found.q_values,
        "selection_probability": others.mean(axis=0),
        "score": found.scores,
    }
    table = _tabulated(pd.DataFrame(figures, test.columns), column_names(dataset.schema), fdr)
    assert isinstance(test.method.size, int)
    table.attrs = {
        "fdr": fdr,
        "null": _NULL,
        "task": dataset.target.task,
        "n_rounds": due,
        "n_trees": due * test.method.size,
        "overlap": agreement,
        "settled": agreement >= _SETTLED,
    }
    return table


def _counted(dataset: Dataset, n_threads: int) -> Dataset:
    """Return the rows that have weight, in the order that their kind of tree needs."""
    if dataset.weights is not None:
        dataset = dataset.take(np.flatnonzero(dataset.weights > 0))
    n_units, units = dataset.n_rows, "rows"
    if dataset.groups is not None:
        n_units, units = len(np.unique(dataset.groups)), "groups"
    if n_units < _FEWEST_UNITS:
        raise ValueError(
            f"Selection takes at least {_FEWEST_UNITS} {units}, but there are {n_units}."
        )
    if not np.ptp(dataset.y, axis=1).any():
        notify("The target is the same in every row, so no column can be related to it.")
    canonical = plain_method(dataset.target).sort(dataset, n_threads)
    return dataset.take(canonical.rows) if canonical else dataset


def _tabulated(tested: pd.DataFrame, names: list[str], fdr: float) -> pd.DataFrame:
    constant = {"importance": 0, "p_value": 1, "q_value": 1, "selection_probability": 0}
    table = tested.reindex(range(len(names))).fillna(constant)
    table.index = pd.Index(names, name="column")
    table.insert(3, "selected", table["q_value"] <= fdr)
    chance = table["selection_probability"]
    table["borderline"] = chance.where(table["selected"], 1 - chance) < _SURE
    return table.sort_values(["p_value", "score"], ascending=[True, False]).drop(columns="score")


class Evidence(NamedTuple):
    scores: Floats  # SDs above the column's shadows
    p_values: Floats
    q_values: Floats


def evidence(real: Floats, shadows: Floats, kinds: Ints, unseen: float = 1.0) -> Evidence:
    """Test (n_rounds, n_columns) importances. `unseen` shadows are assumed to beat every column.

    Each column is scored against the shadows of its kind, and so is each shadow. Its p-value is
    the share of all shadows that score as high. So the count of false columns above any score is
    estimated rightly even where kinds differ in their tails.
    """
    from scipy.stats import false_discovery_control

    scores, null = _standardised(np.sqrt(real.mean(axis=0)), np.sqrt(shadows), kinds)
    null = np.sort(null, axis=None)
    p_values = (unseen + len(null) - np.searchsorted(null, scores)) / (unseen + len(null))
    # A column that is seldom used has a mean above most single rounds, so even an ordinary one
    # would get about 1/4. How often its own shadow matches it corrects that, and spares the tail.
    matched = (shadows >= real).mean(axis=0)
    p_values = np.maximum(p_values, np.minimum(matched, 2 * matched - 0.5))
    return Evidence(scores, p_values, false_discovery_control(p_values))


def other_seeds(real: Floats, shadows: Floats, kinds: Ints) -> Floats:
    """Return seeds by columns: q-values as other seeds might give them.

    A third of the rounds strays from all of them as far as another seed's rounds would.
    """
    generator, size = np.random.RandomState(0), len(real) // 3
    thirds = (generator.permutation(len(real))[:size] for _ in range(_OTHER_SEEDS))
    return np.array([evidence(real[t], shadows[t], kinds, 1 / 3).q_values for t in thirds])


def overlap(selected: np.ndarray, others: np.ndarray) -> float:
    """Return the mean Jaccard index of a list with others. Two empty lists agree."""
    both, either = (selected & others).sum(axis=1), (selected | others).sum(axis=1)
    return float(np.where(either, both / np.maximum(either, 1), 1).mean())


def _standardised(real: Floats, shadows: Floats, kinds: Ints) -> tuple[Floats, Floats]:
    """Return the z-scores of columns and of shadows. A shadow's leaves out its own round."""
    n_rounds, sizes = len(shadows), np.bincount(kinds)

    def by_kind(values: Floats) -> Floats:
        return (np.bincount(kinds, values) / sizes)[kinds]

    own = shadows.mean(axis=0)
    common, luck = by_kind(own), by_kind(shadows.var(axis=0, ddof=1)) / n_rounds
    # A column's own mean counts as far as those of its kind differ by more than luck.
    apart = by_kind(np.square(own - common))
    trust = np.where(sizes[kinds] > 1, 1 - luck / np.maximum(apart, luck + 1e-300), 1)
    centre = common + trust * (own - common)
    residuals = shadows - centre + trust * (shadows - own) / (n_rounds - 1)
    squares = np.array([np.bincount(kinds, row) for row in np.square(residuals)]) / sizes
    variance = squares.mean(axis=0)
    without = (n_rounds * variance - squares) / (n_rounds - 1)
    least = _LEAST_SPREAD**2 * np.median(variance[kinds]) or 1e-12
    return (
        (real - centre) / np.sqrt(np.maximum(variance, least))[kinds],
        residuals / np.sqrt(np.maximum(without, least))[:, kinds],
    )
