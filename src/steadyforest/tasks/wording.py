"""The words in which each task's results are told. No other code chooses words by task."""

from typing import NamedTuple

from steadyforest._utils.text import shown
from steadyforest.data.task import Task
from steadyforest.tasks.amounts import Amounts


class Wording(NamedTuple):
    error: str  # the name of `Task.error`
    baseline: str  # what a model without skill predicts
    noise: str  # the measure of seed noise that `tolerance` limits
    reference: str  # what a seed SE is measured against
    change: str  # the measure of how two models' predictions differ
    change_unit: str  # what that is a share of
    change_caption: str  # under that figure, in a report


_NUMBERS = Wording(
    error="root mean square error",
    baseline="always the mean",
    noise="the seed SE",
    reference="the target's spread",
    change="relative change",
    change_unit="of the target's SD",
    change_caption="change, in SDs",
)
_AMOUNTS = _NUMBERS._replace(
    error="mean deviance",
    reference="a typical prediction",
    change_unit="of a typical prediction",
    change_caption="change, as a share of a prediction",
)
_BY_TASK = {
    "classification": Wording(
        error="misclassification",
        baseline="always the commonest class",
        noise="the share of decisions that another seed would change",
        reference="the probabilities' SD",
        change="decisions that change",
        change_unit="of the decisions",
        change_caption="of the decisions change",
    ),
    "regression": _NUMBERS,
    "survival": _NUMBERS._replace(
        error="1 − concordance", baseline="the same risk for all", reference="the risks' spread"
    ),
}

MEANINGS = {
    "accuracy": "the share of rows that get the right class; higher is better",
    "balanced_accuracy": "the share that is right, with each class counting alike; higher is "
    "better",
    "roc_auc": "how often a true case is rated above a row that is none; 0.5 is chance, 1 perfect",
    "brier_score": "the squared error of the probabilities; lower is better",
    "log_loss": "how much the outcomes surprise the model; lower is better",
    "r2": "the share of the target's variation that is explained; 0 is none, 1 all",
    "deviance_explained": "how much of the mean's error is removed; where outcomes are mostly "
    "chance, a few percent is good",
    "root_mean_squared_error": "the typical error, in the target's units; lower is better",
    "mean_absolute_error": "the average error, in the target's units; lower is better",
    "concordance": "how often the riskier of two rows has the event first; 0.5 is chance, 1 "
    "perfect",
}


def wording(target: Task) -> Wording:
    return _AMOUNTS if target.power else _BY_TASK[target.task]


def loss_in_words(target: Task) -> str:
    """Name a regressor's loss, and what it predicts."""
    said = "squared error"
    if isinstance(target, Amounts):
        kind = {"poisson": "counts", "gamma": "amounts above 0", "tweedie": "amounts with zeros"}
        power = f" of power {target.power:g}" * (target.criterion == "tweedie")
        said = f"{target.criterion.capitalize()} deviance{power}, for {kind[target.criterion]}"
    return said + (
        f"; predicts for one unit of {shown(target.exposure)}" if target.exposure else ""
    )
