"""Will a parcel be late? Its customer's history says little, and its warehouse's says much."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from sksets import SetTransformerClassifier, group_sets

rng = np.random.default_rng(0)
N_CUSTOMERS, N_PRODUCTS, N_WAREHOUSES, N_WEEKS = 300, 40, 6, 50


def random_times(n: int) -> tuple[pd.DatetimeIndex, np.ndarray]:
    """Timestamps, and the week of each."""
    minutes = rng.integers(N_WEEKS * 7 * 24 * 60, size=n)
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(minutes, "min"), minutes // (7 * 24 * 60)


# The truth, which no table holds: how remote each customer is, and each warehouse's weekly backlog.
remoteness = rng.normal(0, 0.7, N_CUSTOMERS)
backlog = rng.normal(0, 1.5, (N_WAREHOUSES, N_WEEKS))

# A look-up table, which leads from a product to its warehouse.
products = pd.DataFrame({"product": [f"P{n}" for n in range(N_PRODUCTS)]})
stored_in = rng.integers(N_WAREHOUSES, size=N_PRODUCTS)
products["warehouse"] = [f"W{n}" for n in stored_in]
products["kilos"] = rng.gamma(2, 1, N_PRODUCTS).round(1)

# The warehouses' scans are two joins away from a parcel.
warehouse, (at, week) = rng.integers(N_WAREHOUSES, size=8000), random_times(8000)
scans = pd.DataFrame({"warehouse": [f"W{n}" for n in warehouse], "at": at})
scans["hours_waited"] = rng.normal(24 + 4 * backlog[warehouse, week], 4).round(1)

customer, product = rng.integers([N_CUSTOMERS, N_PRODUCTS], size=(3000, 2)).T
at, week = random_times(3000)
parcels = pd.DataFrame({"customer": customer, "product": [f"P{n}" for n in product], "at": at})
parcels["late"] = remoteness[customer] + backlog[stored_in[product], week] > rng.logistic(size=3000)

# Each parcel is a set, seen from when it was ordered. The merge gives it its warehouse's key.
sets = parcels.merge(products).drop(columns="product")
# Whether an earlier parcel was late is known only a week after its order, so it is dated then.
deliveries = parcels[["customer", "late"]].assign(at=parcels["at"] + pd.Timedelta("7D"))
tables = {"deliveries": deliveries, "scans": scans}
is_train = (sets["at"] < "2024-09-01").to_numpy()
is_test = (sets["at"] >= "2024-09-08").to_numpy()

for by in ({"deliveries": "customer"}, {"deliveries": "customer", "scans": "warehouse"}):
    chosen = {name: tables[name] for name in by}
    X, y = group_sets(chosen, by, sets=sets, target="late", time="at", cutoff="at")
    model = SetTransformerClassifier(n_estimators=2, max_epochs=2, random_state=0)  # quick
    chances = model.fit(X[is_train], y[is_train]).predict_proba(X[is_test])[:, 1]
    print(f"AUC by {' and '.join(by.values())}: {roc_auc_score(y[is_test], chances):.3f}")
