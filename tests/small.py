"""Small models and small problems."""

from functools import partial

import numpy as np
import pytest
import torch

from sksets import (
    SetTransformerClassifier,
    SetTransformerEncoder,
    SetTransformerRegressor,
    SetTransformerSurvival,
)

SMALL = {"dim_hidden": 16, "n_estimators": 2, "max_epochs": 3, "random_state": 0, "device": "cpu"}
classifier = partial(SetTransformerClassifier, **SMALL)
regressor = partial(SetTransformerRegressor, **SMALL)
encoder = partial(SetTransformerEncoder, n_components=4, **SMALL)
survival = partial(SetTransformerSurvival, **SMALL)
MAKERS = {"classifier": classifier, "regressor": regressor, "encoder": encoder}

EACH_NETWORK = pytest.mark.parametrize(
    "params",
    [{"architecture": a, "block": b} for a in ("auto", "paper") for b in ("isab", "sab")],
    ids=lambda params: "-".join(params.values()),
)
needs_exporter = pytest.mark.skipif(torch.__version__ < "2.7", reason="it needs torch 2.7")


def two_classes(n_sets=80, seed=0, dtype=np.float32):
    """Ragged sets whose first column is higher in class 1."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_sets) % 2
    X = [rng.normal([3 * label, 0, 0], size=(rng.integers(1, 9), 3)).astype(dtype) for label in y]
    return X, y


def sets_of_sizes(sizes, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal((size, 3), np.float32) for size in sizes]


def output(model, X):
    """The most detailed output that the estimator has."""
    method = next(m for m in ("predict_proba", "transform", "predict") if hasattr(model, m))
    return getattr(model, method)(X)


def joined_output(model, X):
    """A model of elements gives an array for each set of a SetArray."""
    found = output(model, X)
    return np.concatenate(found) if isinstance(found, list) else found
