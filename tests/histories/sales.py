"""Two years of purchases by buyers of whom some leave, for the guards on times and keys."""

import numpy as np
import pandas as pd

from sksets import future_targets, group_sets

N_BUYERS = 150
MONTHS = pd.date_range("2023-07", "2024-10", freq="2MS")
EVERYONE = pd.DataFrame({"buyer": range(N_BUYERS)})


def sales(seed=0, days=730, rate=0.05):
    rng = np.random.default_rng(seed)
    lives = np.minimum(rng.uniform(200, 1400, N_BUYERS), days)
    counts = rng.poisson(rng.uniform(0.4, 1.6, N_BUYERS) * rate * lives) + 1
    seconds = (rng.random(counts.sum()) * lives.repeat(counts) * 86_400).astype(int)
    return pd.DataFrame(
        {
            "buyer": np.arange(N_BUYERS).repeat(counts),
            "at": pd.Timestamp("2023-01-01") + pd.to_timedelta(seconds, unit="s"),
            "paid": rng.gamma(3, 10, len(seconds)).round(2),
            "channel": rng.choice(["web", "app", "store"], len(seconds), p=[0.4, 0.35, 0.25]),
        }
    )


def labels(table, cutoffs=MONTHS, horizon="60D", **options):
    return future_targets(table, "buyer", time="at", cutoffs=cutoffs, horizon=horizon, **options)


def cut(table, sets, cutoff="cutoff", **options):
    return group_sets(table, "buyer", sets=sets, time="at", cutoff=cutoff, **options)


def as_of(table, cutoff="2024-12-31", buyers=EVERYONE):
    return cut(table, buyers, cutoff)
