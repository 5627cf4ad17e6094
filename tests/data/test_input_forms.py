"""Whatever `fit` takes, everything else takes, and with the same result."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import steadyforest as sf

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RNG = np.random.default_rng(0)
NUMBERS = RNG.integers(4, size=(48, 3)) * RNG.integers(2, size=(48, 3)) * 1.0
Y = NUMBERS[:, 0] + RNG.normal(size=48) > 1
GAPS = RNG.random((48, 5)) < 0.1
FRAME = pd.DataFrame(NUMBERS, columns=list("abc")).assign(
    c=NUMBERS[:, 2] % 2,
    d=RNG.choice(["red", "blue"], 48).astype(object),
    e=pd.to_datetime(RNG.integers(9, size=48), unit="D"),
)
FRAME = FRAME.mask(GAPS)
TYPES = [pa.int8(), pa.float32(), pa.bool_(), pa.dictionary(pa.int8(), pa.string()), pa.date32()]
ARROW = pa.Table.from_pandas(FRAME).cast(pa.schema(zip(FRAME, TYPES, strict=True)))
NAMES = {
    "numbers": [30, 10, 20, 5, 4],
    "places": [2, 1, 0, 4, 3],
    "pairs": pd.MultiIndex.from_product([["x"], list("abcde")]),
    "mixed": [1.5, "b", None, True, pd.Timestamp("2024")],
}
# Each form, and the plain one that it stands for.
FORMS = {
    **{
        name: (sparse.coo_array(NUMBERS).asformat(name), NUMBERS)
        for name in ("csr", "csc", "coo", "bsr", "dia", "dok", "lil")
    },
    "coo_matrix": (sparse.coo_matrix(NUMBERS), NUMBERS),
    "sparse columns": (pd.DataFrame(NUMBERS).astype(pd.SparseDtype(float, 0)), NUMBERS),
    "lists": (NUMBERS.tolist(), NUMBERS),
    "arrow table": (ARROW, FRAME),
    "arrow columns": (ARROW.to_pandas(types_mapper=pd.ArrowDtype), FRAME),
    "nullable": (FRAME.convert_dtypes(), FRAME),
    **{
        name: (FRAME.set_axis(names, axis=1), FRAME.set_axis([*map(str, names)], axis=1))
        for name, names in NAMES.items()
    },
}
HARDEST = ["coo", "dok", "arrow columns", "pairs"]
OTHERS = {"n_estimators": 6, "random_state": 0}


def first(X):
    return X.columns[0] if isinstance(X, pd.DataFrame) else 0


def forest(**more):
    return sf.RandomForestClassifier(12, random_state=0, **more)


USES = {
    "predict": lambda model, X: model.predict_proba(X),
    "apply": lambda model, X: model.apply(X),
    "decision_path": lambda model, X: model.decision_path(X)[0].toarray(),
    "seed_noise": lambda model, X: sf.seed_noise(model, X).rows,
    "evaluate": lambda model, X: sf.evaluate(model, X, Y).metrics,
    "importance": lambda model, X: sf.importance(model, X, Y),
    "grouped": lambda model, X: sf.importance(model, groups={"g": [first(X)]}),
    "by": lambda model, X: sf.evaluate(model, X, Y, by=first(X)).segments,
    "monotonic": lambda model, X: forest(monotonic_cst={first(X): 1}).fit(X, Y).predict_proba(X),
    "conditional": lambda model, X: sf.importance(model, conditional=True),
    "dependence": lambda model, X: sf.partial_dependence(model, first(X), X),
    "reasons": lambda model, X: sf.reasons(model, X),
    "proximity": lambda model, X: sf.proximity(model, X),
    "outliers": lambda model, X: sf.outlier_scores(model, X, Y),
    "curve": lambda model, X: sf.oob_curve(model, X, Y, n_points=3),
    "correlation": lambda model, X: sf.tree_correlation(model, X, Y, max_features=[1], n_samples=2),
    "sampling": lambda model, X: sf.sampling_noise(model, X, n_samples=4),
    "sets": lambda model, X: sf.prediction_sets(model, X),
    "drift": lambda model, X: sf.drift(model, X),
    "compare": lambda model, X: sf.compare(model, model, X, Y).rows,
    "update": lambda model, X: sf.update(model, X, Y, random_state=0).predict_proba(X),
    "shap": lambda model, X: sf.shap_values(model, X).values[..., 1],
    "profile": lambda model, X: sf.profile(X, Y),
    "impute": lambda model, X: sf.ForestImputer(**OTHERS).fit_transform(X),
    "cluster": lambda model, X: sf.UnsupervisedForest(**OTHERS).fit_predict(X),
    "quantiles": lambda model, X: sf.QuantileForestRegressor(**OTHERS).fit(X, Y).predict(X),
    "steady": lambda model, X: sf.SteadyForestClassifier(**OTHERS).fit(X, Y).predict_proba(X),
    "oblique": lambda model, X: sf.ObliqueForestClassifier(**OTHERS).fit(X, Y).predict_proba(X),
    "select": lambda model, X: sf.select(X, Y, max_rounds=1),
    "tune": lambda model, X: sf.tune(model, X, Y, min_samples_leaf=[1], n_estimators=[10]),
    "audit": lambda model, X: sf.audit(forest(), X, Y, n_seeds=3, cv=2).runs,
}


def cells(result):
    table = pd.DataFrame(result.toarray() if sparse.issparse(result) else result).astype(object)
    return table.where(table.notna(), None).to_numpy().tolist()


@pytest.mark.parametrize(
    ("use", "form"),
    [("predict", form) for form in FORMS if form not in HARDEST]
    + [(use, form) for use in USES for form in HARDEST],
)
def test_each_form_gives_what_the_plain_one_does(use, form):
    found, expected = (USES[use](forest().fit(X, Y), X) for X in FORMS[form])
    assert cells(found) == cells(expected)
