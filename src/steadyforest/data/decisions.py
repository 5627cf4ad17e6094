"""Telling the user how a model decides between two classes."""

from steadyforest._words import shown
from steadyforest.data.targets import Target


def decision_in_words(target: Target) -> str:
    label = shown(target.pos_label)
    if target.threshold is None:
        return f"{label} when it is the likelier class"
    return f"{label} when its probability is at least {target.threshold:g}"
