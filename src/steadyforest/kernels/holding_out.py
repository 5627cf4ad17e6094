"""Leave-one-out votes: a refitted tree's output for a training row, refitted without that row.

A leaf's value depends only on the sums along its path, so this is exact.
"""

from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, at, signed
from steadyforest.kernels.compiling import inlined, kernel
from steadyforest.kernels.layout import ABSENT, Trees
from steadyforest.kernels.leaf_refit import (
    EXTRA_LANES,
    ROWS,
    WEIGHT,
    LeafTargets,
    Scratch,
    add_to_node,
    clip_blend,
    finish_blend,
    is_in_bag,
    least_ratio_of,
    monotone_bounds,
    propagate,
    sum_up,
    trace_path,
)
from steadyforest.kernels.simd import broadcast, choose, load, store


@inlined
def _weigh_path(targets: LeafTargets, work: Scratch, depth: int, own_weight: float) -> None:
    """Describe the traced nodes as they would be without a row of this weight, if it has any."""
    for step in range(depth + 1):
        node = work.path[step]
        size = work.sums[node, ROWS] - (own_weight > 0)
        work.sizes[step] = size if targets.format_1 else size * size
        work.inverses[step] = 1 / (work.sums[node, WEIGHT] - own_weight)


@inlined
def _blend_path(targets: LeafTargets, work: Scratch, depth: int, strength: float) -> float:
    """Set `work.blend`, and return what a unit of weight in the leaf has added to it."""
    sums, width, above, total = work.sums, work.sums.shape[1], 1.0, 0.0
    depth, half = depth if strength else 0, strength if targets.format_1 else strength * strength
    for step in range(depth, -1, -1):
        damping = work.sizes[at(step)] / (work.sizes[at(step)] + half) if step else 0.0
        work.shares[at(step)], above = (above - damping) * work.inverses[at(step)], damping
        total += work.shares[at(step)]
    for lane in range(0, width, 4):
        blend = broadcast(0.0)
        for step in range(depth + 1):
            own = load(sums, signed(work.path[step]) * width + lane)
            blend = blend + broadcast(work.shares[step]) * own
        store(work.blend, lane, blend)
    return total


@inlined
def _take_own(targets: LeafTargets, row: int, amount: float, blend: Floats) -> None:
    for output in range(len(targets.y)):
        target = targets.y[output, at(row)]
        if targets.classifying:
            blend[at(int(target))] -= amount
        else:
            blend[output] -= amount * target


@inlined
def _shift_rows(
    targets: LeafTargets, rows: Ints, leaves: Indices, bag: Bytes, sign: float, work: Scratch
) -> None:
    """Add, or take away, those of the rows that are out of the bag."""
    for row in rows:
        node, more = signed(leaves[at(row)]), not is_in_bag(bag, row)
        while more:
            add_to_node(targets, row, sign, work.sums, node)
            node, more = signed(work.parents[at(node)]), node > 0


@kernel
def hold_out(
    forest: Trees, leaves: Indices, in_bag: Bytes, targets: LeafTargets, strengths: Floats,
    sharpness: float, rows: Ints, group_starts: Ints, places: Ints, work: Scratch, picks: Indices,
    out: Floats,
) -> None:  # fmt: skip
    """Vote on the rows that are out of each bag, from all rows but those of their own group.

    `rows` lists groups one after another, and `places` gives each one's column in `picks`, or -1 if
    it gets no vote. `picks` points into `out`, which is votes by `strengths` by slots, all 0.
    """
    n_votes, least_ratio = 0, least_ratio_of(targets, sharpness)
    blend = work.blend[EXTRA_LANES : EXTRA_LANES + len(targets.class_factors)]
    for tree in range(len(leaves)):
        nodes, bag = forest.nodes[forest.roots[tree] : forest.roots[tree + 1]], in_bag[tree]
        sum_up(nodes, leaves[tree], targets, bag[:0], work)
        for group in range(len(group_starts) - 1):
            start, stop = group_starts[group], group_starts[group + 1]
            # A row on its own is quicker to take from the blend than from every node above it.
            alone, taken = stop - start == 1 and len(targets.directions) == 0, False
            for k in range(start, stop):
                if places[at(k)] < 0:
                    continue
                if is_in_bag(bag, rows[at(k)]):
                    picks[tree, at(places[at(k)])] = ABSENT
                    continue
                if not (alone or taken):
                    _shift_rows(targets, rows[start:stop], leaves[tree], bag, -1.0, work)
                row, taken = rows[at(k)], not alone
                depth = trace_path(work, leaves[tree, at(row)])
                weight = targets.weights[at(row)] * alone
                _weigh_path(targets, work, depth, weight)
                for j in range(len(strengths)):
                    amount = _blend_path(targets, work, depth, strengths[j]) * weight
                    _take_own(targets, row, amount, blend)
                    if len(targets.directions):
                        lower, upper = monotone_bounds(nodes, targets, work, depth, strengths[j])
                        clip_blend(targets, blend, lower, upper)
                    for i in range(finish_blend(targets, sharpness, least_ratio, blend, work)):
                        out[n_votes, j, work.kept[i]] = work.finished[i]
                picks[tree, at(places[at(k)])] = n_votes
                n_votes += 1
            if taken:
                _shift_rows(targets, rows[start:stop], leaves[tree], bag, 1.0, work)


@kernel
def hold_out_alike(
    forest: Trees, leaves: Indices, in_bag: Bytes, targets: LeafTargets, strengths: Floats,
    sharpness: float, rows: Ints, work: Scratch, picks: Indices, out: Floats,
) -> None:  # fmt: skip
    """Vote as `hold_out` does, on rows of one weight and no group, without constraints.

    All rows of a leaf then change its path alike, so one pass down the tree serves them all.
    """
    n_votes, least_ratio = 0, least_ratio_of(targets, sharpness)
    blend = work.blend[EXTRA_LANES : EXTRA_LANES + len(targets.class_factors)]
    width = work.sums.shape[1]
    for tree in range(len(leaves)):
        nodes, bag = forest.nodes[forest.roots[tree] : forest.roots[tree + 1]], in_bag[tree]
        sum_up(nodes, leaves[tree], targets, bag[:0], work)
        first_vote = n_votes
        for k in range(len(rows)):
            inside = is_in_bag(bag, rows[k])
            picks[tree, k] = choose(inside, ABSENT, n_votes)
            work.voters[at(n_votes - first_vote)], n_votes = rows[k], n_votes + 1 - inside
        for j in range(len(strengths)):
            propagate(
                nodes, targets, work.sums, strengths[j], targets.weights[rows[0]], work.blends
            )
            for vote in range(first_vote, n_votes):
                row = work.voters[at(vote - first_vote)]
                leaf = leaves[tree, row]
                for lane in range(0, width, 4):
                    store(work.blend, lane, load(work.blends, signed(leaf) * width + lane))
                _take_own(targets, row, work.blends[leaf, WEIGHT] - 1, blend)
                for i in range(finish_blend(targets, sharpness, least_ratio, blend, work)):
                    out[vote, j, work.kept[i]] = work.finished[i]
