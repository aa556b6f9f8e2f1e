"""From raw event tables to labels, a forward-in-time score, and today's customers at risk."""

import pandas as pd
from sklearn.model_selection import cross_val_score

from sksets import SetTransformerClassifier, future_targets, group_sets, inspection, plot
from sksets.datasets import make_shop
from sksets.model_selection import CutoffSplit

orders, tickets, customers = make_shop(1000, random_state=0)
tables = {"orders": orders, "tickets": tickets}

# Of the customers who ordered in the 180 days before each month's start, who then stayed away?
months = pd.date_range("2023-06-01", "2024-10-01", freq="MS")
labels = future_targets(
    orders, "customer", time="at", cutoffs=months, horizon="90D", seen_within="180D"
)
X, ordered = group_sets(
    tables, "customer", sets=labels.merge(customers), target="target", time="at", cutoff="cutoff"
)
model, churned = SetTransformerClassifier(random_state=0), 1 - ordered
scores = cross_val_score(model, X, churned, cv=CutoffSplit(3, gap="90D"), scoring="roc_auc")
print(f"{X}\nAUC on three later periods: {scores.round(3)}")

today = pd.Timestamp("2025-01-01")
recent = orders.loc[orders["at"] >= today - pd.Timedelta("180D"), "customer"]
active = customers[customers["customer"].isin(recent)]
X_today = group_sets(tables, "customer", sets=active, time="at", cutoff=today)
active = active.assign(risk=model.fit(X, churned).predict_proba(X_today)[:, 1])
print(active.nlargest(5, "risk"))

explanations = inspection.explain(model, X_today[:200], by="column")
plot.effects(explanations).figure.savefig("effects.png")
why = explanations[(active["risk"] * (X_today.sizes >= 8))[:200].argmax()]
ax = plot.waterfall(why, n=6)
ax.set(title="Why one customer is at risk", xlabel="Probability of no order in the next 90 days")
ax.figure.savefig("histories.png")
print("Wrote effects.png and histories.png")
