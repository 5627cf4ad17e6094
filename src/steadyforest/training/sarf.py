"""SARF: consecutive packs of trees, each driven by one freshly seeded sequence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from steadyforest._utils.checks import one_of, whole
from steadyforest.kernels.arrays import Words
from steadyforest.model.bags import tree_streams
from steadyforest.model.fitted import FittedForest
from steadyforest.model.storage import pick_trees
from steadyforest.training.classical import ClassicalMethod
from steadyforest.training.grower import Grower, grow_model
from steadyforest.training.method import BinnedDataset, count_of_trees
from steadyforest.training.settings import Settings, make_grower

SEED_STEP = 100
_PERIOD = 1 << 48
_JAVA_MULTIPLIER, _JAVA_INCREMENT = 0x5DEECE66D, 0xB


@dataclass(frozen=True)
class SarfMethod(ClassicalMethod):
    size: int  # The packs depend on the number of trees, so that must be known.
    n_streams: int = 1
    generator: str = "java"
    seeds: Sequence[int] | None = None

    takes_partitions = False

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        return cls(
            Settings.of(parameters),
            count_of_trees(parameters),
            bool(parameters["verbose"]),
            whole("n_streams", parameters["n_streams"], 1),
            one_of("generator", parameters["generator"], GENERATORS),
            parameters["seeds"],
        )

    def streams(self, grower: Grower, seed: int, start: int, stop: int) -> Words:
        n_rows, n_columns = grower.table.n_rows, len(grower.table.columns)
        # A tree searches fewer nodes than it has rows, and deals each column at most once in each.
        # A weighted draw of a row takes two numbers, and Java rejects less than half of its own.
        most_draws = 2 * (max(n_rows, grower.sampling.n_draws) + n_rows * n_columns)
        n_packs = min(self.n_streams, stop)
        seeds: Sequence[int] = range(seed, seed + SEED_STEP * n_packs, SEED_STEP)
        seeds = seeds if self.seeds is None else _checked_seeds(self.seeds, n_packs)
        return pack_streams(self.generator, seeds, stop, most_draws)[start:]


def fit_together(
    methods: Sequence[SarfMethod], binned: BinnedDataset, seed: int, n_threads: int
) -> list[FittedForest]:
    """Fit forests that differ only in their streams, and grow each tree that they share once.

    With one seed, the paper's six forests have 180 trees, of which 102 are distinct.
    """
    dataset = binned.dataset
    grower = make_grower(dataset, methods[0].settings, table=binned.table)
    streams = [method.streams(grower, seed, 0, method.size) for method in methods]
    places: dict[bytes, int] = {}
    trees = [[places.setdefault(one.tobytes(), len(places)) for one in own] for own in streams]
    distinct = np.frombuffer(b"".join(places), np.uint64).reshape(len(places), -1)
    model = grow_model(dataset, grower, distinct, seed, n_threads)
    assert model.bags is not None
    models = [
        replace(
            model,
            forest=pick_trees(model.forest, np.array(numbers)),
            bags=replace(model.bags, streams=own),
        )
        for own, numbers in zip(streams, trees, strict=True)
    ]
    return [FittedForest(one, dataset, n_threads=n_threads) for one in models]


def _checked_seeds(given: Any, n_packs: int) -> tuple[int, ...]:
    seeds = np.asarray(given, dtype=object)
    if seeds.shape != (n_packs,) or not all(isinstance(one, Integral) for one in seeds):
        raise ValueError(
            f"seeds must list one whole number for each of the {n_packs} packs, not "
            f"{given!r}. n_streams sets the number of packs."
        )
    if len({int(one) % _PERIOD for one in seeds}) < n_packs:
        raise ValueError("seeds must differ (in their low 48 bits), or packs would be alike.")
    return tuple(map(int, seeds))


def pack_streams(generator: str, seeds: Sequence[int], n_trees: int, draws_per_tree: int) -> Words:
    """Return each tree's stream. Where the trees do not divide evenly, the first packs have more.

    How many numbers a tree draws is known only once it is grown. So that trees need not wait for
    each other, each takes the next block of its pack's sequence, long enough for any tree.
    """
    size, n_larger = divmod(n_trees, len(seeds))
    # Odd, because positions a power of two apart share the low bits of their states.
    block = draws_per_tree | 1
    packs = [
        GENERATORS[generator](seed % 2**64, size + (j < n_larger), block)
        for j, seed in enumerate(seeds)
    ]
    return np.concatenate(packs)


def _java(seed: int, n_trees: int, block: int) -> Words:
    return _congruential(seed, _JAVA_MULTIPLIER, _JAVA_INCREMENT, n_trees, block)


def _varied(seed: int, n_trees: int, block: int) -> Words:
    """An odd increment and a multiplier of 5 modulo 8 give the full period (Hull and Dobell)."""
    multiplier, increment = np.random.SeedSequence(seed).generate_state(2, np.uint64).tolist()
    return _congruential(
        seed, multiplier % _PERIOD & ~7 | 5, increment % _PERIOD | 1, n_trees, block
    )


def _modern(seed: int, n_trees: int, block: int) -> Words:
    """SplitMix64 is made to be split: the pack's sequence deals each tree a branch in turn."""
    return tree_streams(seed, 0, n_trees)


def _congruential(seed: int, multiplier: int, increment: int, n_trees: int, block: int) -> Words:
    if n_trees * block > _PERIOD:
        raise ValueError(
            f"A 48-bit generator would repeat itself within {n_trees:,} trees on data this large. "
            "Use more streams, or generator='modern'."
        )
    states = [(seed ^ multiplier) % _PERIOD]
    if n_trees > 1:
        # k steps of x -> a x + c make x -> a^k x + c (a^k - 1) / (a - 1).
        power = pow(multiplier, block, (multiplier - 1) * _PERIOD)
        shift = increment * (power - 1) // (multiplier - 1)
        for _ in range(n_trees - 1):
            states.append((power * states[-1] + shift) % _PERIOD)
    return np.array([(state, multiplier, increment) for state in states], np.uint64)


GENERATORS: dict[str, Callable[[int, int, int], Words]] = {
    "java": _java,
    "varied-lcg": _varied,
    "modern": _modern,
}
