"""Growing the steady forest."""

from dataclasses import replace

from steadyforest.data.examples import Examples
from steadyforest.data.limits import MAX_TREES
from steadyforest.forest.canonical import Canonical
from steadyforest.forest.model import Model, grow_model
from steadyforest.forest.pilot import choose_smoothing
from steadyforest.forest.settings import Settings, make_grower, number, one_of, whole
from steadyforest.forest.smoothing import Smoother
from steadyforest.forest.stopping import MOST_TREES, Goal, grow_to
from steadyforest.forest.storage import with_leaves_of
from steadyforest.forest.streams import tree_streams
from steadyforest.forest.traversal import leaves_in_batches

TOLERANCE = 0.01
FOR_CLASSES = Settings("gini", max_features="sqrt", max_samples=0.7)
FOR_VALUES = Settings("squared_error", max_features=0.5, min_samples_leaf=3, max_samples=0.8)
# A split in a node of under strength / 6 rows would count for less than a seventh, so none is made.
_NEGLIGIBLE = 6


def size_of(
    n_estimators: int | str = "auto",
    tolerance: float = TOLERANCE,
    max_estimators: int = MOST_TREES,
    max_time: float | None = None,
) -> int | Goal:
    """Read the parameters that set the number of trees. A bad one is refused even if unused."""
    goal = Goal(
        number("tolerance", tolerance, 1e-6, 1),
        whole("max_estimators", max_estimators, 1, MAX_TREES),
        None if max_time is None else number("max_time", max_time, 0),
    )
    if not isinstance(n_estimators, str):
        return whole("n_estimators", n_estimators, 1, MAX_TREES)
    one_of("n_estimators, unless a number,", n_estimators, ("auto", "settled"))
    return goal if n_estimators == "auto" else replace(goal, tolerance=None)


def grow_steady(
    given: Examples,
    settings: Settings,
    size: int | Goal,
    seed: int,
    strength: float | None = None,
    n_threads: int = 1,
    verbose: bool = False,
    kept: Model | None = None,
) -> tuple[Model, bool]:
    """Return `kept` with more trees, or a new model, and whether it reached its goal."""
    canonical = Canonical.of(given, n_threads)
    examples, kept = canonical.examples, kept and canonical.adopt(kept)
    grower = make_grower(examples, settings, n_threads)
    smoothing = choose_smoothing(examples, settings, grower, strength, n_threads)
    if smoothing is not None:
        min_split = max(grower.limits.min_split, int(smoothing.strength / _NEGLIGIBLE))
        grower = replace(grower, limits=grower.limits._replace(min_split=min_split))

    def grow(start: int, stop: int) -> Model:
        streams = tree_streams(seed, start, stop)
        model = grow_model(examples, grower, streams, seed, n_threads, verbose)
        if smoothing is None:
            return model
        smoother = Smoother.of(examples, grower.sampling.weights, smoothing, n_threads)
        batches = leaves_in_batches(model.forest, examples.matrix, examples.schema, n_threads)
        parts = (part for _, trees, leaves in batches for part in smoother.refitted(trees, leaves))
        return replace(model, forest=with_leaves_of(model.forest, parts), smoothing=smoothing)

    model, reached = grow_to(size, grow, examples, n_threads, kept)
    return canonical.restore(model), reached
