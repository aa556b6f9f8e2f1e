"""When will each customer order next? Survival curves from raw event tables."""

import pandas as pd

from sksets import SetTransformerSurvival, future_targets, group_sets, plot
from sksets.datasets import make_shop

orders, tickets, customers = make_shop(600, random_state=0)
tables = {"orders": orders, "tickets": tickets}


def labelled(cutoffs: pd.DatetimeIndex | str, until: str) -> tuple:
    """Nothing from `until` on is used, so a customer who has not ordered by then is censored."""
    waits = future_targets(
        orders, "customer", time="at", cutoffs=cutoffs, agg="time_to_event", until=until
    )
    options = {"target": ["event", "duration"], "time": "at", "cutoff": "cutoff"}
    return group_sets(tables, "customer", sets=waits.merge(customers), **options)


X, y = labelled(pd.date_range("2023-07", "2024-06", freq="MS"), until="2024-07-01")
X_later, y_later = labelled("2024-07-01", until="2025-01-01")
model = SetTransformerSurvival(random_state=0).fit(X, y)
print(f"Concordance in the next half year: {model.score(X_later, y_later):.3f}")
print("Median days to the next order:", model.predict_duration(X_later[:5]).round())

ax = plot.survival_curves(model, X_later, y_later)
ax.set(xlabel="Days from 1 July 2024", ylabel="Share with no order yet", xlim=(0, 180))
ax.figure.savefig("survival.png")
print("Wrote survival.png")
