"""The kernel's entry points, and how threads share the jobs and the images."""

import threading
import zlib
from importlib import resources

import numba
import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from cagpu.dynamics.cpu.cycles import admit, compare, credit
from cagpu.dynamics.cpu.groups import lines_of, pack_groups
from cagpu.dynamics.cpu.lookup import TABLE_BYTES, fill_tables
from cagpu.dynamics.cpu.simd import LANES, aligned, take_ticket
from cagpu.dynamics.cpu.stepping import Plan, advance, plan_of
from cagpu.dynamics.lattice import Lattice

# A tile of images runs under one rule after another, so it should fit in a second-level cache. But lanes
# stand idle while the last deep trajectories of a tile finish, so there a larger one wastes less.
_TILE_BYTES, _DEEP_TILE_BYTES = 2**19, 2**21
_DEEP = 28  # steps, on average over the jobs
_POOL = threading.Lock()  # Numba's fallback thread pool serves one caller at a time
# Numba's cache notices a change to this file only. As a default argument, this makes it notice the others.
_SOURCES = sum(
    zlib.crc32(file.read_bytes())
    for file in resources.files("cagpu.dynamics.cpu").iterdir()
    if file.name.endswith(".py")
)


def pack(cells: Tensor) -> Tensor:
    """uint8 [S, M, H, W] as [S, groups, bytes of a group]."""
    stacks, count, height, width = cells.shape
    size = (lines_of(height) + 2) * (width + 1) * LANES
    packed = torch.empty(stacks, -(-count // LANES), size, dtype=torch.uint8)
    _pack(cells.contiguous().numpy(), packed.numpy())
    return packed


def count_changes(rules: Tensor, depth: Tensor, stack: Tensor, packed: Tensor, lattice: Lattice) -> Tensor:
    """See `Batch.run`."""
    jobs, (_, groups, size), threads = len(rules), packed.shape, torch.get_num_threads()
    depths = depth.numpy()
    tile_bytes = _DEEP_TILE_BYTES if depths.sum() > jobs * _DEEP else _TILE_BYTES
    sharing = -(-threads // jobs)  # threads a job, each of which should get as many tiles
    tiles = min(groups, sharing * -(-groups * size // (sharing * tile_bytes)))
    workers = min(threads, jobs * tiles, numba.config.NUMBA_NUM_THREADS)
    out = torch.empty(jobs, lattice.regions, groups * LANES, dtype=torch.int32)
    queue = (np.argsort(-depths), tiles, np.zeros(1, np.int64))
    work = (rules.numpy(), depths, stack.numpy(), *queue, packed.numpy(), plan_of(lattice), out.numpy())
    if workers == 1:
        _work(*work)
        return out
    with _POOL:
        before = numba.get_num_threads()
        numba.set_num_threads(workers)
        _work_in_parallel(workers, work)
        numba.set_num_threads(before)
    # Numba's pool, as it starts, resets the count that it shares with torch.
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
    return out


@njit(cache=True, nogil=True)
def _pack(cells: np.ndarray, packed: np.ndarray, _sources: int = _SOURCES) -> None:
    for s in range(len(cells)):
        pack_groups(cells[s], packed[s])


@njit(cache=True, nogil=True, parallel=True)
def _work_in_parallel(workers: int, work: tuple, _sources: int = _SOURCES) -> None:
    # A parallel loop cannot capture a tuple of arrays.
    rules, depth, stack, order, tiles, counter, packed, plan, out = work
    height, width, lap, patience, segments, split, tallies = plan
    for _ in prange(workers):
        own = Plan(height, width, lap, patience, segments, split, tallies)
        _work(rules, depth, stack, order, tiles, counter, packed, own, out)


@njit(cache=True, nogil=True)
def _work(
    rules: np.ndarray,
    depth: np.ndarray,
    stack: np.ndarray,
    order: np.ndarray,
    tiles: int,
    counter: np.ndarray,
    packed: np.ndarray,
    plan: Plan,
    out: np.ndarray,
    _sources: int = _SOURCES,
) -> None:
    """Run each of the `tiles` of images under the jobs in `order`, taking turns by a shared `counter`.

    Arriving images take their odd steps. What remains is whole laps, for which each takes a free lane of the
    running group.
    """
    groups, size, lap = packed.shape[1], packed.shape[2] + (plan.width + 1) * LANES, plan.lap
    arriving, running, seen = aligned(size), aligned(size), aligned(size)
    tables, tallies = aligned(TABLE_BYTES), aligned(4 * len(plan.split) * len(plan.segments) * LANES)
    counts = aligned(4 * out.shape[1] * LANES).view(np.int32).reshape(-1, LANES)
    image, left, moved = np.zeros(LANES, np.int64), np.zeros(LANES, np.int32), aligned(LANES)
    owed, repeats = np.zeros_like(counts), np.zeros_like(left)
    while True:
        tile, turn = divmod(take_ticket(counter), len(order))
        if tile >= tiles:
            return
        job, end = order[turn], groups * (tile + 1) // tiles
        source, totals = packed[stack[job]], out[job]
        laps = (depth[job] - 1) // lap if depth[job] > 2 * lap else 0
        fill_tables(rules[job], tables)
        for g in range(groups * tile // tiles, end):
            advance(source[g], arriving, depth[job] - laps * lap, tables, plan, tallies, counts)
            for r in range(len(counts)):
                for lane in range(LANES):
                    totals[r, np.uintp(g * LANES + lane)] = counts[r, lane]

            waiting = LANES
            if laps and not left.any():  # the whole group takes over, and no lane need be moved
                arriving, running, waiting = running, arriving, 0
                for lane in range(LANES):
                    image[lane], left[lane] = g * LANES + lane, laps
                compare(running, plan.height, plan.width, seen, moved)
            while laps:
                if waiting and not left.all():
                    waiting = admit(arriving, waiting, (g + 1) * LANES, laps, running, image, left)
                    compare(running, plan.height, plan.width, seen, moved)
                if not (left.all() if g + 1 < end else left.any()):
                    break
                advance(running, running, lap, tables, plan, tallies, counts)
                compare(running, plan.height, plan.width, seen, moved)
                credit(counts, moved, image, left, owed, repeats, totals)
