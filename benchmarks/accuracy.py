"""Held-out score and fit time of sksets and of four aggregate baselines, on real tasks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from baselines import BASELINES
from runner import run, table
from tasks import Split, Task

from sksets import SetArray, SetTransformerClassifier, SetTransformerRegressor, group_sets


def sets_of(task: Task) -> SetArray:
    return group_sets(task.elements, "set_id", sets=task.targets[["set_id"]])


def fit_sksets(task: Task, split: Split, seed: int, **params: Any) -> Callable[[], np.ndarray]:
    X, regression = sets_of(task), task.kind == "regression"
    estimator = SetTransformerRegressor if regression else SetTransformerClassifier
    model = estimator(random_state=seed, **params).fit(X[split.train], task.y[split.train])
    predict = partial(model.predict if regression else model.predict_proba, X[split.test])
    vars(predict)["notes"] = model.path_weights_
    return predict


def main() -> None:
    ours = {"sksets": fit_sksets, "paper": partial(fit_sksets, architecture="paper")}
    results = run(ours | BASELINES, __doc__)
    scores = table(results, "score")
    if {"sksets", *BASELINES} <= set(scores):
        scores["gain"] = scores["sksets"] - scores[list(BASELINES)].max(axis=1)
    print("Score", scores.round(3).to_string(), sep="\n")
    if "gain" in scores:
        gain = scores["gain"].dropna()
        print(
            f"Against the best baseline: level or ahead on {(gain >= -0.005).sum()} of "
            f"{len(gain)}, mean gain {gain.mean():+.3f}, worst {gain.min():+.3f}"
        )
    print("\nLog loss", table(results, "log_loss").round(3).to_string(), sep="\n")
    if "networks" in results:
        own = results[results["model"] == "sksets"].groupby("task", sort=False)
        shares = own[["networks", "kernel", "rare elements"]].mean()
        print("\nShare of each path", shares.round(2).to_string(), sep="\n")
    print("\nSeconds per fit", table(results, "seconds").round(1).to_string(), sep="\n")


if __name__ == "__main__":
    main()
