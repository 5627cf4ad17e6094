"""Growing a forest until its out-of-bag votes show that it has enough members."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from steadyforest._utils.checks import notify
from steadyforest.data.dataset import Dataset
from steadyforest.data.matrix import some_rows
from steadyforest.kernels.arrays import Floats, Ints, power_of_two
from steadyforest.kernels.layout import Trees
from steadyforest.model.accumulator import VoteAccumulator
from steadyforest.model.forest import Model
from steadyforest.model.noise import mean_flips, relative_se, row_noise, trees_needed
from steadyforest.model.storage import TreeBuffer, empty_forest
from steadyforest.model.votes import out_of_bag_votes
from steadyforest.tasks.calibration import Calibration
from steadyforest.tasks.wording import wording

MOST_TREES = 2000
FEWEST_TREES = 100  # Fewer score their own noise poorly.
SETTLED = 0.005
MOST_BYTES = 10**9
_MONITORED_ROWS, _MONITORED_FOR_ONE_SLOT = 20_000, 50_000  # Many classes make each row cost more.
_GROUPS = 32
_ROUND_BYTES, _ROUND_TREES = 1 << 23, 12  # The trees are for each thread.
_FIRST_TIMED = 8
# A small table may have no row near a boundary by luck, so one is assumed.
_ASSUMED_FLIPS = 0.25
_LEAST_DEVIANCE = 0.005  # of the whole. Against less, no number of members would be enough.


@dataclass(frozen=True)
class StoppingRule:
    """When a forest is large enough."""

    tolerance: float | None  # of churn or relative seed SE; None for a settled loss
    most_trees: int = MOST_TREES
    most_seconds: float | None = None
    error_share: float = 0.0  # In regression, a seed SE of this share of the RMSE is enough too.
    fewest: int = FEWEST_TREES  # members, from which it is first checked


def empty_accumulator(dataset: Dataset, rows: Ints) -> VoteAccumulator:
    return VoteAccumulator(dataset.target, len(rows), _GROUPS)


def grow_to(
    rule: int | StoppingRule,
    grow: Callable[[int, int], Model],
    dataset: Dataset,
    n_threads: int,
    model: Model | None = None,
    calibrate: Callable[[VoteAccumulator], Calibration] | None = None,
    accumulator: VoteAccumulator | None = None,
) -> tuple[Model, bool | None]:
    """Add `grow(start, stop)` to `model`, up to a number of members or until a rule is met.

    Also return whether the rule was met, or None for a number. Seed noise is measured on
    `monitored_rows`, after calibration. If an `accumulator` is given, `grow` may add its own votes.
    """
    if model and model.bags and not model.bags.fingerprint.matches(dataset.fingerprint()):
        model = replace(model, bags=None)
    if isinstance(rule, int):
        return _topped_up(model, rule, grow) if model else grow(0, rule), None
    began = time.monotonic()
    start = 0 if model is None else model.n_members
    timed = max(2, _FIRST_TIMED * rule.fewest // FEWEST_TREES)
    first = min(rule.fewest if rule.most_seconds is None else timed, rule.most_trees)
    model = model or grow(0, first)
    if model.bags is not None and np.count_nonzero(model.bags.sampling.weights) == 1:
        return model, True
    rows = monitored_rows(model.usable_bags().row_weights, dataset)
    weights = np.ones(len(rows)) if dataset.weights is None else dataset.weights[rows]
    fewest = min(_ROUND_TREES * n_threads, FEWEST_TREES) if accumulator else rule.fewest
    accumulator, due = accumulator or model.accumulator(len(rows), _GROUPS), rule.fewest
    rounds, model, needed = _Rounds(model), None, 0

    def still_needed() -> int:
        accumulator.calibration = calibrate(accumulator) if calibrate else None
        return _needed(rule, accumulator, dataset.y[:, rows], weights)

    while True:
        n_members = rounds.n_members
        if accumulator.n_members < n_members:
            accumulator.add(out_of_bag_votes(rounds.last, dataset, n_threads, rows))
        if n_members >= min(due, rule.most_trees):  # The clock must not move these checks.
            if (needed := still_needed()) <= n_members:
                return rounds.joined(), True
            due = min(max(math.ceil(needed * 1.05), n_members * 9 // 8), 3 * n_members)
        limits = {
            f"the cap of {rule.most_trees:,} {rounds.last.units_in_words}": rule.most_trees,
            "a model of 1 GB": max(int(MOST_BYTES / rounds.bytes_a_member), rule.fewest),
        }
        expected = min(2 * max(needed, due), *limits.values())
        if rule.most_seconds is not None:
            spent = time.monotonic() - began
            pace = max(n_members - start, 1) / spent
            affordable = n_members + int(pace * (rule.most_seconds - spent))
            limits[f"the time budget of {rule.most_seconds:g} s"] = min(affordable, 4 * n_members)
        reason = min(limits, key=limits.__getitem__)
        if limits[reason] <= n_members + (
            n_members // 50 if limits[reason] != rule.most_trees else 0
        ):
            model = rounds.joined()
            _warn(rule, model, reason, max(still_needed(), rule.fewest))
            return model, False
        at_once = max(fewest, int(_ROUND_BYTES / rounds.bytes_a_member))
        rounds.add(grow, min(due, limits[reason], n_members + at_once), expected)


class _Rounds:
    """A forest that grows in rounds. Only the trees of one round are ever held twice."""

    def __init__(self, first: Model) -> None:
        self.last, self._head, self._buffer = first, first, TreeBuffer()

    @property
    def n_members(self) -> int:
        return self._buffer.n_trees // self.last.member_size + self.last.n_members

    @property
    def bytes_a_member(self) -> float:
        return (self._buffer.n_bytes + sum(it.nbytes for it in self.last.forest)) / self.n_members

    def add(self, grow: Callable[[int, int], Model], stop: int, expected: int) -> None:
        """Grow the next round while the last one is copied, so that no core waits for the copy."""
        start = self.n_members
        with ThreadPoolExecutor(1) as pool:
            copying = pool.submit(
                self._buffer.add, self.last.forest, expected * self.last.member_size
            )
            self.last = self._head = replace(self._head, forest=empty_forest(0, 0, 0, 0))
            self.last = grow(start, stop)
            copying.result()
        self._head = replace(self._head, bags=self._head.bags_with(self.last))

    def joined(self) -> Model:
        if not self._buffer.n_trees:
            return self.last
        self._buffer.add(self.last.forest, 0)
        return replace(self._head, forest=Trees(**self._buffer.arrays()))


def _topped_up(model: Model, size: int, grow: Callable[[int, int], Model]) -> Model:
    if size < model.n_members:
        raise ValueError(
            f"With warm_start, n_estimators={size} cannot be below the {model.n_members} trees "
            "grown."
        )
    if size == model.n_members:
        notify("Warm-start fitting without raising n_estimators adds no tree.")
        return model
    return model.extended(grow(model.n_members, size))


def monitored_rows(weights: Floats, dataset: Dataset) -> Ints:
    """Return the sample of rows on which a forest is calibrated, and its seed noise watched."""
    most = min(_MONITORED_ROWS, int(_MONITORED_FOR_ONE_SLOT / math.sqrt(dataset.target.n_slots)))
    if dataset.target.power:  # Rare counts tell little in each row.
        most = int(np.clip(most / 10 / dataset.target.information(dataset.y), most, 10 * most))
    return some_rows(np.flatnonzero(weights > 0), most)


def _needed(rule: StoppingRule, accumulator: VoteAccumulator, y: Floats, weights: Floats) -> int:
    """Forecast the number of members at which the rule is met."""
    scored = accumulator.counts > 1
    if not scored.any():
        return 2 * accumulator.n_members
    if rule.tolerance is None:
        excess = _excess_deviance if accumulator.target.power else _excess_loss
        return math.ceil(excess(accumulator, y, scored, weights) / SETTLED)
    noise = row_noise(accumulator)
    if not accumulator.target.has_classes:
        target, own = accumulator.target, weights[scored]
        reference = target.noise_reference(y.T[scored], accumulator.means[scored], own)
        level = relative_se(noise.seed_se[scored], reference, own)
        if rule.error_share:
            excess = _excess_deviance if target.power else _variance_over_error
            for_error = excess(accumulator, y, scored, weights) / rule.error_share**2
            return math.ceil(
                min(for_error, trees_needed(accumulator.n_members, level, rule.tolerance))
            )
    else:
        flips = noise.flips[scored]
        assumed = _ASSUMED_FLIPS * math.sqrt(rule.fewest / accumulator.n_members) * flips.any()
        level = mean_flips(noise.flips, weights) + assumed / flips.size
    return trees_needed(accumulator.n_members, level, rule.tolerance)


def _excess_loss(
    accumulator: VoteAccumulator, y: Floats, scored: np.ndarray, weights: Floats
) -> float:
    """Return one member's variance over the loss. With B members, 1 / B of it is still to gain."""
    errors = residuals(accumulator, y)[scored]
    unit = power_of_two(np.abs(errors).max())
    shares = weights[scored, None] / weights.max()
    loss, variance = (
        (np.square(it / unit) * shares).sum() for it in (errors, accumulator.spreads[scored])
    )
    return float(variance / loss) if loss else 0.0


def _variance_over_error(
    accumulator: VoteAccumulator, y: Floats, scored: np.ndarray, weights: Floats
) -> float:
    """Return one tree's variance over an endless forest's squared error, for the worst output."""
    errors, spreads = residuals(accumulator, y)[scored], accumulator.output_spreads[scored]
    unit = np.maximum(np.abs(errors).max(axis=0), np.finfo(float).tiny)
    variances = np.square(spreads / unit) * weights[scored, None]
    # Out of bag, few trees score a row, and their luck is in its error.
    losses = (
        np.square(errors / unit) * weights[scored, None]
        - variances / accumulator.counts[scored, None]
    )
    return float((variances.sum(axis=0) / np.maximum(losses.sum(axis=0), 1e-100)).max())


def _excess_deviance(
    accumulator: VoteAccumulator, y: Floats, scored: np.ndarray, weights: Floats
) -> float:
    """Return what one member's noise adds to the deviance, as a share of what is left.

    Rare counts are mostly chance. So if less is explained than is left, it is a share of that.
    """
    target, y, weights = accumulator.target, y[:, scored], weights[scored]
    means, spreads = accumulator.means[scored], accumulator.output_spreads[scored]
    added = np.average(np.square(spreads / means) * means ** (2 - target.power), 0, weights)[0]
    guesses = np.broadcast_to(np.average(means, 0, weights), means.shape)
    left, total = (np.average(target.losses(y, it), weights=weights) for it in (means, guesses))
    return float(added / max(min(left, total - left), _LEAST_DEVIANCE * total, 1e-300))


def residuals(accumulator: VoteAccumulator, y: Floats) -> Floats:
    """Return (n_rows, n_slots): the outputs less those of a model that is never wrong."""
    return accumulator.means - accumulator.target.perfect_outputs(y)


def _warn(rule: StoppingRule, model: Model, reason: str, needed: int) -> None:
    aim = "the out-of-bag loss had settled"
    if rule.tolerance is not None:
        noise = wording(model.target).noise
        aim = f"{noise} was within the tolerance of {rule.tolerance:g}"
        if rule.error_share and model.target.power:
            aim = f"seed noise cost under {rule.error_share**2:.0%} of the deviance explained"
        elif rule.error_share and not model.target.has_classes:
            aim = f"the seed SE was within {rule.error_share:.0%} of the model's own error"
    notify(
        f"Stopped at {model.size_in_words}, for {reason}, before {aim}. That would take about "
        f"{needed:,} {model.units_in_words}: ask for that number to get them."
    )
