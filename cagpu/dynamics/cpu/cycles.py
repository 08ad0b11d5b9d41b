"""Laps: an image takes a free lane of the running group, and leaves once it is done or in a cycle.

For each lane, `image` says which it holds and `left` how many laps it has to go. A free lane has none.
"""

import numpy as np
from numba import njit

from cagpu.dynamics.cpu.groups import lines_of
from cagpu.dynamics.cpu.lookup import LOWER_ROW, UPPER_ROW, permute
from cagpu.dynamics.cpu.simd import LANES, full, vectors


@njit(nogil=True)
def admit(
    group: np.ndarray,
    waiting: int,
    end: int,
    laps: int,
    running: np.ndarray,
    image: np.ndarray,
    left: np.ndarray,
) -> int:
    """Fill free lanes with the `waiting` images before number `end`, from `group`; return how many remain."""
    source, taken = np.zeros(LANES, np.uint8), np.zeros(LANES, np.uint8)
    for lane in range(LANES):
        if waiting and not left[lane]:
            source[lane], taken[lane], image[lane], left[lane] = LANES - waiting, 255, end - waiting, laps
            waiting -= 1
    old, new, index, mask = vectors(running), vectors(group), vectors(source)[0], vectors(taken)[0]
    for i in range(len(running) // LANES):
        old[i] = old[i] ^ (old[i] ^ permute(new + i, index)) & mask
    return waiting


@njit(nogil=True, _nrt=False)
def compare(group: np.ndarray, height: int, width: int, seen: np.ndarray, moved: np.ndarray) -> None:
    """Make `moved` non-zero in the lanes where `group` has changed since the last call with this `seen`."""
    difference, earlier = full(0), vectors(seen)
    for y in range(1, lines_of(height) + 1):
        line = vectors(group) + y * (width + 1)
        for x in range(1, width + 1, 3):  # these windows hold every column
            difference = difference | line[x] ^ earlier[0]
            earlier[0], earlier = line[x], earlier + 1
    vectors(moved)[0] = difference & full(UPPER_ROW | LOWER_ROW)


@njit(nogil=True, _nrt=False)
def credit(
    counts: np.ndarray,
    moved: np.ndarray,
    image: np.ndarray,
    left: np.ndarray,
    owed: np.ndarray,
    repeats: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add a lap's `counts` to what each lane is `owed`, and that to the `totals` of images that finish.

    `repeats` is scratch.
    """
    for lane in range(LANES):
        # An image that is back where it was a lap ago repeats that lap to the end.
        repeats[lane] = min(left[lane], 1) if moved[lane] else left[lane]
    for r in range(len(counts)):
        for lane in range(counts.shape[1]):
            owed[r, lane] += counts[r, lane] * repeats[lane]
    for lane in range(LANES):
        left[lane] -= repeats[lane]
        if repeats[lane] and not left[lane]:
            for r in range(len(counts)):
                totals[r, np.uintp(image[lane])] += owed[r, lane]
                owed[r, lane] = 0
