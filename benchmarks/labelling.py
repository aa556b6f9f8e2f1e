"""How the time of future_targets grows, with keys that come and go."""

import time

import numpy as np
import pandas as pd

from sksets import future_targets

KEYS_PER_DAY, ROWS_PER_KEY, LIFE = 200, 10, 30  # each key has its rows within so many days


def measure(n_days: int) -> tuple[float, int, int]:
    """The least CPU seconds of three runs, and the rows of the input and of the output."""
    rng = np.random.default_rng(0)
    keys = np.arange(KEYS_PER_DAY * n_days).repeat(ROWS_PER_KEY)
    events = pd.DataFrame({"key": keys, "day": keys / KEYS_PER_DAY + LIFE * rng.random(len(keys))})
    events = events.sort_values("day")
    cutoffs, seconds = np.arange(1, n_days + LIFE - 7), []
    for _ in range(3):
        started = time.process_time()
        labels = future_targets(
            events, "key", time="day", cutoffs=cutoffs, horizon=7, seen_within=7
        )
        seconds.append(time.process_time() - started)
    return min(seconds), len(events), len(labels)


def main() -> None:
    small, large = measure(150), measure(1500)
    times, rows, labels = np.divide(large, small)
    print(
        f"{rows:.1f} times the rows and {labels:.1f} times the labels take {times:.1f} times as "
        f"long (target: 12): {large[0]:.1f} s for {large[2]:,} labels"
    )


if __name__ == "__main__":
    main()
