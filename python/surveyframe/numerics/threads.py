"""Work on several cores, in runs that do not depend on the machine, so that sums of them have the same bits."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")

_RUNS = 4


def in_threads(function: Callable[[Sequence[int]], T], tasks: Sequence[int]) -> list[T]:
    """The function of each run of tasks, under the caller's `np.errstate`."""
    size = -(-len(tasks) // _RUNS)
    runs = [tasks[start : start + size] for start in range(0, len(tasks), size)]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _RUNS)) as pool:
        return [each.result() for each in [pool.submit(copy_context().run, function, run) for run in runs]]
