"""Showing on stderr which step a long call is at.

The call opens `showing_progress`, and any code below it may name its step or count its batches.
Many steps are one long operation, which cannot report on itself. So a thread repeats the current
step whenever it has gone on for a while, and a quick call shows nothing of that kind.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event, Thread
from time import monotonic
from typing import TypeVar

from tqdm import tqdm

_Batch = TypeVar("_Batch")

_TICK = 0.1  # seconds between two looks at the clock
_PAUSES = (0.5, 30.0)  # the least and the most seconds of silence before a step is repeated
_PAUSE_SHARE = 0.2  # of the time so far, so that a long call does not fill a log


class _Display:
    def __init__(self, step: str):
        self.step, self.count = step, ""
        self.started = self.last_news = monotonic()

    def show(self) -> None:
        self.last_news = monotonic()
        line = f"{self.step}{self.count} ({self.last_news - self.started:.1f} s)"
        tqdm.write(line, file=sys.stderr)  # which leaves the bar of the epochs whole

    def repeat_until(self, has_ended: Event) -> None:
        while not has_ended.wait(_TICK):
            pause = max(_PAUSES[0], min(_PAUSE_SHARE * (monotonic() - self.started), _PAUSES[1]))
            if monotonic() - self.last_news > pause:
                self.show()


_display: ContextVar[_Display | None] = ContextVar("display", default=None)


@contextmanager
def showing_progress(verbose: int, step: str) -> Iterator[None]:
    """Of the processes of one distributed fit, only the first shows it."""
    if not verbose or os.environ.get("RANK", "0") != "0":
        yield
        return
    display, has_ended = _Display(step), Event()
    thread = Thread(target=display.repeat_until, args=[has_ended], daemon=True)
    token = _display.set(display)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
        _display.reset(token)


def begin_step(step: str) -> None:
    """Name the next step, which is shown at once."""
    if display := _display.get():
        display.step, display.count = step, ""
        display.show()


def counted(batches: Iterable[_Batch], total: int) -> Iterator[_Batch]:
    """Pass the batches on. If they take long, the step is shown with how many are done."""
    display = _display.get() or _Display("")
    display.last_news = monotonic()  # so that quick epochs show only their own lines
    for n_done, batch in enumerate(batches, 1):
        yield batch
        display.count = f": {n_done:,} of {total:,} batches"
