"""Three tabular models of a time to an event. A target is an event flag and a duration."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler

INTERVALS = 8
COX_PENALTIES = (30, 300, 3000)  # the best on a quarter of the training sets is taken

Curves = Callable[[np.ndarray], np.ndarray]  # from times to the chances of lasting beyond them


def kaplan_meier(y: np.ndarray) -> Curves:
    times, places, counts = np.unique(y[:, 1], return_inverse=True, return_counts=True)
    hazards = np.bincount(places, y[:, 0]) / counts[::-1].cumsum()[::-1]
    curve = np.append(1, (1 - hazards).cumprod())
    return lambda at: curve[times.searchsorted(at, "right")]


def by_interval(y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The intervals' edges, and for each set and interval whether it is at risk, and fails."""
    ends = np.unique(np.quantile(y[y[:, 0] > 0, 1], np.arange(1, INTERVALS + 1) / INTERVALS))
    edges, places = np.append(0, ends), np.arange(len(ends))
    fails = (y[:, :1] > 0) & (ends.searchsorted(y[:, 1:]) == places)
    lasts = np.where(y[:, :1] > 0, y[:, 1:] > ends, y[:, 1:] >= (edges[:-1] + ends) / 2)
    return edges, fails | lasts, fails


def from_hazards(edges: np.ndarray, hazards: np.ndarray) -> Curves:
    logs = np.log1p(-hazards.clip(max=1 - 1e-9))
    return lambda at: np.exp(logs @ ((at[:, None] - edges[:-1]) / np.diff(edges)).clip(0, 1).T)


def boosting(train: np.ndarray, y: np.ndarray, test: np.ndarray) -> Curves:
    import lightgbm

    edges, at_risk, fails = by_interval(y)
    sets, intervals = np.nonzero(at_risk)
    options = {"num_leaves": 15, "learning_rate": 0.03, "colsample_bytree": 0.3, "verbose": -1}
    model = lightgbm.LGBMClassifier(n_estimators=300, min_child_samples=30, n_jobs=1, **options)
    rates = (fails.sum(0) / at_risk.sum(0)).clip(1e-3, 1 - 1e-3)
    starts = np.log(rates / (1 - rates))
    model.fit(
        np.column_stack([train[sets], intervals]), fails[at_risk], init_score=starts[intervals]
    )
    scores = [
        start
        + model.booster_.predict(np.column_stack([test, np.full(len(test), j)]), raw_score=True)
        for j, start in enumerate(starts)
    ]
    return from_hazards(edges, 1 / (1 + np.exp(-np.transpose(scores))))


def forest(train: np.ndarray, y: np.ndarray, test: np.ndarray) -> Curves:
    edges, at_risk, fails = by_interval(y)
    trees = ExtraTreesRegressor(150, min_samples_leaf=8, max_features="sqrt", random_state=0)
    model = make_pipeline(SimpleImputer(), trees).fit(train, np.hstack([fails, at_risk]))
    failing, risking = np.split(model.predict(test), 2, axis=1)
    return from_hazards(edges, failing / risking.clip(min=1e-9))


def cox(train: np.ndarray, y: np.ndarray, test: np.ndarray) -> Curves:
    ranks = QuantileTransformer(n_quantiles=min(200, len(train)), random_state=0)
    scaler = make_pipeline(ranks, SimpleImputer(), StandardScaler()).fit(train)
    train, test = scaler.transform(train).astype(float), scaler.transform(test)
    times, places = np.unique(y[:, 1], return_inverse=True)

    def breslow(slopes: np.ndarray, rows: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The partial likelihood's negative logarithm, its gradient, and the cumulative hazard."""
        scores, events = train[rows] @ slopes, y[rows, 0]
        at_risk = np.bincount(places[rows], np.exp(scores), len(times))[::-1].cumsum()[::-1]
        hazards = (np.bincount(places[rows], events, len(times)) / at_risk.clip(1e-12)).cumsum()
        residuals = events - np.exp(scores) * hazards[places[rows]]
        return events @ (np.log(at_risk[places[rows]]) - scores), -residuals @ train[rows], hazards

    def fit(penalty: float, rows: np.ndarray) -> np.ndarray:
        def cost(slopes: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient, _ = breslow(slopes, rows)
            return loss + penalty / 2 * slopes @ slopes, gradient + penalty * slopes

        return minimize(cost, np.zeros(train.shape[1]), jac=True, method="L-BFGS-B").x

    is_held_out = np.arange(len(y)) % 4 == 0
    penalty = min(COX_PENALTIES, key=lambda p: breslow(fit(p, ~is_held_out), is_held_out)[0])
    slopes = fit(penalty, np.ones(len(y), bool))
    hazards = np.append(0, breslow(slopes, np.ones(len(y), bool))[2])
    ratios = np.exp(test @ slopes)[:, None]
    return lambda at: np.exp(-ratios * hazards[times.searchsorted(at, "right")])


BASELINES = {"boosting": boosting, "forest": forest, "cox": cox}
