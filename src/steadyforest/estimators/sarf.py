"""Stochastic Aware Random Forests (Fernandes, Lopes, Normey and Ruiz, 2013)."""

from collections.abc import Sequence
from typing import Any

from steadyforest.estimators.base import Classifier, Regressor
from steadyforest.estimators.ensemble import Ensemble
from steadyforest.estimators.parameters import documented_with
from steadyforest.training.sarf import SarfMethod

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


class SARF(Ensemble):
    n_streams: int
    seeds: Sequence[int] | None
    _method = SarfMethod


@documented_with(_PARAMETERS)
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
        threshold: float | None = None,
        pos_label: Any = None,
        keep_features: Any = None,
    ) -> None:
        self._keep(locals())


@documented_with(_PARAMETERS)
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
        keep_features: Any = None,
    ) -> None:
        self._keep(locals())
