"""A forest from a Dask frame holds only a sample, which stands for its training rows."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

import steadyforest as sf
from steadyforest.analysis.explain.proximity import coordinates_of
from steadyforest.model.fitted import fitted_forest


def test_proximities_use_the_classes_and_the_bags_of_the_sample():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2000, 6))).add_prefix("x")
    table["y"] = rng.integers(2, size=len(table))
    frame, model = dd.from_pandas(table, 2), sf.RandomForestClassifier(20, random_state=0)
    settings = {"scheduler": "sync", "dataframe.shuffle.method": "tasks"}
    with dask.config.set(settings | {"steadyforest.part-size": 1000 * (6 * 8 + 256)}):
        model.fit(frame.drop(columns="y"), frame["y"])
    known = sf.evaluate(model).predicted
    near = sf.proximity(model, out_of_bag=True)
    fitted = fitted_forest(model)
    points = coordinates_of(fitted, fitted.rows())

    assert len(known) == len(near) < len(table)
    assert np.allclose(points, coordinates_of(fitted.on_sample(), fitted.rows()))
    assert np.array_equal(sf.outlier_scores(model), sf.outlier_scores(model, y=known.truth))
