import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import steadyforest as sf

FORMULA = r"$\bad{$ <b>"  # matplotlib cannot even parse this as mathematics.


def drawn(plot, *data, **more):
    ax = Figure().subplots()
    assert plot(*data, ax=ax, **more) is ax
    ax.figure.draw_without_rendering()
    return ax


@pytest.fixture
def model(mixed):
    X, _, y = mixed
    X = X.rename(columns={"size": FORMULA}).replace({"colour": {"red": FORMULA}})
    return sf.RandomForestClassifier(30, random_state=0).fit(X, y.replace("yes", FORMULA))


def test_importance_has_a_bar_for_each_column(model):
    table = sf.importance(model)
    ax = drawn(sf.plots.importance, table)
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(table["importance"])
    assert ax.get_yticklabels()[0].get_text().replace(r"\$", "$") == FORMULA


@pytest.mark.parametrize("column", [FORMULA, "colour", "day"])
def test_dependence_is_drawn_for_each_kind_of_column(model, column):
    table = sf.partial_dependence(model, column)
    line = drawn(sf.plots.partial_dependence, table).lines[0]
    values = line.get_xdata() if column == "colour" else line.get_ydata()
    assert sorted(values) == sorted(table["dependence"])


def test_a_tree_has_a_box_for_each_line_of_its_text(model):
    assert len(drawn(sf.plots.tree, model).texts) == len(sf.tree_text(model).splitlines())


def test_curves_end_at_the_figures_in_their_tables(model, mixed):
    curve, noise = sf.oob_curve(model), sf.seed_noise(model)
    assert drawn(sf.plots.oob_curve, curve).lines[0].get_ydata()[-1] == curve["error"].iloc[-1]
    worst = noise.rows["flip_probability"].max()
    assert drawn(sf.plots.seed_noise, noise).lines[0].get_ydata()[0] == worst

    table = sf.tree_correlation(model, mixed[0], mixed[2], n_samples=2)
    assert list(drawn(sf.plots.tree_correlation, table).lines[0].get_ydata()) == list(
        table["correlation"]
    )
    starts = [line.get_ydata()[0] for line in drawn(sf.plots.forest_variance, table).lines]
    assert starts == pytest.approx(table["tree_variance"])

    tuned = sf.tune(model, mixed[0], mixed[2], min_samples_leaf=[1, 5], n_estimators=[20])
    assert len(drawn(sf.plots.tuning, tuned).containers) == 2


def test_scaling_has_a_point_for_each_row(model, mixed):
    ax = drawn(sf.plots.scaling, model, y=mixed[2].replace("yes", FORMULA))
    assert sorted(len(line.get_xdata()) for line in ax.lines) == sorted(mixed[2].value_counts())


def test_confusion_counts_and_survival_curves(mixed):
    ax = drawn(sf.plots.confusion, ["a", "a", "a", FORMULA], ["a", "a", FORMULA, FORMULA])
    assert [text.get_text() for text in ax.texts] == ["1", "1", "2"]
    X, amount, _ = mixed
    model = sf.SurvivalForest(10).fit(X, pd.DataFrame({"event": True, "time": np.exp(amount)}))
    curves = [line.get_ydata() for line in drawn(sf.plots.survival, model, X[:3]).lines]
    assert len(curves) == 3
    assert all(curve[0] == 1 and (np.diff(curve) <= 0).all() for curve in curves)
