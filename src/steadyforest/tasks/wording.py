"""The words in which each task's results are told. No other code chooses words by task."""

from typing import NamedTuple

from steadyforest._utils.text import shown
from steadyforest.data.task import Task
from steadyforest.tasks.amounts import Amounts


class Wording(NamedTuple):
    error: str  # the name of `Task.error`
    baseline: str  # what a model without skill predicts
    noise: str  # the measure of seed noise that `tolerance` limits
    noise_heading: str  # its label in a summary
    reference: str  # what a seed SE is measured against
    change: str  # the measure of how two models' predictions differ
    change_unit: str  # what that is a share of
    change_caption: str  # under that figure, in a report


_NUMBERS = Wording(
    error="root mean square error",
    baseline="always the mean",
    noise="the seed SE",
    noise_heading="Steadiness",
    reference="the target's SD",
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
        noise="churn",
        noise_heading="Churn",
        reference="the probabilities' SD",
        change="churn",
        change_unit="of the decisions",
        change_caption="of the decisions change",
    ),
    "regression": _NUMBERS,
    "survival": _NUMBERS._replace(
        error="1 − concordance", baseline="the same risk for all", reference="the risks' SD"
    ),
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
