"""The words in which each task's results are told. No other code chooses words by task."""

from typing import NamedTuple

from steadyforest.data.task import Task


class Wording(NamedTuple):
    error: str  # the name of `Task.error`
    baseline: str  # what a model without skill predicts
    noise: str  # the measure of seed noise that `tolerance` limits
    noise_heading: str  # its label in a summary
    reference: str  # whose SD a seed SE is measured against
    change: str  # the measure of how two models' predictions differ
    change_unit: str  # what that is a share of
    change_caption: str  # under that figure, in a report


_NUMBERS = Wording(
    error="root mean square error",
    baseline="always the mean",
    noise="the seed SE",
    noise_heading="Steadiness",
    reference="target's",
    change="relative change",
    change_unit="of the target's SD",
    change_caption="change, in SDs",
)
_BY_TASK = {
    "classification": Wording(
        error="misclassification",
        baseline="always the commonest class",
        noise="churn",
        noise_heading="Churn",
        reference="probabilities'",
        change="churn",
        change_unit="of the decisions",
        change_caption="of the decisions change",
    ),
    "regression": _NUMBERS,
    "survival": _NUMBERS._replace(
        error="1 − concordance", baseline="the same risk for all", reference="risks'"
    ),
}


def wording(target: Task) -> Wording:
    return _BY_TASK[target.task]
