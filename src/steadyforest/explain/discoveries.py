"""From rounds of importances, the columns' and their shadows', to p-values and q-values."""

from typing import NamedTuple

import numpy as np

from steadyforest.kernels.arrays import Floats, Ints

_OTHER_SEEDS = 100
# Shadows that are hardly ever used have no spread to speak of, and one use would look huge.
_LEAST_SPREAD = 0.25


class Evidence(NamedTuple):
    scores: Floats  # SDs above the column's shadows
    p_values: Floats
    q_values: Floats


def evidence(real: Floats, shadows: Floats, kinds: Ints, unseen: float = 1.0) -> Evidence:
    """Take rounds by columns. `unseen` shadows are assumed to beat every column.

    Each column is scored against the shadows of its kind, and so is each shadow. Its p-value is
    the share of all shadows that score as high. So the count of false columns above any score is
    estimated rightly even where kinds differ in their tails.
    """
    from scipy.stats import false_discovery_control

    scores, null = _standardised(np.sqrt(real.mean(axis=0)), np.sqrt(shadows), kinds)
    null = np.sort(null, axis=None)
    p_values = (unseen + len(null) - np.searchsorted(null, scores)) / (unseen + len(null))
    # A column that is seldom used has a mean above most single rounds, so even an ordinary one
    # would get about 1/4. How often its own shadow matches it corrects that, and spares the tail.
    matched = (shadows >= real).mean(axis=0)
    p_values = np.maximum(p_values, np.minimum(matched, 2 * matched - 0.5))
    return Evidence(scores, p_values, false_discovery_control(p_values))


def other_seeds(real: Floats, shadows: Floats, kinds: Ints) -> Floats:
    """Return seeds by columns: q-values as other seeds might give them.

    A third of the rounds strays from all of them as far as another seed's rounds would.
    """
    generator, size = np.random.RandomState(0), len(real) // 3
    thirds = (generator.permutation(len(real))[:size] for _ in range(_OTHER_SEEDS))
    return np.array([evidence(real[t], shadows[t], kinds, 1 / 3).q_values for t in thirds])


def overlap(selected: np.ndarray, others: np.ndarray) -> float:
    """Return the mean Jaccard index of a list with others. Two empty lists agree."""
    both, either = (selected & others).sum(axis=1), (selected | others).sum(axis=1)
    return float(np.where(either, both / np.maximum(either, 1), 1).mean())


def _standardised(real: Floats, shadows: Floats, kinds: Ints) -> tuple[Floats, Floats]:
    """A shadow is measured by the other rounds alone, as a column is by rounds of shadows."""
    n_rounds, sizes = len(shadows), np.bincount(kinds)

    def by_kind(values: Floats) -> Floats:
        return (np.bincount(kinds, values) / sizes)[kinds]

    own = shadows.mean(axis=0)
    common, luck = by_kind(own), by_kind(shadows.var(axis=0, ddof=1)) / n_rounds
    # A column's own mean counts as far as those of its kind differ by more than luck.
    apart = by_kind(np.square(own - common))
    trust = np.where(sizes[kinds] > 1, 1 - luck / np.maximum(apart, luck + 1e-300), 1)
    centre = common + trust * (own - common)
    residuals = shadows - centre + trust * (shadows - own) / (n_rounds - 1)
    squares = np.array([np.bincount(kinds, row) for row in np.square(residuals)]) / sizes
    variance = squares.mean(axis=0)
    without = (n_rounds * variance - squares) / (n_rounds - 1)
    least = _LEAST_SPREAD**2 * np.median(variance[kinds]) or 1e-12
    return (
        (real - centre) / np.sqrt(np.maximum(variance, least))[kinds],
        residuals / np.sqrt(np.maximum(without, least))[:, kinds],
    )
