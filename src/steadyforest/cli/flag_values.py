"""Reading the text of a flag as numbers, words or a class."""

from typing import Any


def number_or_word(text: str) -> int | float | str:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return 1.0 if text.strip().lower() == "all" else text.strip().lower()


def several(texts: list[str] | None) -> list[Any]:
    """Read a repeatable flag whose values may also have commas between them."""
    return [number_or_word(text) for text in " ".join(texts or ()).replace(",", " ").split()]


def find_class(labels: Any, text: str) -> Any:
    """Return the label that the user typed, or else the text, for the model to refuse."""
    import pandas as pd

    from steadyforest.tables.names import folded

    known = pd.Series(labels).unique().tolist() if labels.ndim == 1 else []
    alike = [one for one in known if folded(one) == folded(text) or one == number_or_word(text)]
    return alike[0] if len(alike) == 1 else text
