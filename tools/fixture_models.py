"""Models in which every path and network has weight, so that a change to any of them shows.

Left alone, a fit gives no weight to a part that others make needless, and a fixture would then
still match with that part broken.
"""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import fixture_data as data
import numpy as np
import pandas as pd
import torch

import sksets

SMALL = {
    "dim_hidden": 4,
    "num_heads": 2,
    "n_estimators": 2,
    "max_epochs": 8,
    "lr": 0.03,
    "validation_fraction": 0.3,
    "random_state": 0,
}
_MIN_WEIGHT = 0.3  # of each part in a blend
_MIN_SHARE = 0.01  # of each path in `path_weights_`, far above the tests' tolerance
_N_STORED = 24  # sets. From 20 on, a warm start holds some out and fits the paths again


class Case(NamedTuple):
    estimator: str  # its name, since older releases lack some
    params: dict[str, Any]
    X: Any
    y: Any
    paths: tuple[str, ...] = ("networks", "kernel")  # that must have weight


# The sets to store, and the models to store with them.
Problem = tuple[Any, dict[str, Case]]

classifier = partial(Case, "SetTransformerClassifier")
regressor = partial(Case, "SetTransformerRegressor")
encoder = partial(Case, "SetTransformerEncoder", paths=())
survival = partial(Case, "SetTransformerSurvival")
NETWORKS = ("networks",)
OF_ELEMENTS = ("networks", "linear", "kernel")


def visits() -> Problem:
    X, score = data.visits(80, 0)
    labels = np.column_stack([score > 0, score > 1])
    lives = 15 * np.exp(-score)
    outcomes = np.column_stack([lives < 60, lives.clip(max=60)])
    paper = {"architecture": "paper", "block": "isab", "num_inds": 3}
    return data.visits(_N_STORED, 1, stretch=4).X, {
        "values": regressor({"block": "sab"}, X, score),
        "labels": classifier(paper, X, labels, NETWORKS),
        "risks": survival({"num_blocks": 0}, X, outcomes),
        "encoder": encoder({"n_components": 2, "num_seeds": 2, "ln": False}, X, None),
    }


def clinics() -> Problem:
    X, score = data.visits(80, 0, has_groups=True)
    stored = data.visits(_N_STORED, 1, has_groups=True, stretch=4).X
    counts = np.exp(1 + score).round()
    return stored, {"rates": regressor({"block": "isab", "loss": "poisson"}, X, counts)}


def slides() -> Problem:
    X, score = data.slides(60, 0)
    paths = ("networks", "kernel", "rare elements", "items")
    params = {"block": "isab", "text_features": ["note"]}
    classes = np.digitize(score, [-1, 0])
    return data.slides(_N_STORED, 1).X, {"classes": classifier(params, X, classes, paths)}


def ledgers() -> Problem:
    X, score = data.ledgers(40, 0)
    few_rows = {"block": "sab", "max_set_size": 4}
    paper = {"architecture": "paper", "block": "isab", "num_inds": 3, "ln": True}
    return data.ledgers(_N_STORED // 2, 1).X, {
        "values": regressor(few_rows, X, score, ("networks", "kernel", "items")),
        "alone": classifier({"block": "isab", "early_stopping": False}, X, score > 0, NETWORKS),
        "paper": classifier(few_rows | paper, X, score > 0, NETWORKS),
        "encoder": encoder(few_rows | {"n_components": 2}, X, score),
    }


def baskets() -> Problem:
    X, score = data.baskets(60, 0)
    paths = ("networks", "kernel", "items")
    return data.baskets(13, 1).X, {"classes": classifier({}, X, score > 0, paths)}


def parcels() -> Problem:
    X, score = data.parcels(160, 0)
    return data.parcels(160, 1).X[:_N_STORED], {"days": regressor({}, X, score)}


def streams() -> Problem:
    X, score = data.streams(48, 0)
    paths = ("networks", "kernel", "rare elements")
    return data.streams(_N_STORED, 1).X, {
        "spikes": regressor({"block": "isab"}, X, score, paths),  # from format 5 on
        "values": regressor({"block": "isab", "max_set_size": 16}, X, score),
    }


def sheets() -> Problem:
    """Columns as text, levels in several spellings, a row number, and a sum over larger sets."""
    X, totals = data.sheets(200, 0, largest=8)
    return data.sheets(_N_STORED, 1, largest=11).X, {"sums": regressor({}, X, totals, ())}


def points() -> Problem:
    """The largest stored set is read in tiles."""
    rows, score = data.points(30, 0, largest=20)
    is_best = pd.Series(score).groupby(rows["key"]).rank(ascending=False) == 1
    tiles = {"by": "key", "coordinates": ["x", "y"]}
    choices = {"by": "key", "block": "sab", "one_per_set": True}
    invariant = tiles | {"rotation_invariant": True}
    return data.points(12, 1, largest=90).X, {
        "invariant": Case("ElementRegressor", invariant, rows, score, OF_ELEMENTS),  # from format 9
        "tiles": Case("ElementRegressor", tiles, rows, score, OF_ELEMENTS),
        "choices": Case("ElementClassifier", choices, rows, is_best, OF_ELEMENTS),
    }


def trips() -> Problem:
    X, scores = data.trips(30, 0)
    classes = [np.digitize(score, [-0.5, 0.5]) for score in scores]
    case = Case("ElementClassifier", {"block": "isab"}, X, classes, OF_ELEMENTS)
    return data.trips(12, 1).X, {"classes": case}


def shapes() -> Problem:
    X, scores = data.trips(40, 0)
    totals = np.array([np.abs(score).sum() for score in scores])
    placed, paths = {"coordinates": ["x", "y"]}, ("networks", "kernel", "shape")
    return data.trips(_N_STORED, 1).X, {
        "totals": regressor(placed | {"rotation_invariant": True}, X, totals, paths),
        "classes": classifier(placed, X, totals > np.median(totals), paths),
    }


PROBLEMS: dict[str, Callable[[], Problem]] = {
    own.__name__: own
    for own in (
        *(visits, clinics, slides, ledgers, baskets, parcels, streams, sheets),
        *(points, trips, shapes),
    )
}


def write_problem(problem: Callable[[], Problem], names: list[str] | None, folder: Path) -> None:
    """The sets, and for each model its file, its predictions and, if it has one, its export."""
    X, cases = problem()
    if isinstance(X, pd.DataFrame):
        X.to_csv(folder / "rows.csv", index=False)
        X = pd.read_csv(folder / "rows.csv")
    else:
        X.save(folder / "sets")
    for name in names or cases:
        model = _fit(cases[name])
        is_of_elements = cases[name].estimator.startswith("Element")
        sksets.save(model, folder / f"{name}.{'model' if is_of_elements else 'sksets'}")
        store_predictions(folder, name, model, X)
        has_export = not (is_of_elements or "coordinates" in cases[name].params)
        if has_export and hasattr(sksets, "export_onnx"):
            sksets.export_onnx(model, folder / f"{name}.onnx")


def store_predictions(folder: Path, name: str, model: Any, X: Any) -> None:
    method = next(m for m in ("predict_proba", "transform", "predict") if hasattr(model, m))
    found = getattr(model, method)(X)
    predictions = {"json": np.concatenate(found) if isinstance(found, list) else found}
    # Intervals need sets that were held out.
    if hasattr(model, "predict_interval") and model.early_stopping is not False:
        predictions["intervals"] = model.predict_interval(X, 0.5)
    if hasattr(model, "predict_survival"):
        predictions["curves"] = model.predict_survival(X, [1, 10, 50])
    for suffix, values in predictions.items():
        (folder / f"{name}.{suffix}").write_text(json.dumps(values.tolist()))


def _fit(case: Case) -> Any:
    model = getattr(sksets, case.estimator)(**SMALL | case.params)
    with _every_part_kept() if case.paths else nullcontext():  # a floor would spoil a sum
        model.fit(case.X, case.y)
    # An older release may lack a path, and the first did not report their weights.
    shares = getattr(model, "path_weights_", {})
    assert all(shares[path] > _MIN_SHARE for path in case.paths if path in shares), shares
    return model


@contextmanager
def _every_part_kept() -> Iterator[None]:
    """Each blend has a floor under its weights, and the stack takes every path for helpful.

    These are found by their names, since they have moved between releases.
    """
    modules = [module for name, module in sys.modules.items() if name.startswith("sksets.")]
    with ExitStack() as patches:
        for module in modules:
            if "fit_blend" in vars(module):
                floored = partial(_floored_blend, module.fit_blend)
                patches.enter_context(mock.patch.object(module, "fit_blend", floored))
            if "Stack" in vars(module):
                patches.enter_context(mock.patch.object(module.Stack, "_helps", _all_help))
            if "_MIN_RARE_EVIDENCE" in vars(module):  # before there was a stack
                patches.enter_context(mock.patch.object(module, "_MIN_RARE_EVIDENCE", -np.inf))
        yield


def _floored_blend(fit_blend: Callable[..., Any], *args: Any, **options: Any) -> Any:
    blend = fit_blend(*args, **options)
    return blend._replace(weights=blend.weights.clamp(min=_MIN_WEIGHT))


def _all_help(stack: Any, path_data: Any, parts: torch.Tensor, rows: np.ndarray) -> torch.Tensor:
    return torch.ones(len(parts), dtype=torch.bool)
