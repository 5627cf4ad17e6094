"""Telling the user how a model decides between two classes."""

from steadyforest._checks import notify
from steadyforest._words import shown
from steadyforest.data.targets import Target

_PLAINLY_POSITIVE = {"1", "true", "t", "yes", "y", "positive", "pos"}


def decision_in_words(target: Target) -> str:
    label = shown(target.pos_label)
    if target.threshold is None:
        return f"{label} when it is the likelier class"
    return f"{label} when its probability is at least {target.threshold:g}"


def name_the_positive_class(target: Target, use: str) -> None:
    """Say which class `use` refers to, if only the order of the alphabet chose it."""
    if not target.is_binary or target.chosen is not None:
        return
    other, label = target.output_names()
    if isinstance(label, str) and label.strip().lower() not in _PLAINLY_POSITIVE:
        notify(
            f"{use} is for the probability of {shown(label)}, which sorts after {shown(other)}. "
            "Name the class that you mean with pos_label (--positive)."
        )
