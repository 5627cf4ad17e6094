"""A steady forest is a mean of axis-aligned trees, and what is not exact is refused."""

import numpy as np
import pytest

import steadyforest as sf


@pytest.mark.parametrize(
    ("task", "calibrate"), [("Classifier", False), ("Regressor", False), ("Regressor", True)]
)
def test_shap_and_scikit_learn_give_the_steady_forests_answers(numbers, task, calibrate):
    X, signal = numbers
    model = getattr(sf, "SteadyForest" + task)(20, calibrate=calibrate, random_state=0)
    model.fit(X, signal if task == "Regressor" else signal > 0)
    method = "predict" if task == "Regressor" else "predict_proba"
    ours, found = getattr(model, method)(X), sf.shap_values(model, X)

    np.testing.assert_allclose(getattr(sf.to_sklearn(model), method)(X), ours, atol=1e-12)
    np.testing.assert_allclose(found.base_values + found.values.sum(axis=1), ours, atol=1e-9)


@pytest.mark.parametrize("export", [sf.to_sklearn, sf.shap_values])
@pytest.mark.parametrize(
    ("model", "way_out"),
    [
        (sf.ObliqueForestRegressor(20), "Fit a steady forest"),
    ],
)
def test_what_cannot_be_exact_is_refused_with_the_way_out(numbers, export, model, way_out):
    X, signal = numbers
    with pytest.raises(ValueError, match=way_out):
        export(model.set_params(random_state=0).fit(X, signal > 0), X)
