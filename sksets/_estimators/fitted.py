"""What an estimator does with its fitted model: showing, pickling, placing and running it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from sksets._data import (
    Store,
    check_sizes,
    html_table,
    read_for_predict,
)
from sksets._encoding import describe_columns
from sksets._migrations import MODEL_VERSION, upgrade_estimator
from sksets._persistence import model_from_state, model_state
from sksets._public_names import PickledByPublicName
from sksets._runtime import (
    FittedModel,
    resolve_device,
    threads,
)
from sksets._training import (
    SetNet,
    as_history,
    build_net,
)

# Attributes that are rebuilt from the stored model, and so are not stored themselves.
_DERIVED = (
    "_model",
    "_net",
    "_placed_for",
    "_is_placed",
    "classes_",
    "target_type_",
    "n_iter_",
    "path_weights_",
    "resolved_params_",
    "n_features_in_",
    "feature_names_in_",
)


class FittedState(PickledByPublicName, BaseEstimator):
    """Holds the model that a fit has published."""

    device: str | torch.device
    precision: str
    n_jobs: int | None
    _model: FittedModel
    _net: SetNet | None  # None until training or the user needs it
    # The value of `device` that the model's place answers, or that it was unpickled with.
    _placed_for: str | torch.device
    _is_placed: bool

    @property
    def net_(self) -> SetNet:
        check_is_fitted(self)
        if self._net is None:
            self._net = build_net(self._model)
        return self._net

    @property
    def history_(self) -> Any:
        check_is_fitted(self)
        return self._model.history

    @property
    def _task(self) -> Any:
        self._check_fitted()
        return self._model.task

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    @classmethod
    def _public_class(cls) -> type[Self]:
        """Our own estimator, if this class is a user's subclass of it."""
        return next(c for c in cls.__mro__ if getattr(c, "_public_name", None))

    def _repr_html_inner(self) -> str:
        """scikit-learn's diagram, and once fitted a table of the columns."""
        diagram = super()._repr_html_inner()
        if not self.__sklearn_is_fitted__():
            return diagram
        shares = (f"{name} {share:.0%}" for name, share in self.path_weights_.items())
        table = describe_columns(self._model.schema, self._model.encoding)
        return diagram + html_table(f"Shares of the prediction: {', '.join(shares)}", table)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**kwargs)
        return bundle | {"text/html": self._repr_html_inner()} if "text/html" in bundle else bundle

    def __getstate__(self) -> dict[str, Any]:
        """Parameters, and the model as plain values that do not depend on our classes."""
        own = {name: value for name, value in self.__dict__.items() if name not in _DERIVED}
        model = model_state(self._model) if self.__sklearn_is_fitted__() else None
        return {"format": MODEL_VERSION, "attributes": own, "model": model}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade_estimator(state)
        # Parameters added since the pickle was written take their defaults.
        self.__dict__.update(vars(self._public_class()()) | state["attributes"])
        if state["model"] is not None:
            # Starting CUDA here would break a server that forks its workers afterwards.
            self._publish(model_from_state(state["model"], torch.device("cpu")), None)
            self._is_placed = False

    def _publish(self, model: FittedModel, net: SetNet | None) -> None:
        model.history = as_history(model.history)
        if net is not None:
            net.model_ = model
        self._model, self._net, self._placed_for = model, net, self.device
        self._is_placed = True
        self.__dict__.update(model.task.attributes)
        self.n_iter_ = len(model.history)
        self.path_weights_ = dict(model.path_weights)
        self.resolved_params_ = dict(model.recipe)
        self.n_features_in_ = len(model.schema.columns)
        self.__dict__.pop("feature_names_in_", None)
        if model.schema.named:
            self.feature_names_in_ = np.array(model.schema.feature_names(), dtype=object)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():  # scikit-learn's own check is slow
            check_is_fitted(self)

    def _read(self, X: Any) -> Store:
        """The sets to predict."""
        self._check_fitted()
        sets = read_for_predict(X, self._model.schema, owner=type(self).__name__)
        check_sizes(sets, self._model.size_range)
        return sets

    def _infer(self, method: Callable[..., Any], sets: Store, precision: str | None = None) -> Any:
        """Run one of the fitted model's methods on sets that have been read."""
        with threads(self.n_jobs):
            return method(self._model, sets, self._device(), precision or self.precision)

    def _device(self) -> torch.device:
        if self.device != self._placed_for:
            return resolve_device(self.device)
        if not self._is_placed:
            with suppress(ValueError):  # a model fitted on CUDA still predicts without it
                return resolve_device(self.device)
        return self._model.device

    def _results(self, X: Any) -> np.ndarray:
        """What the task makes its predictions from."""
        return self._infer(FittedModel.results, self._read(X))
