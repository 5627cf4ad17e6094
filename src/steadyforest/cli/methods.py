"""The flags that choose and set a forest, and the estimator that they stand for."""

import inspect
import sys
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import steadyforest
from steadyforest.cli.options import Jobs, Seed, flag

if TYPE_CHECKING:
    from steadyforest.cli.inputs import Labelled
    from steadyforest.data.examples import Examples
    from steadyforest.forest.model import Model


class Method(StrEnum):
    steady = "steady"
    forest = "forest"
    bagging = "bagging"
    sarf = "sarf"
    tree = "tree"
    quantile = "quantile"


_CLASSES = {
    "steady": "SteadyForest",
    "forest": "RandomForest",
    "bagging": "Bagging",
    "sarf": "SARF",
    "tree": "DecisionTree",
    "quantile": "QuantileForest",
}
_PARAMETERS = {
    "trees": "n_estimators",
    "tolerance": "tolerance",
    "max_trees": "max_estimators",
    "max_time": "max_time",
    "max_features": "max_features",
    "min_leaf": "min_samples_leaf",
    "max_depth": "max_depth",
    "balanced": "class_weight",
    "monotonic": "monotonic_cst",
}
_DIRECTIONS = {"up": 1, "1": 1, "+1": 1, "down": -1, "-1": -1}


@dataclass(frozen=True)
class Forest:
    method: Annotated[Method | None, flag("By default steady.", case_sensitive=False)] = None
    trees: Annotated[
        str | None, flag("A number, auto (the steady forest's default) or settled.", "N|auto")
    ] = None
    seed: Seed = 0
    tolerance: Annotated[
        float | None, flag("The churn, or relative seed SE, that auto aims for: 0.01.", "SHARE")
    ] = None
    max_trees: Annotated[int | None, flag("The most trees that auto grows: 2000.", "N")] = None
    max_time: Annotated[float | None, flag("When auto stops at the latest.", "SECONDS")] = None
    max_features: Annotated[
        str | None, flag("Columns tried at a node: a number, a share, sqrt or all.", "M")
    ] = None
    min_leaf: Annotated[int | None, flag("The fewest rows in a leaf.", "N", min=1)] = None
    max_depth: Annotated[int | None, flag("The most splits down to a leaf.", "N", min=1)] = None
    balanced: Annotated[bool, flag("Give each class the same weight.", None, "--balanced")] = False
    monotonic: Annotated[
        list[str] | None, flag("Let predictions only rise, or fall. Repeatable.", "COLUMN=up|down")
    ] = None
    jobs: Jobs = -1

    def name(self, data: "Labelled") -> str:
        """Return the name of the estimator's class."""
        if data.y.ndim == 2:
            if self.method not in (None, Method.forest):
                raise ValueError("--time and --event fit a survival forest. Leave out --method.")
            return "SurvivalForest"
        if self.method == Method.quantile and data.classifying:
            raise ValueError(
                "Quantiles need a quantity. If the target is one, add --task regression."
            )
        method = self.method or ("forest" if self.monotonic else "steady")
        return _CLASSES[method] + ("Classifier" if data.classifying else "Regressor")

    def fitted_to(self, data: "Labelled", light: bool) -> tuple[Any, "Model", "Examples"]:
        """Return the estimator, its trees and its rows. If `light`, it may only be fit to save."""
        name, chosen = self.name(data), self._chosen(data)
        if light and name.startswith("Steady") and not self.monotonic and not self.balanced:
            return self._steady_without_scikit_learn(data, chosen)
        kind = getattr(steadyforest, name)
        known = inspect.signature(kind).parameters
        for option, parameter in _PARAMETERS.items():
            if parameter in chosen and parameter not in known:
                raise ValueError(f"--{option.replace('_', '-')} does not apply to a {name}.")
        usual = {"n_jobs": self.jobs, "verbose": sys.stderr.isatty()}
        usual |= {"n_estimators": 100} if self.method == Method.bagging else {}
        estimator = kind(**{k: v for k, v in usual.items() if k in known} | chosen)
        examples = estimator._read(data.X, data.y, data.weights)
        estimator._fit_examples(examples)
        if "verbose" in known:
            estimator.verbose = 0
        return estimator, estimator._model, examples

    def _chosen(self, data: "Labelled") -> dict[str, Any]:
        values = vars(self) | {
            "trees": self.trees and number_or_word(self.trees),
            "max_features": self.max_features and number_or_word(self.max_features),
            "balanced": "balanced" if self.balanced else None,
            "monotonic": dict(_direction(one, data) for one in self.monotonic or ()) or None,
        }
        chosen = {name: values[k] for k, name in _PARAMETERS.items() if values[k] is not None}
        if chosen.get("n_estimators") == "auto" and not self.name(data).startswith("Steady"):
            chosen["n_estimators"] = "settled"
        return chosen | {"random_state": self.seed}

    def _steady_without_scikit_learn(
        self, data: "Labelled", chosen: dict[str, Any]
    ) -> tuple[Any, "Model", "Examples"]:
        """Importing scikit-learn takes longer than fitting a small table."""
        from steadyforest.data.examples import read_examples
        from steadyforest.files.model_estimators import Parts
        from steadyforest.forest import steady
        from steadyforest.forest.pool import count_threads

        examples = read_examples(data.X, data.y, data.weights, classifying=data.classifying)
        defaults = steady.FOR_CLASSES if data.classifying else steady.FOR_VALUES
        settings = replace(defaults, **{k: v for k, v in chosen.items() if hasattr(defaults, k)})
        sizing = {k: v for k, v in chosen.items() if k in steady.size_of.__annotations__}
        size, n_threads = steady.size_of(**sizing), count_threads(self.jobs)
        model, reached = steady.grow_steady(
            examples, settings, size, self.seed, None, n_threads, sys.stderr.isatty()
        )
        state = {"_model": model} | ({} if isinstance(size, int) else {"converged_": reached})
        tag = "steady-classifier" if data.classifying else "steady-regressor"
        return Parts(tag, chosen | {"n_jobs": self.jobs}, state), model, examples


def number_or_word(text: str) -> int | float | str:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return 1.0 if text.strip().lower() == "all" else text.strip().lower()


def several(texts: list[str] | None) -> list[Any]:
    """Read a repeatable flag whose values may also have commas between them."""
    return [number_or_word(text) for text in " ".join(texts or ()).replace(",", " ").split()]


def _direction(setting: str, data: "Labelled") -> tuple[Any, int]:
    from steadyforest.files.names import find_column

    name, _, way = setting.rpartition("=")
    if not name or way.strip().lower() not in _DIRECTIONS:
        raise ValueError(f"--monotonic takes COLUMN=up or COLUMN=down, not {setting!r}.")
    return find_column(data.X, name), _DIRECTIONS[way.strip().lower()]
