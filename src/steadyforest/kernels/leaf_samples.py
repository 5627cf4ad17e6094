"""The training rows in each leaf, and the survival curves and quantiles computed from them.

`leaves` is (n_rows, n_trees) of node numbers counted through the whole forest, negative where a
tree is to be skipped. `running` is from `add_up_weights`, or empty if all rows weigh the same.
"""

from typing import NamedTuple

from steadyforest.kernels.arrays import Floats, Indices, Ints, at, signed
from steadyforest.kernels.compiling import inlined, kernel, subroutine
from steadyforest.kernels.simd import choose
from steadyforest.kernels.trees import event_of, time_rank_of

SHIFT = 6  # Weights are also summed in runs of 2**SHIFT rows, to find a quantile in few steps.
_ROUNDING = 1e-11
_SAMPLES_PER_SEARCH = 64  # Searching a leaf for one level costs as much as adding up so many.


class LeafSamples(NamedTuple):
    """Each leaf's bag of training rows. A row is named by its place in the order of targets."""

    first: Indices  # (n_nodes + 1,) offsets into `places`
    places: Indices  # ascending within a leaf; a row that was drawn twice is there twice
    y: Floats  # (n_rows,) ascending
    weights: Floats  # (n_rows,) of one copy of the row


@kernel
def group_by_leaf(leaves: Indices, counts: Indices, ends: Indices, rows: Indices) -> None:
    """List each row `counts` times in `rows`, by leaf, for one tree.

    `ends` has a zero for each node, which becomes the position where that node's rows end.
    """
    for row in range(len(leaves)):
        ends[leaves[row]] += counts[row]
    start = 0
    for node in range(len(ends)):
        size = signed(ends[node])
        ends[node] = start
        start += size
    for row in range(len(leaves)):
        for _ in range(counts[row]):
            rows[ends[leaves[row]]] = row
            ends[leaves[row]] += 1


@inlined
def span(samples: LeafSamples, leaf: int) -> tuple[int, int]:
    """Return where a leaf's samples start and stop."""
    if leaf < 0:
        return 0, 0
    return int(signed(samples.first[leaf])), int(signed(samples.first[leaf + 1]))


@inlined
def weight_of(samples: LeafSamples, start: int, stop: int) -> float:
    weight = 0.0
    for k in range(start, stop):
        weight += samples.weights[samples.places[at(k)]]
    return weight


@inlined
def first_from(ascending: Indices | Ints, start: int, stop: int, value: int) -> int:
    """Return the first position in a span whose entry is `value` or more, or else `stop`."""
    while start < stop:
        middle = (start + stop) >> 1
        before = signed(ascending[at(middle)]) < value
        start, stop = choose(before, middle + 1, start), choose(before, stop, middle)
    return start


@kernel
def add_steps(samples: LeafSamples, leaves: Ints, hazard: bool, columns: Ints, out: Floats) -> None:
    """Add up the steps of the leaves' own Nelson-Aalen or Kaplan-Meier curves.

    A target is twice its time's rank, plus 1 for an event. A step at that rank goes to its entry in
    `columns` of the row of `out`. Model files of formats 1 and 2 have such curves.
    """
    for row in range(len(leaves)):
        for leaf in leaves[row]:
            k, stop = span(samples, leaf)
            at_risk, surviving, column, step = weight_of(samples, k, stop), 1.0, 0, 0.0
            while k < stop:
                time, tied, events = time_rank_of(samples.y[samples.places[at(k)]]), 0.0, 0.0
                while k < stop and time_rank_of(samples.y[samples.places[at(k)]]) == time:
                    place = samples.places[at(k)]
                    tied += samples.weights[place]
                    events += samples.weights[place] * event_of(samples.y[place])
                    k += 1
                if columns[time] != column:
                    out[row, column] += step
                    column, step = columns[time], 0.0
                # `at_risk` comes from subtractions, so the last rows are counted afresh.
                rate = events / (max(at_risk, tied) if k < stop else tied)
                step += rate if hazard else rate * surviving
                at_risk, surviving = at_risk - tied, surviving * (1 - rate)
            out[row, column] += step


@kernel
def add_up_weights(samples: LeafSamples, running: Floats) -> None:
    """Set `running` to the weight of each sample and those before it in its leaf."""
    for leaf in range(len(samples.first) - 1):
        start, stop = span(samples, leaf)
        weight = 0.0
        for k in range(start, stop):
            weight += samples.weights[samples.places[at(k)]]
            running[at(k)] = weight


@inlined
def _distinct_span(samples: LeafSamples, leaf: int) -> tuple[int, int]:
    """Return a leaf's span, or if its targets are all the same, that of its first sample."""
    start, stop = span(samples, leaf)
    y, places = samples.y, samples.places
    if stop > start and y[places[at(start)]] == y[places[at(stop - 1)]]:
        return start, start + 1
    return start, stop


@subroutine
def _survey(samples: LeafSamples, leaves: Ints) -> tuple[int, int, int, int]:
    """Return how many trees and rows to read a row has, and the first and last place."""
    n_trees, n_samples, least, most = 0, 0, len(samples.y), 0
    for leaf in leaves:
        start, stop = _distinct_span(samples, leaf)
        if stop > start:
            n_trees, n_samples = n_trees + 1, n_samples + stop - start
            least = min(least, int(samples.places[at(start)]))
            most = max(most, int(samples.places[at(stop - 1)]))
    return n_trees, n_samples, least, most


@subroutine
def _share_before(samples: LeafSamples, running: Floats, leaves: Ints, place: int) -> float:
    """Return the share of each leaf's weight that lies before a place, summed over the leaves."""
    share = 0.0
    for leaf in leaves:
        start, stop = _distinct_span(samples, leaf)
        k = first_from(samples.places, start, stop, place)
        if k > start and len(running):
            share += running[at(k - 1)] / running[at(stop - 1)]
        elif k > start:
            share += (k - start) / (stop - start)
    return share


@inlined
def _place_of(wanted: float, by_place: Floats, run: int) -> int:
    """Return the first place in a run where the weights add up to `wanted`, or else the last."""
    found = run << SHIFT
    for place in range(run << SHIFT, min((run + 1) << SHIFT, len(by_place))):
        if by_place[at(place)] > 0:
            found, wanted = place, wanted - by_place[at(place)]
            if wanted <= 0:
                break
    return found


@subroutine
def _by_adding_up(
    samples: LeafSamples, leaves: Ints, n_trees: int, levels: Floats,
    by_place: Floats, by_run: Floats, out: Floats,
) -> None:  # fmt: skip
    """Fill `out` for one row, but for levels of 1."""
    for leaf in leaves:
        start, stop = _distinct_span(samples, leaf)
        weight = weight_of(samples, start, stop)
        for k in range(start, stop):
            place = samples.places[at(k)]
            share = samples.weights[place] / weight
            by_place[place] += share
            by_run[at(place >> SHIFT)] += share
    level, passed = 0, 0.0
    for run in range(len(by_run)):
        if by_run[run] > 0:
            while level < len(levels) and levels[level] < 1:
                wanted = levels[level] * n_trees * (1 - _ROUNDING) - passed
                if wanted > by_run[run]:
                    break
                out[level] = samples.y[_place_of(wanted, by_place, run)]
                level += 1
            passed += by_run[run]
            by_run[run] = 0
    for leaf in leaves:
        start, stop = _distinct_span(samples, leaf)
        for k in range(start, stop):
            by_place[samples.places[at(k)]] = 0


@kernel
def find_quantiles(
    samples: LeafSamples, running: Floats, leaves: Ints, levels: Floats,
    by_place: Floats, by_run: Floats, out: Floats,
) -> int:  # fmt: skip
    """Set `out` (rows by levels) to the least targets at which the distribution reaches `levels`.

    `levels` ascend. `by_place` and `by_run` are zeros, and are left so. A row with no tree is
    left alone. Return the work: in samples added up and leaves searched.
    """
    work = 0
    for row in range(len(leaves)):
        n_trees, n_samples, least, most = _survey(samples, leaves[row])
        if not n_trees:
            continue
        for level in range(len(levels)):
            out[row, level] = samples.y[most]
        adding_up = n_samples + len(by_run) // 4
        if adding_up <= _SAMPLES_PER_SEARCH * n_trees * len(levels):
            _by_adding_up(samples, leaves[row], n_trees, levels, by_place, by_run, out[row])
            work += adding_up
            continue
        for level in range(len(levels)):
            wanted, high = levels[level] * n_trees * (1 - _ROUNDING), most
            while levels[level] < 1 and samples.y[least] < samples.y[high]:
                middle = (least + high) >> 1
                if _share_before(samples, running, leaves[row], middle + 1) >= wanted:
                    high = middle
                else:
                    least = middle + 1
                work += n_trees
            out[row, level] = samples.y[high]
    return work


@kernel
def find_conformity_scores(
    samples: LeafSamples,
    running: Floats,
    leaves: Ints,
    y: Floats,
    ties: Ints,
    unit: float,
    out: Floats,
) -> None:
    """Set `out` to how far from the median each row's distribution must be taken to hold its `y`.

    Up to 1/2 that is a difference of levels. Beyond, it is 1/2 plus the distance, in `unit`s,
    from the nearest sample. `ties` is rows by two: where the places of that `y` start and stop. A
    row with no tree is left alone.
    """
    for row in range(len(leaves)):
        n_trees, _, least, most = _survey(samples, leaves[row])
        if n_trees:
            below = _share_before(samples, running, leaves[row], ties[row, 0])
            above = n_trees - _share_before(samples, running, leaves[row], ties[row, 1])
            beyond = max(samples.y[least] - y[row], y[row] - samples.y[most], 0.0) / unit
            out[row] = max(max(below, above) / n_trees - 0.5, 0.0) + beyond
