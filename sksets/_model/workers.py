"""Sharing a CPU's cores between buckets, and not within each operation.

The networks' operations are small. Split over threads, each one waits for the slowest, and for a
whole time slice if another program holds a core. Whole buckets wait once per pass.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from threading import Event
from typing import Any, TypeVar

import torch
from torch import Tensor

_Result = TypeVar("_Result")


class Workers:
    """Threads that share out torch's own."""

    def __init__(self, executor: ThreadPoolExecutor):
        self.executor = executor

    def run(self, calls: Iterable[Callable[[], _Result]]) -> Iterator[_Result]:
        """The results in order, under the calling thread's modes."""
        modes = torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")
        return self.executor.map(partial(_run_in_modes, *modes), calls)

    def differentiable(
        self, calls: Sequence[Callable[[], Tensor]], weights: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        """`run`, with the backward pass to the weights shared out as well."""
        weights = [weight for weight in weights if weight.requires_grad]
        if not (torch.is_grad_enabled() and weights):
            return list(self.run(calls))
        return _Shared.apply(self, calls, *weights)


@contextmanager
def cpu_workers(device: torch.device, n_tasks: int) -> Iterator[Workers | None]:
    """Workers for about so many tasks at a time, or None where they would not help."""
    n_threads = torch.get_num_threads()
    count = min(n_threads, n_tasks)
    if device.type != "cpu" or count < 2:
        yield None
        return
    has_started = Event()

    def take_threads() -> None:
        has_started.set()
        torch.get_num_threads()  # a thread's first use of torch would undo the next line
        torch.set_num_threads(n_threads // count)

    executor = ThreadPoolExecutor(count, initializer=take_threads)
    try:
        yield Workers(executor)
    finally:
        executor.shutdown(cancel_futures=True)
        if has_started.is_set():  # the last call also sets what new threads start with
            torch.set_num_threads(n_threads)


def _run_in_modes(gradients: bool, autocast: bool, call: Callable[[], _Result]) -> _Result:
    mixed = torch.autocast("cpu", torch.bfloat16, enabled=autocast, cache_enabled=False)
    with torch.set_grad_enabled(gradients), mixed:
        return call()


class _Shared(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, workers: Workers, calls: Any, *weights: Tensor) -> tuple[Tensor, ...]:
        with torch.enable_grad():
            ctx.workers, ctx.weights, ctx.outputs = workers, weights, list(workers.run(calls))
        return tuple(output.detach() for output in ctx.outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        calls = [
            partial(torch.autograd.grad, output, ctx.weights, gradient, allow_unused=True)
            for output, gradient in zip(ctx.outputs, gradients, strict=True)
        ]
        # They are summed in the order of the buckets, so that a fit repeats exactly.
        by_weight = zip(*ctx.workers.run(calls), strict=True)
        used = ([part for part in parts if part is not None] for parts in by_weight)
        return None, None, *(sum(parts[1:], parts[0]) if parts else None for parts in used)
