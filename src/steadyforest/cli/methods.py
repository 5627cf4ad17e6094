"""The flags that choose and set a forest, and the estimator that they stand for."""

import sys
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import steadyforest
from steadyforest.cli.options import (
    Jobs,
    Keep,
    Positive,
    Seed,
    Threshold,
    find_class,
    flag,
    number_or_word,
)

if TYPE_CHECKING:
    from steadyforest.cli.inputs import Labelled
    from steadyforest.training.method import Method
    from steadyforest.training.steady import SteadyMethod


class MethodName(StrEnum):
    boosted = "boosted"
    steady = "steady"
    oblique = "oblique"
    forest = "forest"
    extra = "extra"
    bagging = "bagging"
    sarf = "sarf"
    tree = "tree"
    quantile = "quantile"


_STEMS = {
    "boosted": "BoostedForest",
    "steady": "SteadyForest",
    "oblique": "ObliqueForest",
    "forest": "RandomForest",
    "extra": "ExtraTrees",
    "bagging": "Bagging",
    "sarf": "SARF",
    "tree": "DecisionTree",
}
# By task and method. The first is the default.
_ESTIMATORS = {
    "classification": {method: f"{stem}Classifier" for method, stem in _STEMS.items()},
    "regression": {method: f"{stem}Regressor" for method, stem in _STEMS.items()}
    | {"quantile": "QuantileForestRegressor"},
    "survival": {"forest": "SurvivalForest"},
}
_WAYS_OUT = {
    "classification": "Quantiles need a quantity. If the target is one, add --task regression.",
    "survival": "--time and --event fit a survival forest. Leave out --method.",
}
_PARAMETERS = {
    "trees": "n_estimators",
    "tolerance": "tolerance",
    "max_trees": "max_estimators",
    "max_time": "max_time",
    "criterion": "criterion",
    "tweedie_power": "tweedie_power",
    "max_features": "max_features",
    "min_leaf": "min_samples_leaf",
    "max_depth": "max_depth",
    "balanced": "class_weight",
    "monotonic": "monotonic_cst",
    "calibrate": "calibrate",
    "derive": "derived_features",
    "positive": "pos_label",
    "threshold": "threshold",
}
_DIRECTIONS = {"up": 1, "1": 1, "+1": 1, "down": -1, "-1": -1}


@dataclass(frozen=True)
class ForestFlags:
    method: Annotated[
        MethodName | None,
        flag("By default boosted; with a number of --trees, steady.", case_sensitive=False),
    ] = None
    trees: Annotated[
        str | None, flag("A number, auto or settled. Of a boosted forest, the members.", "N|auto")
    ] = None
    seed: Seed = 0
    tolerance: Annotated[
        float | None,
        flag(
            "The share of decisions, or of the spread, that another seed may change: 0.01; "
            "survival 0.05. Without it, "
            "a regression also stops at a seed SE of a tenth of its own error.",
            "SHARE",
        ),
    ] = None
    max_trees: Annotated[int | None, flag("The most trees that auto grows: 2000.", "N")] = None
    max_time: Annotated[float | None, flag("When auto stops at the latest.", "SECONDS")] = None
    criterion: Annotated[
        str | None, flag("The loss, such as squared_error, poisson, tweedie or gamma.", "NAME")
    ] = None
    tweedie_power: Annotated[float | None, flag("Of the Tweedie loss: 1.5.", "P")] = None
    max_features: Annotated[
        str | None, flag("Columns tried at a node: a number, a share, sqrt or all.", "M")
    ] = None
    min_leaf: Annotated[int | None, flag("The fewest rows in a leaf.", "N", min=1)] = None
    max_depth: Annotated[int | None, flag("The most splits down to a leaf.", "N", min=1)] = None
    balanced: Annotated[bool, flag("Give each class the same weight.", None, "--balanced")] = False
    monotonic: Annotated[
        list[str] | None, flag("Let predictions only rise, or fall. Repeatable.", "COLUMN=up|down")
    ] = None
    calibrate: Annotated[
        bool | None,
        flag(
            "Calibrate out of bag. By default for classes, and for rows with weights.",
            None,
            "--calibrate/--no-calibrate",
            show_default=False,
        ),
    ] = None
    derive: Annotated[
        bool | None,
        flag(
            "Learn also from the parts of dates, the words of text and pairs of categories. "
            "This is the default.",
            None,
            "--derive/--no-derive",
            show_default=False,
        ),
    ] = None
    positive: Positive = None
    threshold: Threshold = None
    jobs: Jobs = -1
    keep: Keep = None

    def name(self, data: "Labelled") -> str:
        """Return the name of the estimator's class."""
        choices, task = _ESTIMATORS[data.kind.task], data.kind.task
        counts_trees = (self.trees or "auto").strip().lower() not in ("auto", "settled")
        method = (self.unboosted(data) if counts_trees else self).method or next(iter(choices))
        if method not in choices:
            raise ValueError(f"--method {method} does not apply to {task}. {_WAYS_OUT[task]}")
        return choices[method]

    def unboosted(self, data: "Labelled") -> "ForestFlags":
        """Return the flags with the steady forest as the default, where there is one."""
        applies = self.method is None and "steady" in _ESTIMATORS[data.kind.task]
        return replace(self, method=MethodName.steady) if applies else self

    def recipe(self, data: "Labelled") -> tuple["Method", dict[str, Any]]:
        """Return the learner, and all the parameters of the estimator that it stands for."""
        name, chosen = self.name(data), self._chosen(data)
        defaults = self._defaults(data)
        for option, parameter in _PARAMETERS.items():
            if parameter in chosen and parameter not in defaults:
                raise ValueError(f"--{option.replace('_', '-')} does not apply to this {name}.")
        if data.exposure is not None and "tweedie_power" not in defaults:
            raise ValueError(f"--exposure does not apply to this {name}. Leave out --method.")
        usual = {"n_jobs": self.jobs} if "n_jobs" in defaults else {}
        usual |= {"n_estimators": 100} if self.method == MethodName.bagging else {}
        if self.method == MethodName.extra:
            usual["bootstrap"] = True  # for out-of-bag scores
        parameters = defaults | usual | chosen
        if own := self._own_method(data):
            forest_method: Method = own.of(parameters)
        else:
            from steadyforest.estimators.base import recipe_of

            forest_method = recipe_of(getattr(steadyforest, name)(**parameters)).method
        return replace(forest_method, verbose=sys.stderr.isatty()), parameters

    def _own_method(self, data: "Labelled") -> "type[SteadyMethod] | None":
        """Return the method if it needs no estimator: scikit-learn takes a second to import."""
        from steadyforest.training.boosting import BoostedMethod
        from steadyforest.training.steady import ObliqueMethod, SteadyMethod

        methods = {"Boosted": BoostedMethod, "Steady": SteadyMethod, "Oblique": ObliqueMethod}
        return next((it for stem, it in methods.items() if self.name(data).startswith(stem)), None)

    def _defaults(self, data: "Labelled") -> dict[str, Any]:
        if own := self._own_method(data):
            return own.defaults(data.kind)
        return getattr(steadyforest, self.name(data))().get_params(deep=False)

    def _chosen(self, data: "Labelled") -> dict[str, Any]:
        from steadyforest.io.tables.options import find_column

        values = vars(self) | {
            "trees": self.trees and number_or_word(self.trees),
            "max_features": self.max_features and number_or_word(self.max_features),
            "criterion": self.criterion and self.criterion.strip().lower().replace("-", "_"),
            "balanced": "balanced" if self.balanced else None,
            "monotonic": dict(_direction(one, data) for one in self.monotonic or ()) or None,
            "positive": self.positive and find_class(data.y, self.positive),
        }
        chosen = {name: values[k] for k, name in _PARAMETERS.items() if values[k] is not None}
        if chosen.get("n_estimators") == "auto" and "tolerance" not in self._defaults(data):
            chosen["n_estimators"] = "settled"
        kept = [find_column(data.X, name) for name in self.keep or ()]
        return chosen | {"random_state": self.seed, "keep_features": kept or None}


def _direction(setting: str, data: "Labelled") -> tuple[Any, int]:
    from steadyforest.io.tables.options import find_column

    name, _, way = setting.rpartition("=")
    if not name or way.strip().lower() not in _DIRECTIONS:
        raise ValueError(f"--monotonic takes COLUMN=up or COLUMN=down, not {setting!r}.")
    return find_column(data.X, name), _DIRECTIONS[way.strip().lower()]
