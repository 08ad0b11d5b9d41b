import itertools

import pytest
import torch

from cagpu.dynamics.activity import Batch
from cagpu.dynamics.lattice import Lattice
from cagpu.dynamics.rules import IDENTITY
from cagpu.learning.ascent import Chains, Landscape, ascend
from cagpu.learning.mutations import mutations
from tests.samples import random_bits


def last_state(score, count, depth, **settings):
    zeros = torch.zeros(count, dtype=torch.int64)
    landscape = Landscape(Batch(random_bits(0, 1, 2, 4, 4), Lattice.of(4, 4)), zeros, score)
    origin = Chains.begin(IDENTITY.repeat(count, 1), zeros + depth, zeros[:, None], zeros)
    return list(ascend(landscape, origin, seed=0, restart_from=origin, **settings))[-1]


@pytest.mark.parametrize("proposals", [1, 7])
def test_only_moves_that_were_refused_are_not_run_again(proposals):
    depths = []

    def first_is_best(counts, depth, chain):
        depths.extend(depth.tolist())
        return torch.full(depth.shape, float(len(depths) == 1))

    chains = last_state(first_is_best, 1, 2, steps=490, proposals=proposals)
    entries, changes = mutations(0, torch.tensor([0]), torch.arange(1, 491), True)
    distinct = len(torch.cat([entries[0], changes.T], 1).unique(dim=0))
    # Proposals that are tried at once cannot learn from each other.
    assert distinct <= sum(depth > 0 for depth in depths[1:]) < min(400, distinct + proposals)
    assert chains.updates == 2 * 16 * (2 + changes).sum()


def test_a_restart_forgets_what_was_refused():
    calls = itertools.count()

    def stuck_until_the_restart(counts, depth, chain):
        return torch.full(depth.shape, float(not 1 <= next(calls) <= 500))

    assert last_state(stuck_until_the_restart, 30, 1, steps=501, proposals=1).accepted.tolist() == [1] * 30
