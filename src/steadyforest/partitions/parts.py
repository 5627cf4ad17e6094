"""Shuffling all rows to the leaves of a top tree, and growing subtrees where they land."""

import math
from dataclasses import dataclass, replace
from itertools import chain
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadyforest.data.examples import Examples
from steadyforest.forest.model import Model
from steadyforest.forest.smoothing import Smoother, Smoothing
from steadyforest.forest.storage import with_leaves_of
from steadyforest.forest.traversal import leaves_in_batches
from steadyforest.growing.grower import grow_model
from steadyforest.growing.settings import Settings
from steadyforest.kernels.arrays import Bytes, Floats, Words
from steadyforest.kernels.trees import Trees
from steadyforest.learners.learner import Learner
from steadyforest.learners.steady_defaults import BAG_SHARE
from steadyforest.partitions.sampling import Reader
from steadyforest.partitions.survey import Survey
from steadyforest.partitions.tasks import client, shared
from steadyforest.partitions.tops import Top


@dataclass(frozen=True)
class Job:
    """All that the subtrees of one fit have in common."""

    survey: Survey
    learner: Learner  # with the settings of `plan.for_any_part`
    factors: Floats  # by class: its weight. In regression, 1.
    last_judged: np.uint64  # Rows up to this key are judged out of bag.
    mixture: dict[str, float] | None = None
    smoothing: Smoothing | None = None

    def weights_of(self, examples: Examples) -> Floats:
        slots = examples.y[0].astype(np.intp) if examples.target.classes else 0
        own = np.ones(examples.n_rows) if examples.weights is None else examples.weights
        return own * self.factors[slots]

    @property
    def total_weight(self) -> float:
        return float((self.survey.totals * self.factors).sum())


class Grown(NamedTuple):
    subtrees: Trees
    in_bag: Bytes  # trees by the part's judged rows, in the order of their keys


def shuffled(pieces: list[Any], reader: Reader, top: Top, no_rows: pd.DataFrame) -> list[Any]:
    """Return the rows of each part, delayed. `no_rows` is an empty result of `as_frame`."""
    import dask
    import dask.dataframe as dd

    sent, n_parts = shared((reader, top)), int(top.n_parts.sum())
    routed = [dask.delayed(_routed)(piece, k, sent) for k, piece in enumerate(pieces)]
    table = dd.from_delayed(routed, meta=no_rows.assign(part=0), verify_meta=False)
    # Dask's usual shuffle has buffers that cannot be spilled, on which small workers stall.
    method = dask.config.get("dataframe.shuffle.method") or ("tasks" if client() else "disk")
    divisions = [*range(n_parts), n_parts - 1]
    return list(table.set_index("part", divisions=divisions, shuffle_method=method).to_delayed())


def as_frame(examples: Examples, keys: Words) -> pd.DataFrame:
    frame = pd.DataFrame(examples.matrix, copy=False).add_prefix("x")
    weights = {} if examples.weights is None else {"weight": examples.weights}
    return pd.concat([frame, pd.DataFrame({"y": examples.y[0], "key": keys} | weights)], axis=1)


def _routed(piece: pd.DataFrame, number: int, sent: tuple[Reader, Top]) -> pd.DataFrame:
    rows = sent[0].read(piece, number)
    return as_frame(*rows).assign(part=sent[1].parts_of(rows))


def grow_subtrees(frame: pd.DataFrame, job: Job, streams: Words, depth: int, n_parts: int) -> Grown:
    """Grow a subtree from each stream, below a leaf at this depth that has `n_parts` like this."""
    survey, order = job.survey, np.argsort(frame["key"].to_numpy())
    examples = Examples(
        survey.schema,
        frame.iloc[:, : survey.schema.n_columns].to_numpy(),
        survey.target,
        frame["y"].to_numpy()[None],
        frame["weight"].to_numpy() if "weight" in frame else None,
    ).take(order)
    weights, settings = job.weights_of(examples), job.learner.settings
    examples, share = replace(examples, weights=weights), weights.sum() * n_parts / job.total_weight
    bag = float(settings.max_samples or 1)
    n_draws = max(1, round(min(bag * n_parts, max(bag, BAG_SHARE)) * examples.n_rows))
    settings = _below(settings, examples, depth, share, survey.n_rows / n_parts)
    learner = replace(job.learner, settings=replace(settings, max_samples=n_draws))
    grower = learner.grower(examples, job.mixture, job.smoothing.strength if job.smoothing else 0)
    model = grow_model(examples, grower, streams, 0)
    n_judged = int(np.count_nonzero(frame["key"].to_numpy() <= job.last_judged))
    assert model.bags is not None
    judged = np.unpackbits(model.bags.membership(), axis=1, count=n_judged, bitorder="little")
    forest = _refitted(model, examples, job, judged) if job.smoothing else model.forest
    if n_parts > 1 or "weight" in frame or (job.factors != 1).any():
        # Each part has its own unit of weight. In the whole tree, a row of average weight is 1.
        scales = share * survey.n_rows * bag / forest.weights[forest.roots[:-1]]
        scaled = forest.weights * scales.repeat(np.diff(forest.roots))
        forest = forest._replace(weights=scaled.astype(np.float32))
    return Grown(forest, judged)


def _below(
    settings: Settings, examples: Examples, depth: int, share: float, n_rows: float
) -> Settings:
    """Restate a whole tree's settings for a subtree with this share of its `n_rows`' weight."""
    leaf, split = (
        size if isinstance(size, Integral) else max(math.ceil(size * n_rows), least)
        for size, least in zip(settings.node_sizes, (1, 2), strict=True)
    )
    is_empty = settings.criterion == "poisson" and not examples.y.any()
    return replace(
        settings,
        criterion="squared_error" if is_empty else settings.criterion,
        max_depth=settings.max_depth and settings.max_depth - depth,
        min_samples_leaf=leaf,
        min_samples_split=split,
        min_weight_fraction_leaf=min(settings.min_weight_fraction_leaf / share, 0.5),
        min_impurity_decrease=settings.min_impurity_decrease / share,
        ccp_alpha=settings.ccp_alpha / share,
    )


def _refitted(model: Model, examples: Examples, job: Job, judged: Bytes) -> Trees:
    """Refit the leaves on all rows but those that the tree is to judge.

    The nodes of a top tree are so large that nothing is shrunk toward them.
    """
    assert job.smoothing is not None
    assert examples.weights is not None
    classifying, sharpness = examples.target.classes is not None, job.smoothing.sharpness
    smoothing = job.smoothing if classifying else replace(job.smoothing, sharpness=0.0)
    smoother = Smoother.of(examples, examples.weights, smoothing, 1)
    seen = np.ones((model.n_trees, examples.n_rows), np.uint8)
    seen[:, : judged.shape[1]] = judged
    bits = np.packbits(seen, axis=1, bitorder="little")
    batches = leaves_in_batches(model.forest, examples.matrix, model.schema)
    parts = (smoother.refitted(trees, leaves, bits[own]) for own, trees, leaves in batches)
    forest = with_leaves_of(model.forest, chain.from_iterable(parts))
    if classifying:
        return forest
    least, mean, greatest = job.survey.values  # Values are stretched from the whole table's mean.
    stretched = forest.values + sharpness * (forest.values - mean)
    return forest._replace(values=stretched.clip(least, greatest))
