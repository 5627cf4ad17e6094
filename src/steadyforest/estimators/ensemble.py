"""What estimators of many trees share: streams, warm starts and out-of-bag results."""

import warnings
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np

from steadyforest.data.examples import Examples, read_examples
from steadyforest.data.limits import MAX_TREES, check_memory
from steadyforest.estimators.base import TreeModel
from steadyforest.estimators.metrics import metric_for
from steadyforest.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from steadyforest.forest.anatomy import paths_to
from steadyforest.forest.grower import Grower
from steadyforest.forest.model import Model, grow_model
from steadyforest.forest.settings import make_grower, one_of, whole
from steadyforest.forest.stopping import Goal, grow_to
from steadyforest.forest.storage import take_trees
from steadyforest.forest.streams import resolve_seed, tree_streams
from steadyforest.forest.votes import out_of_bag_outputs
from steadyforest.kernels.arrays import Ints, Words
from steadyforest.kernels.binning import Table

# Kept in memory only: the training rows, for out-of-bag questions, and what can be rebuilt.
_NOT_SAVED = ("_examples", "_trees")
_OUT_OF_BAG = ("oob_score_", "oob_decision_function_", "oob_prediction_", "converged_")


class Ensemble(TreeModel):
    n_estimators: Any
    oob_score: Any = False
    warm_start: bool = False
    random_state: Any
    verbose: int
    _may_settle = True
    _takes_partitions = True

    @property
    def n_estimators_(self) -> int:
        """The number of trees that were grown."""
        return self._fitted.n_trees

    def apply(self, X: Any) -> Ints:
        """Return rows by trees: the number of each row's leaf in each tree."""
        return self._leaves(X)

    def decision_path(self, X: Any) -> tuple[Any, Ints]:
        """Return a sparse matrix that marks the nodes each row passes, and each tree's root."""
        forest = self._fitted.forest
        return paths_to(forest, self._leaves(X)), forest.roots.copy()

    @property
    def estimators_(self) -> tuple[Any, ...]:
        """The trees, as fitted decision trees. They are views: the model cannot be edited here."""
        if "_trees" not in vars(self):
            self._trees = tuple(map(self._tree, range(self._fitted.n_trees)))
        return self._trees

    @property
    def estimators_samples_(self) -> list[Ints]:
        """The rows in each tree's bag, in ascending order and with repeats."""
        bags = self._fitted.bags or self._fitted.usable_bags()
        size = 8 * bags.sampling.n_draws * self._model.n_trees
        check_memory(size, "estimators_samples_", "Use fewer trees")
        rows = np.arange(bags.n_rows)
        return [np.repeat(rows, bags.counts(tree)) for tree in range(self._model.n_trees)]

    def __len__(self) -> int:
        return self._fitted.n_trees

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k not in _NOT_SAVED}

    def _streams(self, grower: Grower, seed: int, start: int, stop: int) -> Words:
        """Return the randomness of the trees numbered from `start` up to `stop`."""
        return tree_streams(seed, start, stop)

    @property
    def _kept(self) -> Model | None:
        """The trees that the next fit starts from."""
        return (
            vars(self).get("_model")
            if one_of("warm_start", self.warm_start, (True, False))
            else None
        )

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Examples:
        kept = self._kept
        schema = kept.schema if kept else None
        examples = read_examples(X, y, sample_weight, classifying=self._classifying, schema=schema)
        if kept and not (
            kept.target.n_outputs == examples.target.n_outputs
            and all(map(np.array_equal, kept.target.classes or (), examples.target.classes or ()))
        ):
            raise ValueError(
                "With warm_start, y must have the same classes and outputs as in the first fit. "
                "Set warm_start=False to start afresh."
            )
        return examples

    def _fit_examples(self, examples: Examples, table: Table | None = None) -> Self:
        if not callable(self.oob_score):
            one_of("oob_score", self.oob_score, (True, False))
        model, converged = self._grow(examples, table)
        out_of_bag = self._out_of_bag(model, examples) if self.oob_score else {}
        self._adopt(model).__dict__.update(out_of_bag, _examples=examples)
        if isinstance(self.n_estimators, str):
            self.converged_ = converged
        return self

    def _adopt(self, model: Model) -> Self:
        for name in (*_NOT_SAVED, *_OUT_OF_BAG):
            self.__dict__.pop(name, None)
        self._model = model
        return self

    def _size(self) -> int | Goal:
        """Read `n_estimators`."""
        if self._may_settle and isinstance(self.n_estimators, str):
            one_of("n_estimators, unless a number,", self.n_estimators, ["settled"])
            return Goal(None)
        return whole("n_estimators", self.n_estimators, 1, MAX_TREES)

    def _grow(self, examples: Examples, table: Table | None) -> tuple[Model, bool]:
        kept, size = self._kept, self._size()
        if kept and kept.bags and kept.bags.fingerprint != examples.fingerprint():
            kept = replace(kept, bags=None)
        if kept and isinstance(size, int) and size < kept.n_trees:
            raise ValueError(
                f"With warm_start, n_estimators={size} cannot be below the {kept.n_trees} trees "
                "grown."
            )
        if kept and size == kept.n_trees:
            warnings.warn(
                "Warm-start fitting without raising n_estimators adds no tree.", stacklevel=4
            )
            return kept, True
        return self._add_trees(examples, table, size, kept)

    def _add_trees(
        self, examples: Examples, table: Table | None, size: int | Goal, kept: Model | None
    ) -> tuple[Model, bool]:
        """Return the model, and whether it reached its goal."""
        seed, n_threads = resolve_seed(self.random_state), self._n_threads
        grower = make_grower(examples, self._settings(), n_threads, table)

        def grow(start: int, stop: int) -> Model:
            streams = self._streams(grower, seed, start, stop)
            return grow_model(examples, grower, streams, seed, n_threads, bool(self.verbose))

        return grow_to(size, grow, examples, n_threads, kept)

    def _out_of_bag(self, model: Model, examples: Examples) -> dict[str, Any]:
        target = model.target
        outputs = out_of_bag_outputs(model, examples, self._n_threads)
        judged = ~np.isnan(outputs[:, 0])
        if not judged.all():
            warnings.warn(
                f"{np.sum(~judged)} rows were in every tree's bag. They have NaN for out-of-bag "
                "predictions and are left out of oob_score_. More trees would cover them.",
                stacklevel=4,
            )
        counted = judged if examples.weights is None else judged & (examples.weights > 0)
        score = np.nan
        if counted.any():
            metric = metric_for(target, self.oob_score if callable(self.oob_score) else None)
            score = metric.of(target.restore(examples.y[:, counted]), outputs[counted])
        if not self._classifying:
            return {"oob_score_": score, "oob_prediction_": target.decide(outputs)}
        shares = target.by_output(outputs)
        if target.n_outputs > 1 and len({part.shape for part in shares}) == 1:
            shares = np.dstack(shares)
        return {"oob_score_": score, "oob_decision_function_": shares}

    def _tree(self, index: int) -> Any:
        tree = DecisionTreeClassifier() if self._classifying else DecisionTreeRegressor()
        tree.set_params(**{k: v for k, v in asdict(self._settings()).items() if k in vars(tree)})
        forest = take_trees(self._model.forest, index, index + 1)
        tree._model = replace(self._model, forest=forest, bags=None, smoothing=None)
        if "_examples" in vars(self) and self._model.bags:
            tree._grown_from = self._examples, self._model.bags, index
        return tree
