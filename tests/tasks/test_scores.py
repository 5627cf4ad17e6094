"""Our scores against scikit-learn's, and their errors against resampling."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics

from steadyforest.tasks.classification import Classification
from steadyforest.tasks.intervals import interval, resampled_error, student, wilson
from steadyforest.tasks.metrics import all_metrics, metric_for
from steadyforest.tasks.regression import Regression
from steadyforest.tasks.scores import Predicted


def predicted(n_classes, weighted, n=200, **decision):
    rng = np.random.default_rng(n_classes)
    weights = rng.exponential(size=n) if weighted else None
    if not n_classes:
        y = rng.normal(size=n)
        return Predicted(Regression(1), y, (y + rng.normal(size=n))[:, None], weights)
    votes = rng.integers(1, 7, size=(n, n_classes))  # Many probabilities tie.
    outputs, labels = votes / votes.sum(axis=1, keepdims=True), np.array(list("abcd"))[:n_classes]
    truth = labels[(outputs.cumsum(axis=1) > rng.random((n, 1))).argmax(axis=1)]
    target = Classification(1, (labels,))
    return Predicted(target.deciding(**decision) if decision else target, truth, outputs, weights)


def ours(rows):
    return {metric.name: metric.on(rows) for metric in all_metrics(rows.target)}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("label", ["a", "b"])
def test_two_classes_score_as_in_scikit_learn(label, weighted):
    rows = predicted(2, weighted, threshold=0.4, pos_label=label)
    y, risk = rows.truth == label, rows.outputs[:, "ab".index(label)]
    expected = {
        name: getattr(metrics, f"{name}_score")(y, risk >= 0.4, sample_weight=rows.weights)
        for name in ("accuracy", "balanced_accuracy", "recall", "precision")
    } | {
        name: function(y, risk, sample_weight=rows.weights)
        for name, function in {
            "roc_auc": metrics.roc_auc_score,
            "average_precision": metrics.average_precision_score,
            "brier_score": metrics.brier_score_loss,
            "log_loss": metrics.log_loss,
        }.items()
    }
    found = ours(rows)
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    f1 = metrics.f1_score(y, risk >= 0.4, sample_weight=rows.weights)
    assert metric_for(rows.target, "f1").on(rows) == pytest.approx(f1)
    assert metric_for(rows.target, "neg_log_loss").on(rows) == -found["log_loss"]


@pytest.mark.parametrize("weighted", [False, True])
def test_more_classes_and_numbers_score_as_in_scikit_learn(weighted):
    rows = predicted(4, weighted)
    y, labels, how = rows.truth, rows.target.decide(rows.outputs), {"sample_weight": rows.weights}
    flags = y[:, None] == rows.target.classes[0]
    expected = {
        "balanced_accuracy": metrics.balanced_accuracy_score(y, labels, **how),
        "recall": metrics.recall_score(y, labels, average="macro", **how),
        "precision": metrics.precision_score(y, labels, average="macro", **how),
        "roc_auc": metrics.roc_auc_score(y, rows.outputs, multi_class="ovr", **how),
        "average_precision": metrics.average_precision_score(flags, rows.outputs, **how),
        "brier_score": 4 * metrics.mean_squared_error(flags, rows.outputs, **how),
        "log_loss": metrics.log_loss(y, rows.outputs, **how),
    }
    assert {name: ours(rows)[name] for name in expected} == pytest.approx(expected)
    rows = predicted(0, weighted)
    for name, value in ours(rows).items():
        function = getattr(metrics, name.replace("r2", "r2_score"))
        assert value == pytest.approx(
            function(rows.truth, rows.outputs, sample_weight=rows.weights)
        )


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_a_rows_influence_is_the_effect_of_its_weight(n_classes):
    rows = predicted(n_classes, True)
    for metric in all_metrics(rows.target):
        value, influence, *_ = metric.estimate(rows)
        for row in range(0, 200, 23):
            heavier = replace(rows, weights=rows.weights * (1 + 1e-6 * (np.arange(200) == row)))
            assert (metric.on(heavier) - value) * 1e6 == pytest.approx(influence[row], abs=1e-7)


@pytest.mark.parametrize("name", ["accuracy", "roc_auc"])
def test_copies_of_a_row_in_its_group_prove_nothing_more(name):
    rows = predicted(2, False)
    twice = np.tile(np.arange(200), 4)
    metric, copied = metric_for(rows.target, name), replace(rows.take(twice), groups=twice)

    assert metric.sampling_se(copied) == pytest.approx(metric.sampling_se(rows))
    assert resampled_error(copied, metric.on, 400) == pytest.approx(
        metric.sampling_se(rows), rel=0.1
    )


def test_calibration_error_is_the_mean_gap_in_tenths():
    risk = np.repeat(np.linspace(0.05, 0.5, 10), 20)
    y = np.tile(np.arange(20) < 4, 10)
    rows = Predicted(
        Classification(1, (np.array([False, True]),)), y, np.column_stack([1 - risk, risk])
    )
    assert ours(rows)["calibration_error"] == pytest.approx(np.abs(risk - 0.2).mean())


def test_true_probabilities_near_0_and_1_are_not_called_off():
    rng, target, called_off = (
        np.random.default_rng(0),
        Classification(1, (np.array([False, True]),)),
        [],
    )
    for stretch in [1] * 200 + [0.3] * 20:
        odds = rng.normal(-5, size=100)
        risk, y = special.expit(stretch * odds), rng.random(100) < special.expit(odds)
        rows = Predicted(target, y, np.column_stack([1 - risk, risk]))
        metric = metric_for(target, "calibration_error")
        low, _ = interval(rows, metric.estimate(rows), metric.sampling_se(rows), metric.scale)
        called_off.append(low > 0)
    assert np.mean(called_off[:200]) <= 0.05
    assert all(called_off[200:])


def test_the_intervals_agree_with_scipy():
    for freedom in (2, 5, 30, 1e4):
        assert student(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=0.01)
    for hits in (0, 3, 20):
        expected = stats.binomtest(hits, 20).proportion_ci(method="wilson")
        assert wilson(hits / 20, 20, student(1e9)) == pytest.approx(tuple(expected))
