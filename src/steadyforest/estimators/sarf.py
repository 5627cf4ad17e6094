"""Stochastic Aware Random Forests (Fernandes, Lopes, Normey and Ruiz, 2013)."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from steadyforest.data.examples import Examples
from steadyforest.estimators.base import Classifier, Regressor
from steadyforest.estimators.ensemble import Ensemble
from steadyforest.estimators.parameters import Class, documented
from steadyforest.forest.grower import Grower
from steadyforest.forest.model import grow_model
from steadyforest.forest.packs import GENERATORS, SEED_STEP, pack_streams
from steadyforest.forest.settings import make_grower, one_of, whole
from steadyforest.forest.storage import pick_trees
from steadyforest.forest.streams import resolve_seed
from steadyforest.kernels.arrays import Words
from steadyforest.kernels.binning import Table

_PARAMETERS = """

Parameters
----------
n_streams : int, default=30
    The consecutive packs that the trees are split into, at most one for each tree. Each pack
    draws its bags and candidate columns from one freshly seeded sequence, so 1 is the
    classical forest. Where the trees do not divide evenly, the first packs get one more.
generator : {'java', 'varied-lcg', 'modern'}, default='java'
    java.util.Random; a 48-bit linear congruential generator with its own full-period
    multiplier and increment in each pack; or SplitMix64, as in our other forests.
seeds : list of int, default=None
    One seed for each pack, in place of those from `random_state`.
random_state : int, default=0
    Pack j, from 0, has the seed ``random_state + 100 j``. Forests whose seeds are a multiple
    of 100 apart therefore share packs, and are not independent."""


def _with_stream_parameters(estimator: Class) -> Class:
    estimator.__doc__ = inspect.cleandoc(estimator.__doc__ or "") + _PARAMETERS
    return documented(estimator)


class SARF(Ensemble):
    n_streams: int
    generator: str
    seeds: Sequence[int] | None
    _may_settle = _takes_partitions = False  # The packs depend on the number of trees.

    def _streams(self, grower: Grower, seed: int, start: int, stop: int) -> Words:
        generator = one_of("generator", self.generator, GENERATORS)
        n_rows, n_columns = grower.table.n_rows, len(grower.table.columns)
        # A tree searches fewer nodes than it has rows, and deals each column at most once in each.
        # A weighted draw of a row takes two numbers, and Java rejects less than half of its own.
        most_draws = 2 * (max(n_rows, grower.sampling.n_draws) + n_rows * n_columns)
        return pack_streams(generator, self._pack_seeds(seed, stop), stop, most_draws)[start:]

    def _pack_seeds(self, seed: int, n_trees: int) -> list[int]:
        n_packs = min(whole("n_streams", self.n_streams, 1), n_trees)
        if self.seeds is None:
            return [seed + SEED_STEP * pack for pack in range(n_packs)]
        seeds = np.asarray(self.seeds, dtype=object)
        if seeds.shape != (n_packs,) or not all(isinstance(one, Integral) for one in seeds):
            raise ValueError(
                f"seeds must list one whole number for each of the {n_packs} packs, not "
                f"{self.seeds!r}. n_streams sets the number of packs."
            )
        if len({int(one) % 2**48 for one in seeds}) < n_packs:
            raise ValueError("seeds must differ (in their low 48 bits), or packs would be alike.")
        return [int(one) for one in seeds]


@_with_stream_parameters
class SARFClassifier(Classifier, SARF):
    """A random forest for classes that is reseeded for each pack of trees.

    The defaults are the paper's: 30 trees, ⌊log₂ p⌋ + 1 candidate columns and information gain.
    """

    def __init__(
        self,
        n_estimators: int = 30,
        *,
        n_streams: int = 30,
        generator: str = "java",
        seeds: Sequence[int] | None = None,
        criterion: str = "entropy",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = "log2+1",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
        ccp_alpha: float = 0.0,
        max_samples: int | float | None = None,
        monotonic_cst: Any = None,
        max_bins: int | None = 256,
        class_weight: Any = None,
        voting: str = "soft",
    ) -> None:
        self._keep(locals())


@_with_stream_parameters
class SARFRegressor(Regressor, SARF):
    """A random forest for numbers that is reseeded for each pack of trees."""

    def __init__(
        self,
        n_estimators: int = 30,
        *,
        n_streams: int = 30,
        generator: str = "java",
        seeds: Sequence[int] | None = None,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = "log2+1",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
        ccp_alpha: float = 0.0,
        max_samples: int | float | None = None,
        monotonic_cst: Any = None,
        max_bins: int | None = 256,
    ) -> None:
        self._keep(locals())


def fit_together(forests: Sequence[SARF], examples: Examples, table: Table) -> None:
    """Fit forests that differ only in their streams, and grow each tree that they share once.

    With one seed, the paper's six forests have 180 trees, of which 102 are distinct.
    """
    first = forests[0]
    grower = make_grower(examples, first._settings(), table=table)
    seed, n_trees = resolve_seed(first.random_state), whole("n_estimators", first.n_estimators, 1)
    streams = [forest._streams(grower, seed, 0, n_trees) for forest in forests]
    places: dict[bytes, int] = {}
    trees = [[places.setdefault(one.tobytes(), len(places)) for one in own] for own in streams]
    distinct = np.frombuffer(b"".join(places), np.uint64).reshape(len(places), -1)
    model = grow_model(examples, grower, distinct, seed, first._n_threads)
    assert model.bags is not None
    for forest, own, numbers in zip(forests, streams, trees, strict=True):
        picked = pick_trees(model.forest, np.array(numbers))
        forest._model = replace(model, forest=picked, bags=replace(model.bags, streams=own))
