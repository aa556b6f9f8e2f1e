"""Sharing a CPU's cores between batches, and not within each operation.

Encoding takes one core, and the networks' operations are small. Split over threads, each one waits
for the slowest, and for a whole time slice if another program holds a core. Whole batches do not.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

MAX_WORKERS = 8  # each holds a batch


def share_out(
    run: Callable[[Any], Any], batches: Sequence[Any], device: torch.device
) -> Iterator[Any]:
    """The results in order, from threads that divide torch's own between them."""
    n_threads = torch.get_num_threads()
    count = min(n_threads, len(batches), MAX_WORKERS)
    if device.type != "cpu" or count < 2:
        yield from map(run, batches)
        return

    def take_threads() -> None:
        torch.get_num_threads()  # a thread's first use of torch would undo the next line
        torch.set_num_threads(n_threads // count)

    executor = ThreadPoolExecutor(count, initializer=take_threads)
    try:
        yield from executor.map(run, batches)
    finally:
        executor.shutdown(cancel_futures=True)
        torch.set_num_threads(n_threads)  # the last call also sets what new threads start with
