"""Growing a forest until it has enough trees, as judged out of bag."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from steadyforest._checks import notify
from steadyforest.data.examples import Examples
from steadyforest.forest.calibration import Calibration
from steadyforest.forest.model import Model
from steadyforest.forest.noise import mean_flips, relative_se, row_noise, trees_needed
from steadyforest.forest.tally import Tally
from steadyforest.forest.votes import out_of_bag_votes
from steadyforest.kernels.arrays import Floats, Ints, power_of_two

MOST_TREES = 2000
FEWEST_TREES = 100  # Fewer judge their own noise poorly.
SETTLED = 0.005
MOST_BYTES = 10**9
_JUDGED_ROWS = 20_000
_JUDGED_CELLS = 1 << 20
_GROUPS = 32
_FIRST_TIMED = 8
# A small table may have no row near a boundary by luck, so one is assumed.
_ASSUMED_FLIPS = 0.25


@dataclass(frozen=True)
class Goal:
    tolerance: float | None  # of churn or relative seed SE; None for a settled loss
    most_trees: int = MOST_TREES
    most_seconds: float | None = None


def grow_to(
    goal: int | Goal,
    grow: Callable[[int, int], Model],
    examples: Examples,
    n_threads: int,
    model: Model | None = None,
    calibrate: Callable[[Tally], Calibration] | None = None,
) -> tuple[Model, bool | None]:
    """Add `grow(start, stop)` to `model` up to a number or a goal. Say if a goal was reached.

    A model that is to be calibrated is judged as it would be, on a tally of `judged_rows`.
    """
    if model and model.bags and not model.bags.fingerprint.matches(examples.fingerprint()):
        model = replace(model, bags=None)
    if isinstance(goal, int):
        return _topped_up(model, goal, grow) if model else grow(0, goal), None
    began = time.monotonic()
    start = 0 if model is None else model.n_trees
    first = min(FEWEST_TREES if goal.most_seconds is None else _FIRST_TIMED, goal.most_trees)
    model = more = model or grow(0, first)
    if model.bags is not None and np.count_nonzero(model.bags.sampling.weights) == 1:
        return model, True
    rows = judged_rows(model.usable_bags().row_weights, model.target.n_slots)
    weights = np.ones(len(rows)) if examples.weights is None else examples.weights[rows]
    tally, due = Tally(model.target, len(rows), _GROUPS), FEWEST_TREES
    while True:
        tally.add(out_of_bag_votes(more, examples, n_threads, rows))
        tally.calibration = calibrate(tally) if calibrate else None
        n_trees, needed = model.n_trees, _needed(goal, tally, examples.y[:, rows], weights)
        if n_trees >= min(due, goal.most_trees):  # The clock must not move these checks.
            if needed <= n_trees:
                return model, True
            due = min(max(math.ceil(needed * 1.05), n_trees * 9 // 8), 3 * n_trees)
        size = sum(array.nbytes for array in model.forest)
        limits = {
            f"the cap of {goal.most_trees:,} trees": goal.most_trees,
            "a model of 1 GB": max(n_trees * MOST_BYTES // size, FEWEST_TREES),
        }
        if goal.most_seconds is not None:
            spent = time.monotonic() - began
            pace = max(n_trees - start, 1) / spent
            affordable = n_trees + int(pace * (goal.most_seconds - spent))
            limits[f"the time budget of {goal.most_seconds:g} s"] = min(affordable, 4 * n_trees)
        reason = min(limits, key=limits.__getitem__)
        if limits[reason] <= n_trees + (n_trees // 50 if limits[reason] != goal.most_trees else 0):
            _warn(goal, model, reason, max(needed, FEWEST_TREES))
            return model, False
        more = grow(n_trees, min(due, limits[reason]))
        model = model.extended(more)


def _topped_up(model: Model, size: int, grow: Callable[[int, int], Model]) -> Model:
    if size < model.n_trees:
        raise ValueError(
            f"With warm_start, n_estimators={size} cannot be below the {model.n_trees} trees grown."
        )
    if size == model.n_trees:
        notify("Warm-start fitting without raising n_estimators adds no tree.")
        return model
    return model.extended(grow(model.n_trees, size))


def judged_rows(weights: Floats, n_slots: int) -> Ints:
    rows = np.flatnonzero(weights > 0)
    most = min(_JUDGED_ROWS, max(_JUDGED_CELLS // n_slots, 500))
    return np.sort(np.random.RandomState(0).permutation(rows)[:most])


def _needed(goal: Goal, tally: Tally, y: Floats, weights: Floats) -> int:
    judged = tally.counts > 1
    if not judged.any():
        return 2 * tally.n_trees
    if goal.tolerance is None:
        return math.ceil(_excess_loss(tally, y, judged) / SETTLED)
    noise = row_noise(tally)
    if tally.target.classes is None:
        level = relative_se(noise.seed_se[judged], tally.target.yardstick(y.T, tally.means[judged]))
    else:
        flips = noise.flips[judged]
        assumed = _ASSUMED_FLIPS * math.sqrt(FEWEST_TREES / tally.n_trees) * flips.any()
        level = mean_flips(noise.flips, weights) + assumed / flips.size
    return trees_needed(tally.n_trees, level, goal.tolerance)


def _excess_loss(tally: Tally, y: Floats, judged: np.ndarray) -> float:
    """B trees have the squared error of an endless forest plus 1 / B of one tree's variance."""
    errors = residuals(tally, y)[judged]
    unit = power_of_two(np.abs(errors).max())
    loss, variance = np.square(errors / unit).sum(), np.square(tally.spreads[judged] / unit).sum()
    return float(variance / loss) if loss else 0.0


def residuals(tally: Tally, y: Floats) -> Floats:
    """Return rows by slots: the mean vote less the target, or less 1 in the row's own class."""
    if tally.target.classes is None:
        return tally.means - y.T
    errors = tally.means
    errors[np.arange(len(errors)), y.astype(np.intp)] -= 1
    return errors


def _warn(goal: Goal, model: Model, reason: str, needed: int) -> None:
    aim = "the out-of-bag loss had settled"
    if goal.tolerance is not None:
        noise = "churn" if model.target.classes else "the seed SE"
        aim = f"{noise} was within the tolerance of {goal.tolerance:g}"
    notify(
        f"Stopped at {model.n_trees:,} trees, for {reason}, before {aim}. That would take about "
        f"{needed:,} trees: ask for that number to get them."
    )
