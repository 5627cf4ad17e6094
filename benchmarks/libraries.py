"""Each library behind one interface, set to grow the same forest as nearly as it can."""

import pickle
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from workloads import Table


@dataclass(frozen=True)
class Settings:
    """Full-depth trees on bootstrap samples, with these choices."""

    trees: int
    threads: int
    candidates: int
    leaf_size: int
    regression: bool
    bagging: bool


class Library:
    """A forest with scikit-learn's interface; subclasses say where theirs differs."""

    module: str
    family = "RandomForest"
    model: Any = None

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @classmethod
    def is_installed(cls) -> bool:
        return find_spec(cls.module.partition(".")[0]) is not None

    def convert(self, X: Table) -> Any:
        """Return the table in a form that the library accepts. This is not timed."""
        return X

    def estimator(self) -> Any:
        task = "Regressor" if self.settings.regression else "Classifier"
        return getattr(import_module(self.module), self.family + task)

    def parameters(self) -> dict[str, Any]:
        return {
            "n_estimators": self.settings.trees,
            "max_features": self.settings.candidates,
            "min_samples_leaf": self.settings.leaf_size,
            "n_jobs": self.settings.threads,
            "random_state": 0,
        }

    def fit(self, X: Any, y: np.ndarray) -> None:
        self.model = self.estimator()(**self.parameters()).fit(X, y)

    def predict(self, X: Any) -> np.ndarray:
        return self.model.predict(X)

    def use_one_thread(self) -> None:
        self.model.set_params(n_jobs=1)

    def check(self, X_test: Any) -> None:
        """Raise if the fitted model is not the one that the benchmark means to time."""

    def model_bytes(self) -> int:
        return len(pickle.dumps(self.model, pickle.HIGHEST_PROTOCOL))


class Classical(Library):
    module = "steadyforest"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if settings.bagging and self.family == "RandomForest":
            self.family = "Bagging"

    def parameters(self) -> dict[str, Any]:
        parameters = super().parameters()
        if self.family == "Bagging":
            del parameters["max_features"], parameters["min_samples_leaf"]
        return parameters

    def model_bytes(self) -> int:
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.sf")
            import_module(self.module).save(self.model, path)
            return path.stat().st_size


class Steady(Classical):
    """Keeps its own mixture of trees, as users get it."""

    family = "SteadyForest"

    def parameters(self) -> dict[str, Any]:
        parameters = super().parameters()
        del parameters["max_features"], parameters["min_samples_leaf"]
        return parameters


class ScikitLearn(Library):
    module = "sklearn.ensemble"

    def convert(self, X: Table) -> np.ndarray:
        if isinstance(X, np.ndarray):
            return X
        # Categories become their codes, and a missing one -1: oneDAL refuses NaN.
        codes = {name: X[name].cat.codes for name in X.select_dtypes("category")}
        return np.ascontiguousarray(X.assign(**codes), dtype=np.float64)


class OneDal(ScikitLearn):
    module = "sklearnex.ensemble"

    def check(self, X_test: Any) -> None:
        # It silently hands what it cannot do to scikit-learn. This is the test that it makes
        # before predicting, and it fails as well if scikit-learn did the fit.
        if not self.model._onedal_cpu_supported("predict", X_test).get_status():
            raise RuntimeError("oneDAL fell back to scikit-learn.")


class LightGbm(Library):
    """Has no bootstrap, so draws as many distinct rows; past two classes, a tree per class."""

    module = "lightgbm"
    family = "LGBM"
    BAG_SHARE = 0.632
    MOST_LEAVES = 131_072

    def fit(self, X: Table, y: np.ndarray) -> None:
        settings = self.settings
        leaves = int(self.BAG_SHARE * len(y) / settings.leaf_size)
        self.model = self.estimator()(
            boosting_type="rf",
            n_estimators=settings.trees,
            num_leaves=min(leaves, self.MOST_LEAVES),
            subsample=self.BAG_SHARE,
            subsample_freq=1,
            feature_fraction_bynode=settings.candidates / X.shape[1],
            min_child_samples=settings.leaf_size,
            min_child_weight=0,
            # Pure nodes otherwise go on splitting, on gains that are only rounding error.
            min_split_gain=1e-9,
            # Megabytes. Without a cap it sets aside a histogram for every possible leaf.
            histogram_pool_size=128,
            n_jobs=settings.threads,
            random_state=0,
            verbose=-1,
        ).fit(X, y)


class Ydf(Library):
    module = "ydf"

    def convert(self, X: Table) -> dict[str, np.ndarray]:
        if isinstance(X, np.ndarray):
            return {"x": X}
        return {name: self.convert_column(column) for name, column in X.items()}

    @staticmethod
    def convert_column(column: pd.Series) -> np.ndarray:
        if column.dtype == "category":
            return column.astype(object).fillna("").to_numpy(dtype=bytes)  # Empty is missing.
        return column.to_numpy()

    def fit(self, X: dict[str, np.ndarray], y: np.ndarray) -> None:
        ydf, settings = import_module(self.module), self.settings
        self.threads = settings.threads
        self.model = ydf.RandomForestLearner(
            label="target",
            task=ydf.Task.REGRESSION if settings.regression else ydf.Task.CLASSIFICATION,
            num_trees=settings.trees,
            max_depth=-1,
            min_examples=settings.leaf_size,
            num_candidate_attributes=settings.candidates,
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=settings.threads,
            random_seed=0,
        ).train(X | {"target": y}, verbose=0)
        if not settings.regression:
            self.classes = np.array(self.model.label_classes()).astype(int)

    def predict(self, X: dict[str, np.ndarray]) -> np.ndarray:
        output = self.model.predict(X, num_threads=self.threads)
        if self.settings.regression:
            return output
        # With two classes, it gives only the probability of the second.
        return self.classes[(output > 0.5).astype(int) if output.ndim == 1 else output.argmax(1)]

    def use_one_thread(self) -> None:
        self.threads = 1

    def model_bytes(self) -> int:
        return len(self.model.serialize())  # What its pickle holds; pickling prints a warning.


CLASSICAL, STEADY, REFERENCE = "steadyforest", "steady", "scikit-learn"
OURS: dict[str, type[Library]] = {CLASSICAL: Classical, STEADY: Steady}
MAIN_PEERS: dict[str, type[Library]] = {REFERENCE: ScikitLearn, "onedal": OneDal}
FURTHER_PEERS: dict[str, type[Library]] = {"ydf": Ydf, "lightgbm": LightGbm}
LIBRARIES = OURS | MAIN_PEERS | FURTHER_PEERS
