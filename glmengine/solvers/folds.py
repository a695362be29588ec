"""Folds for cross-validation.

The observations are taken in order, as many at a time as there are folds, and each such run is dealt out to the
folds from a seeded starting place. So folds are equal in size and even on sorted data, and do not depend on blocks.
A row with a frequency weight is dealt out as its repeats would be.
"""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from glmengine.design.blocks import Block
from glmengine.executors import Shards
from glmengine.numerics import Array, kernel, scaled, total


class Folds(NamedTuple):
    size: int
    """How many folds there are."""
    key: int
    before: dict[int, int]
    """For each partition, by its start, how many observations come before it."""

    @staticmethod
    def of(blocks: Shards[Block], size: int, seed: int) -> "Folds":
        counts = blocks.reduce(
            lambda b: [(b.frame.partition.start, round(total(b.response.frequency, b.frame.n_rows)))]
        )
        starts, sizes = zip(*sorted(counts), strict=True)
        key = int(np.random.SeedSequence(seed).generate_state(1)[0])
        return Folds(size, key, dict(zip(starts, accumulate(sizes, initial=0), strict=False)))

    def share(self, block: Block, fold: int) -> Array:
        """How much of each row is in this fold."""
        frequency = scaled(np.ones(block.matrix.n_rows), block.response.frequency)
        return _share(frequency, self.before[block.frame.partition.start], self.size, self.key, fold)

    def held_out(self, block: Block, fold: int) -> Block:
        share = self.share(block, fold)
        return _weighted(block, share).where(share > 0)

    def training(self, block: Block, fold: int, drop: bool) -> Block:
        """The fold's rows get no weight, which is quicker than to `drop` them but still asks them for a valid mean."""
        share = 1 - self.share(block, fold)
        return _weighted(block, share).where(share > 0) if drop else _weighted(block, share)


def _weighted(block: Block, share: Array) -> Block:
    return block._replace(response=block.response._replace(weight=scaled(share, block.response.weight)))


@kernel
def _share(frequency: Array, before: int, size: int, key: int, fold: int) -> Array:
    share, end, run = np.zeros(len(frequency)), before, before // size
    run += _member(run, size, key, fold) < before
    due = _member(run, size, key, fold)
    for i in range(len(frequency)):
        end += int(frequency[i])
        if due < end:
            last = run if frequency[i] == 1 else end // size
            following = last + (last == run or _member(last, size, key, fold) < end)
            share[i] = (following - run) / frequency[i]
            run, due = following, _member(following, size, key, fold)
    return share


@kernel
def _member(run: int, size: int, key: int, fold: int) -> int:
    """The observation of this run that goes to this fold. The hash is SplitMix64."""
    z = np.uint64(run + (key << 30)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    place = np.int64(((z >> np.uint64(32)) * np.uint64(size)) >> np.uint64(32)) + fold
    return run * size + int(place - size if place >= size else place)
