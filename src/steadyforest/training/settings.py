"""A forest's settings, under scikit-learn's names, and what they mean for given data."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from statistics import NormalDist
from typing import Any, Self

import numpy as np
import pandas as pd

from steadyforest._utils.checks import LARGEST, capped, limit, notify, number, one_of, whole
from steadyforest.data.binning import bin_table
from steadyforest.data.dataset import Dataset, class_weights
from steadyforest.data.schema import Schema, column_names
from steadyforest.kernels import workspace
from steadyforest.kernels.arrays import Floats, Ints, power_of_two, read_only
from steadyforest.kernels.binning import N_BINS, BinnedTable
from steadyforest.kernels.draws import Sampling
from steadyforest.kernels.workspace import SplitTarget, TreeParams
from steadyforest.training.grower import Grower

_CRITERIA = {
    "gini": workspace.GINI,
    "entropy": workspace.ENTROPY,
    "log_loss": workspace.ENTROPY,
    "gain_ratio": workspace.GAIN_RATIO,
    "squared_error": workspace.SQUARED_ERROR,
    "friedman_mse": workspace.SQUARED_ERROR,  # It ranks cuts in the same order.
    "absolute_error": workspace.ABSOLUTE_ERROR,
    "poisson": workspace.DEVIANCE,
    "log_rank": workspace.SQUARED_ERROR,  # of log-rank scores; see `Survival.for_splits`
}
_MOST_EXPECTED_DRAWS = 3  # Such a row is out of one bag in twenty.
_CANDIDATE_RULES = {"sqrt": math.sqrt, "log2": math.log2, "log2+1": lambda p: math.log2(p) + 1}


@dataclass(frozen=True)
class Settings:
    """How each tree is grown. The estimators document the fields."""

    criterion: str
    splitter: str = "best"
    max_depth: int | None = None
    min_samples_split: int | float | None = 2
    min_samples_leaf: int | float | None = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: int | float | str | None = None
    max_tree_features: int | float | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    confidence_factor: float | None = None
    bootstrap: bool = False
    max_samples: int | float | None = None
    class_weight: Any = None
    monotonic_cst: Any = None
    voting: str = "soft"
    max_bins: int | None = N_BINS
    threshold: float | None = None
    pos_label: Any = None
    categorical_features: Any = None
    keep_features: Any = None
    derived_features: bool = False

    @property
    def node_sizes(self) -> tuple[int | float, int | float]:
        """The least leaf and the least node to split. With neither, Breiman's node size is 5."""
        leaf, split = self.min_samples_leaf, self.min_samples_split
        if split is None:
            split = 6 if leaf is None else 2
        return 1 if leaf is None else leaf, split

    @classmethod
    def of(cls, parameters: Mapping[str, Any], **fixed: Any) -> Self:
        """Pick the settings out of an estimator's parameters."""
        names = (field.name for field in fields(cls))
        return cls(**{name: parameters[name] for name in names if name in parameters} | fixed)


def make_grower(
    dataset: Dataset, settings: Settings, n_threads: int = 1, table: BinnedTable | None = None
) -> Grower:
    """Check the settings against the data. `table` saves binning the same rows again."""
    task = _task(dataset, settings)
    limits, sampling = _limits(dataset, settings, task), _sampling(dataset, settings)
    if table is None:
        table = bin_table(dataset.matrix, dataset.schema.flat, settings.max_bins, n_threads)
    return Grower(table, task, limits, sampling)


def count_candidates(max_features: Any, n_columns: int) -> int:
    if isinstance(max_features, str):
        rule = _CANDIDATE_RULES[one_of("max_features", max_features, _CANDIDATE_RULES)]
        return max(1, int(rule(n_columns)))
    wanted = 1.0 if max_features is None else capped(max_features)
    return min(n_columns, _count("max_features", wanted, n_columns, 1))


def _count(
    name: str, value: Any, total: float, least: int, most: int = LARGEST, rounding: Any = int
) -> int:
    """Read a whole number, or a share of `total`."""
    if isinstance(value, Real) and not isinstance(value, Integral) and 0 < float(value) <= 1:
        return min(max(least, rounding(value * total)), most)
    try:
        return whole(name, value, least, most)
    except ValueError as error:
        raise ValueError(str(error).replace(", not", ", or a share in (0, 1], not")) from None


def _task(dataset: Dataset, settings: Settings) -> SplitTarget:
    classifying = dataset.target.has_classes
    criterion = _CRITERIA[one_of("criterion", settings.criterion, dataset.target.criteria)]
    y, power = dataset.target.for_splits(dataset.y, dataset.weights), dataset.target.power
    if power:
        criterion = workspace.DEVIANCE
    elif criterion == workspace.DEVIANCE and (y.min() < 0 or not y.any()):
        raise ValueError(
            "criterion='poisson' needs a target with no negative value, and not all 0."
        )
    unit = 1.0 if classifying else power_of_two(np.abs(y).max())
    return SplitTarget(
        criterion=criterion,
        y=read_only(np.ascontiguousarray(y if unit == 1 else y / unit)),
        unit=unit,
        n_slots=dataset.target.n_slots if classifying else len(y),
        classifying=classifying,
        majority_leaves=bool(one_of("voting", settings.voting, ("soft", "hard")) == "hard"),
        balance_bags=_balances_bags(settings),
        directions=directions_of(dataset, settings.monotonic_cst),
        x_log_x=_x_log_x(),
        power=power or 1.0,
    )


def _limits(dataset: Dataset, settings: Settings, task: SplitTarget) -> TreeParams:
    s, n_rows, n_columns = settings, dataset.n_rows, dataset.schema.width
    if s.max_tree_features is not None:
        n_columns = _count("max_features", s.max_tree_features, n_columns, 1, n_columns)
    n_candidates = count_candidates(s.max_features, n_columns)
    random_cuts = bool(one_of("splitter", s.splitter, ("best", "random")) == "random")
    if random_cuts and s.criterion == "gain_ratio":
        raise ValueError(
            "criterion='gain_ratio' needs the best cuts. For random ones, use 'entropy'."
        )
    leaf, split = map(capped, s.node_sizes)
    min_leaf = _count("min_samples_leaf", leaf, n_rows, 1, rounding=math.ceil)
    min_split = _count("min_samples_split", split, n_rows, 2, rounding=math.ceil)
    confidence = 0.0
    if s.confidence_factor is not None:
        confidence = number("confidence_factor", s.confidence_factor, 1e-9, 0.5)
        if s.criterion == "gini" or len(task.y) > 1:
            raise ValueError(
                "confidence_factor needs one output, and criterion 'gain_ratio' or 'entropy'."
            )
    per_impurity = 1 / task.unit / (1 if task.criterion in workspace.UNSQUARED else task.unit)
    min_gain = number("min_impurity_decrease", s.min_impurity_decrease, 0)
    split_cost = number("ccp_alpha", s.ccp_alpha, 0)
    return TreeParams(
        n_columns=n_columns,
        n_candidates=n_candidates,
        most_draws=n_candidates,
        random_cuts=random_cuts,
        screened_rows=0,
        max_depth=LARGEST if s.max_depth is None else limit("max_depth", s.max_depth, 1),
        max_leaves=0 if s.max_leaf_nodes is None else limit("max_leaf_nodes", s.max_leaf_nodes, 2),
        min_split=max(min_split, 2 * min_leaf),
        min_leaf=min_leaf,
        min_leaf_share=number("min_weight_fraction_leaf", s.min_weight_fraction_leaf, 0, 0.5),
        min_gain_share=min_gain and min_gain * per_impurity,
        exact=s.max_bins is None,
        split_cost_share=split_cost and split_cost * per_impurity,
        confidence=confidence,
        confidence_z=NormalDist().inv_cdf(1 - confidence) if confidence else 0.0,
    )


def _sampling(dataset: Dataset, settings: Settings) -> Sampling:
    """Describe the bags. As in scikit-learn, weights are a bootstrap's chances, or else weights."""
    n_rows, weights = dataset.n_rows, dataset.weights
    if settings.class_weight is not None and not _balances_bags(settings):
        factors = class_weights(settings.class_weight, dataset.target, dataset.y, weights)
        weights = factors if weights is None else factors * weights
        if not weights.any():
            raise ValueError("class_weight leaves no row with a weight above zero.")
    wanted = settings.max_samples
    bootstrap = one_of("bootstrap", settings.bootstrap, (True, False))
    if not bootstrap or dataset.groups is not None:
        weights = np.ones(n_rows) if weights is None else weights / power_of_two(weights.max())
        if dataset.groups is not None:
            return _sampling_of_groups(dataset.groups, weights, wanted, bootstrap)
        n_eligible = int(np.count_nonzero(weights))
        n_draws = _count(
            "max_samples", 1.0 if wanted is None else wanted, n_eligible, 1, n_eligible
        )
        return Sampling(n_draws, False, weights, np.empty(0))
    n_draws = n_rows if wanted is None else _bootstrap_size(wanted, n_rows, weights)
    if weights is None or weights.min() == weights.max():
        return Sampling(n_draws, True, np.ones(n_rows), np.empty(0))
    return _sampling_by_chance(n_draws, weights / weights.max())


def _sampling_by_chance(n_draws: int, chances: Floats) -> Sampling:
    """Draw by these chances, unless a row would then hardly ever be out of bag to be scored.

    Heavy rows are then drawn only as often as a row of a plain bootstrap, and weigh the more.
    Every row's expected weight in a bag stays the same.
    """
    expected = chances * (min(n_draws, len(chances)) / chances.sum())
    if expected.max() <= _MOST_EXPECTED_DRAWS:
        return Sampling(n_draws, True, (chances > 0).astype(float), np.cumsum(chances))
    capped, weights = np.minimum(expected, 1), np.maximum(expected, 1) * (chances > 0)
    n_draws = max(1, round(n_draws * capped.sum() / expected.sum()))
    return Sampling(n_draws, True, weights / power_of_two(weights.max()), np.cumsum(capped))


def _sampling_of_groups(groups: Ints, weights: Floats, wanted: Any, bootstrap: bool) -> Sampling:
    numbers = np.zeros(len(groups), np.uint32)
    numbers[weights > 0], distinct = pd.factorize(groups[weights > 0])
    if len(distinct) < 2:
        raise ValueError(
            "All rows are of one group, so none can be left out of a bag. Check groups."
        )
    most = LARGEST if bootstrap else len(distinct)
    n_draws = _count("max_samples", 1.0 if wanted is None else wanted, len(distinct), 1, most)
    return Sampling(n_draws, bootstrap, weights, np.empty(0), numbers)


def _bootstrap_size(wanted: Any, n_rows: int, weights: Floats | None) -> int:
    """As in scikit-learn, a share is of the total weight, and may exceed 1."""
    if isinstance(wanted, Integral) or not isinstance(wanted, Real) or not float(wanted) > 0:
        return _count("max_samples", wanted, n_rows, 1)
    total = n_rows if weights is None else float(weights.sum())
    size = max(1.0, float(wanted) * total)
    said = (
        f"max_samples={wanted} is a share of the rows' total weight, {total:g}, so each tree draws "
        f"{size:,.0f} of them. To draw another number, give max_samples as a whole number."
    )
    if size > LARGEST:
        raise ValueError(said)
    if weights is not None and not 0.1 < total / np.count_nonzero(weights) < 100:
        notify(said)
    return int(size)


def _balances_bags(settings: Settings) -> bool:
    return isinstance(settings.class_weight, str) and settings.class_weight == "balanced_subsample"


def by_column_name(schema: Schema, constraints: Any) -> Any:
    """Return a list of constraints as a dict. A Series that names columns is not read by place."""
    labels = constraints.keys() if hasattr(constraints, "keys") else None
    if labels is not None and set(labels) <= set(schema.names or ()):
        return dict(constraints.items())
    if np.shape(constraints) == (schema.n_columns,):
        return dict(zip(column_names(schema), constraints, strict=True))
    if isinstance(constraints, Mapping) and not schema.names:
        by_place = dict(enumerate(column_names(schema)))
        return {by_place.get(key, key): sign for key, sign in constraints.items()}
    return constraints


def directions_of(dataset: Dataset, constraints: Any) -> Ints:
    """Return each column's monotone direction, -1, 0 or 1, or nothing if there is none."""
    schema, target = dataset.schema, dataset.target
    if constraints is None:
        return np.empty(0, np.int64)
    constraints = by_column_name(schema, constraints)
    if isinstance(constraints, Mapping):
        names = [schema.name(column) for column in range(schema.n_columns)]
        constraints = {str(key): sign for key, sign in constraints.items()}
        unknown = set(constraints) - set(names)
        if unknown:
            raise ValueError(f"monotonic_cst names {unknown.pop()!r}, which is not a column.")
        constraints = [constraints.get(name, 0) for name in names]
    if np.shape(constraints) != (schema.n_columns,) or not np.isin(constraints, (-1, 0, 1)).all():
        raise ValueError(
            f"monotonic_cst must hold -1, 0 or 1 for each of the {schema.n_columns} columns, or "
            "be a dict of those by column name."
        )
    directions = np.pad(np.array(constraints, np.int64), (0, len(schema.parts)))
    if target.n_outputs > 1 or target.n_slots > 2:
        raise ValueError("monotonic_cst needs one output: a regression target, or two classes.")
    for column in schema.unordered:
        if directions[column]:
            raise ValueError(
                f"monotonic_cst cannot constrain {schema.name(column)!r}: categories have no "
                "order. Turn them into numbers, or into an ordered Categorical."
            )
    one_class = target.has_classes and target.n_slots == 1
    directions *= 1 if target.positive else -1  # The kernels constrain the second class.
    return directions if directions.any() and not one_class else directions[:0]


@functools.cache
def _x_log_x() -> Floats:
    counts = np.arange(1 << 15, dtype=np.float64)
    return read_only(counts * np.log(np.maximum(counts, 1)))
