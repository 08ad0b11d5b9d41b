"""What the benchmarks share: a clock, a row of the table, and inputs."""

import statistics
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

Row = dict[str, Any]
_TURN = 0.01  # seconds at least, so that a short call is timed with warm caches


def timed(work: Callable[[], Any], seconds: float = 1.0, warm: bool = True) -> tuple[float, Any]:
    """The median time of as many calls as fit in `seconds`, after one to `warm` up, and the result."""
    times: list[float] = []
    if warm:
        work()
    while not times or (sum(times) < seconds and len(times) < 200):
        _wait()
        clock = time.perf_counter()
        result = work()
        _wait()
        times.append(time.perf_counter() - clock)
    return statistics.median(times), result


def in_turns(work: Callable[[], Any], other: Callable[[], Any], seconds: float) -> tuple[float, float]:
    """The median time of `work`, and of its ratio to `other` just before and after.

    A machine's speed drifts, so only times that were taken side by side can be compared.
    """
    times, others = [], [timed(other, _TURN)[0]]
    while not times or (sum(times) + sum(others) < seconds and len(times) < 200):
        times.append(timed(work, _TURN, warm=False)[0])
        others.append(timed(other, _TURN, warm=False)[0])
    ratios = [2 * own / sum(around) for own, around in zip(times, pairwise(others), strict=True)]
    return statistics.median(times), statistics.median(ratios)


def _wait() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def row(
    case: str, seconds: float | None, tool: str = "cagpu", updates: float | None = None, note: str = ""
) -> Row:
    rate = updates / seconds if updates and seconds else None
    return {"case": case, "tool": tool, "seconds": seconds, "updates a second": rate, "note": note}


def nominal(rules: Tensor, images: Tensor, depth: int | Tensor) -> int:
    """Rules x images x cells x depth, whatever the kernel skips."""
    return images.numel() * int(torch.as_tensor(depth).expand(len(rules)).sum())
