"""Estimators to files and back."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted

from sksets._data import NotStorable, pack, unpack
from sksets._estimators.classifier import SetTransformerClassifier
from sksets._estimators.element_classifier import ElementClassifier
from sksets._estimators.element_regressor import ElementRegressor
from sksets._estimators.encoder import SetTransformerEncoder
from sksets._estimators.fitting import Fitting
from sksets._estimators.regressor import SetTransformerRegressor
from sksets._estimators.survival import SetTransformerSurvival
from sksets._persistence import read_container, write_container
from sksets._runtime import ordinary_torch, resolve_device
from sksets._version import __version__

_ESTIMATORS = {
    cls.__name__: cls
    for cls in (
        SetTransformerClassifier,
        SetTransformerEncoder,
        SetTransformerRegressor,
        SetTransformerSurvival,
        ElementClassifier,
        ElementRegressor,
    )
}
# Without these, a loaded estimator would read or learn something else.
_NEEDED = ("by", "_input_labels", "class_weight", "categorical_features", "text_features")
_ONLY_PICKLE = (
    "{} holds a {}, which only pickle can store. Use numbers or text, or save with joblib.dump."
)


def save(estimator: Fitting, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to one file that loads without running any code.

    The write is atomic: a file already at `path` stays whole until the new one is complete.
    Callbacks are code, so they are left out, with a warning that names them.

    Parameters
    ----------
    estimator : estimator
        A fitted sksets estimator.
    path : str or path
        The file to write.

    Examples
    --------
    >>> import tempfile
    >>> import sksets
    >>> X, y = sksets.datasets.load_digit_points()
    >>> model = sksets.SetTransformerClassifier(max_epochs=1).fit(X[:15], y[:15])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sksets.save(model, f"{folder}/digits.sksets")
    ...     sksets.load(f"{folder}/digits.sksets").n_iter_
    1
    """
    name = type(estimator).__name__
    if _ESTIMATORS.get(name) is not type(estimator):
        raise TypeError(
            f"sksets.save takes one of {list(_ESTIMATORS)}, not a {name}. Save a search's "
            "best_estimator_, or use joblib.dump for a pipeline or a subclass."
        )
    check_is_fitted(estimator)
    state, tensors = estimator.__getstate__(), dict[str, np.ndarray]()
    attributes = state["attributes"]
    attributes.pop("_metadata_request", None)
    attributes["device"] = str(attributes["device"])
    packed, left_out = {}, []
    for key, value in attributes.items():
        try:
            packed[key] = pack(value, tensors)
        except NotStorable as error:
            if key in _NEEDED:
                raise TypeError(_ONLY_PICKLE.format(key, error)) from None
            left_out.append(_describe(key, value))
    model = state["model"]
    model["history"] = [_storable(epoch, left_out) for epoch in model["history"]]
    try:
        model = pack(model, tensors)
    except NotStorable as error:  # nothing else in a model is the user's own
        raise TypeError(_ONLY_PICKLE.format("classes_", error)) from None
    document = {
        "estimator": name,
        "sksets": __version__,
        "attributes": packed,
        "requests": _requests(estimator),
        "model": model,
    }
    if left_out:
        warnings.warn(
            f"The saved file leaves out {', '.join(dict.fromkeys(left_out))}, which only pickle "
            "can store. Predictions are not affected. Set them again after loading if needed.",
            stacklevel=2,
        )
    write_container(Path(path), document, tensors)


def load(path: str | os.PathLike[str], device: str | torch.device = "auto") -> Any:
    """Read an estimator written by :func:`save`, by this or any earlier version.

    Parameters
    ----------
    path : str or path
        The file to read.
    device : str or torch.device, default="auto"
        Where to predict. It becomes the estimator's `device` parameter. "auto" does not start CUDA
        until the first prediction, so a server can still fork its workers.

    Returns
    -------
    estimator
        The fitted estimator.

    Raises
    ------
    ValueError
        If the file is damaged, is not a saved model, or has a newer format.

    Examples
    --------
    >>> import tempfile
    >>> import sksets
    >>> model = sksets.SetTransformerRegressor(max_epochs=1).fit([["a", "b"], ["c"]], [2.0, 1.0])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sksets.save(model, f"{folder}/model.sksets")
    ...     sksets.load(f"{folder}/model.sksets", device="cpu").predict([["a"]]).shape
    (1,)
    """
    place = None if device == "auto" else resolve_device(device)
    version, document, tensors = read_container(Path(path))
    try:
        estimator = _ESTIMATORS[document["estimator"]]()
        attributes = {key: unpack(value, tensors) for key, value in document["attributes"].items()}
        model = unpack(document["model"], tensors)
        attributes["device"] = device
        estimator.__setstate__({"format": version, "attributes": attributes, "model": model})
        if document["requests"]:
            estimator._metadata_request = estimator._get_metadata_request()
        for method, requests in document["requests"].items():
            for parameter, alias in requests.items():
                getattr(estimator._metadata_request, method).add_request(
                    param=parameter, alias=alias
                )
    except (KeyError, IndexError, TypeError, AttributeError, RuntimeError) as error:
        raise ValueError(f"{path} does not hold a valid model ({error!r}).") from error
    if place is not None:  # only now, or a full GPU would be taken for a damaged file
        with ordinary_torch():
            estimator._model.module.to(place)
            estimator._model.objective.to(place)
    return estimator


def _requests(estimator: Fitting) -> dict[str, dict[str, Any]]:
    """What the user asked metadata routing to pass."""
    routing = getattr(estimator, "_metadata_request", None)
    methods = () if routing is None else ("fit", "partial_fit", "score")
    return {method: dict(getattr(routing, method).requests) for method in methods}


def _describe(key: str, value: Any) -> str:
    items = value if isinstance(value, list | tuple) else [value]
    items = [item[-1] if isinstance(item, tuple) else item for item in items]
    return f"{key} ({', '.join(getattr(item, '__name__', type(item).__name__) for item in items)})"


def _storable(epoch: dict[str, Any], left_out: list[str]) -> dict[str, Any]:
    kept = {}
    for key, value in epoch.items():
        try:
            pack(value, {})
            kept[key] = value
        except NotStorable:
            left_out.append(f"the history's {key!r}")
    return kept
