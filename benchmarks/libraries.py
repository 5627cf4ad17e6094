"""Each library behind one interface: as it comes, or set to grow the same forest as the others."""

import os
import pickle
from importlib import import_module
from importlib.util import find_spec
from math import isqrt
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from workloads import Split

Parameters = dict[str, Any]
TREES = 100
LEAST_SPLIT = 6  # In regression. This and a third of the columns are Breiman's settings.


class Library:
    """A model with scikit-learn's interface. Subclasses say where theirs differs."""

    module: str
    family = "RandomForest"
    defaults: ClassVar[Parameters] = {}
    warm_up: ClassVar[Parameters] = {"n_estimators": 2}
    model: Any = None

    def __init__(self, parameters: Parameters, threads: int, regression: bool) -> None:
        self.parameters, self.threads, self.regression = parameters, threads, regression

    @classmethod
    def is_installed(cls) -> bool:
        return find_spec(cls.module.partition(".")[0]) is not None

    @staticmethod
    def alike(split: Split) -> Parameters:
        """Return what it takes, beyond the defaults, to grow our classical forest's 100 trees."""
        return {}

    def convert(self, X: Any) -> Any:
        """Return the table in a form that the library accepts. This is not timed."""
        return X

    def estimator(self, **parameters: Any) -> Any:
        task = "Regressor" if self.regression else "Classifier"
        kind = getattr(import_module(self.module), self.family + task)
        return kind(**parameters | self.parameters)

    def fit(self, X: Any, y: np.ndarray, seed: int) -> None:
        self.model = self.estimator(n_jobs=self.threads, random_state=seed).fit(X, y)

    def predict(self, X: Any) -> np.ndarray:
        return self.model.predict(X)

    def use_one_thread(self) -> None:
        self.model.set_params(n_jobs=1)

    def describe(self, X: Any) -> dict[str, Any]:
        """Return what was grown, or raise if it is not what the benchmark means to time."""
        return {"trees": self.model.n_estimators}

    def serialised(self) -> bytes:
        return pickle.dumps(self.model, pickle.HIGHEST_PROTOCOL)


class Classical(Library):
    module = "steadyforest"
    warm_up: ClassVar[Parameters] = {}  # Fewer trees would skip some kernels.

    def describe(self, X: Any) -> dict[str, Any]:
        aimed = hasattr(self.model, "converged_")
        return {"trees": len(self.model)} | ({"converged": self.model.converged_} if aimed else {})

    def stated_churn(self) -> float:
        """Return the model's own forecast, out of bag, of how far another seed would differ."""
        noise = import_module(self.module).seed_noise(self.model)
        return float(noise.relative_se if self.regression else noise.churn)


class Steady(Classical):
    family = "SteadyForest"

    @staticmethod
    def alike(split: Split) -> Parameters:
        return {"n_estimators": TREES}


class Oblique(Steady):
    family = "ObliqueForest"


class ScikitLearn(Library):
    module = "sklearn.ensemble"

    @staticmethod
    def alike(split: Split) -> Parameters:
        return {"max_features": 1 / 3, "min_samples_split": LEAST_SPLIT} if split.regression else {}

    def convert(self, X: Any) -> Any:
        if not isinstance(X, pd.DataFrame):
            return X
        # Categories become their codes, and a missing one -1: oneDAL refuses NaN.
        return X.assign(**{name: X[name].cat.codes for name in X.select_dtypes("category")})


class OneDal(ScikitLearn):
    module = "sklearnex.ensemble"

    def describe(self, X: Any) -> dict[str, Any]:
        # It silently hands what it cannot do to scikit-learn. This is the test that it makes
        # before predicting, and it fails as well if scikit-learn did the fit.
        if not self.model._onedal_cpu_supported("predict", X).get_status():
            raise RuntimeError("oneDAL fell back to scikit-learn.")
        return super().describe(X)


class FastForest(Library):
    module = "fastforest"
    warm_up: ClassVar[Parameters] = {"n_trees": 2}

    @staticmethod
    def alike(split: Split) -> Parameters:
        n_columns = split.X.shape[1]
        return {
            "n_trees": TREES,
            "max_features": n_columns // 3 / n_columns if split.regression else "sqrt",
            "min_node_size": LEAST_SPLIT if split.regression else 2,
            "replacement": True,
            "bootstrap_fraction": 1.0,
            "bootstrap_max": None,
        }

    def fit(self, X: Any, y: np.ndarray, seed: int) -> None:
        os.environ["RAYON_NUM_THREADS"] = str(self.threads)  # Read once, at the first fit.
        module = import_module(self.module)
        kind = module.FastForest if self.regression else module.FastForestClassifier
        self.model = kind(seed=seed, allow_new_missing=True, **self.parameters).fit(X, y)

    def use_one_thread(self) -> None:
        """Its pool of threads is fixed."""

    def describe(self, X: Any) -> dict[str, Any]:
        return {"trees": self.model.n_trees_}

    def serialised(self) -> bytes:
        with TemporaryDirectory() as folder:  # It cannot be pickled. Its file is not compressed.
            self.model.save(Path(folder, "model.ffm"))
            return Path(folder, "model.ffm").read_bytes()


class Ydf(Library):
    module = "ydf"
    warm_up: ClassVar[Parameters] = {"num_trees": 2}

    @staticmethod
    def alike(split: Split) -> Parameters:
        n_columns = split.X.shape[1]
        return {
            "num_trees": TREES,
            "num_candidate_attributes": n_columns // 3 if split.regression else isqrt(n_columns),
            "min_examples": LEAST_SPLIT // 2 if split.regression else 1,  # of a leaf
            "max_depth": -1,
            "winner_take_all": False,
            "compute_oob_performances": False,
        }

    def convert(self, X: pd.DataFrame) -> pd.DataFrame:
        return as_text(X)

    def fit(self, X: pd.DataFrame, y: np.ndarray, seed: int) -> None:
        ydf = import_module(self.module)
        task = ydf.SplitTarget.REGRESSION if self.regression else ydf.SplitTarget.CLASSIFICATION
        self.model = ydf.RandomForestLearner(
            label="target", task=task, num_threads=self.threads, random_seed=seed, **self.parameters
        ).train(X.assign(target=y), verbose=0)

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        output = self.model.predict(X, num_threads=self.threads)
        if self.regression:
            return output
        classes = np.array(self.model.label_classes()).astype(int)
        # With two classes, it gives only the probability of the second.
        return classes[(output > 0.5).astype(int) if output.ndim == 1 else output.argmax(1)]

    def use_one_thread(self) -> None:
        self.threads = 1

    def describe(self, X: Any) -> dict[str, Any]:
        return {"trees": self.model.num_trees()}

    def serialised(self) -> bytes:
        return self.model.serialize()  # What its pickle holds. Pickling prints a warning.


class LightGbm(Library):
    module = "lightgbm"
    family = "LGBM"
    defaults: ClassVar[Parameters] = {"verbose": -1}


class CatBoost(Library):
    module = "catboost"
    family = "CatBoost"
    defaults: ClassVar[Parameters] = {"n_estimators": 500}

    @staticmethod
    def alike(split: Split) -> Parameters:
        return CatBoost.defaults

    def convert(self, X: pd.DataFrame) -> pd.DataFrame:
        return as_text(X).astype(dict.fromkeys(X.select_dtypes("category"), "category"))

    def fit(self, X: pd.DataFrame, y: np.ndarray, seed: int) -> None:
        self.model = self.estimator(
            cat_features=list(X.select_dtypes("category")),
            thread_count=self.threads,
            random_seed=seed,
            verbose=False,
            allow_writing_files=False,
        ).fit(X, y)

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.model.predict(X, thread_count=self.threads).ravel()

    def use_one_thread(self) -> None:
        self.threads = 1

    def describe(self, X: Any) -> dict[str, Any]:
        return {"trees": self.model.tree_count_}


def as_text(X: pd.DataFrame) -> pd.DataFrame:
    """Return categories as text, and a missing one as empty."""
    return X.assign(**{n: X[n].astype(object).fillna("") for n in X.select_dtypes("category")})


OURS = {"steady": Steady, "classical": Classical, "oblique": Oblique}
FOREST_PEERS = {"scikit-learn": ScikitLearn, "oneDAL": OneDal, "fastforest": FastForest, "YDF": Ydf}
LIBRARIES = OURS | FOREST_PEERS | {"LightGBM": LightGbm, "CatBoost": CatBoost}
