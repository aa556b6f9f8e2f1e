"""Isolating a measurement, and watching its memory. The memory figures need Linux."""

import multiprocessing
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch


def in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


@dataclass
class Memory:
    before: int
    peak: int

    @property
    def added(self) -> int:
        return self.peak - self.before


@contextmanager
def peak_memory(device: str = "cpu") -> Iterator[Memory]:
    """Peak bytes on the device, or of anonymous memory sampled every 10 ms on the CPU."""
    if device != "cpu":
        torch.cuda.reset_peak_memory_stats()
        memory = Memory(torch.cuda.memory_allocated(), 0)
        yield memory
        memory.peak = torch.cuda.max_memory_allocated()
        return
    memory, finished = Memory(_anonymous_bytes(), 0), threading.Event()

    def watch() -> None:
        while not finished.wait(0.01):
            memory.peak = max(memory.peak, _anonymous_bytes())

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield memory
    finally:
        finished.set()


def _anonymous_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0])
