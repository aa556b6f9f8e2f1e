"""The fit that all three estimators share."""

import copy
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sksets._data import SetArray, read_for_fit, read_for_predict
from sksets._estimators import parameters, targets
from sksets._estimators.fitted import FORMAT_VERSION, Fitted, check_version
from sksets._training.distributed import Team, join_team
from sksets._training.examples import Examples, canonical_order
from sksets._training.hardware import ordinary_torch, resolve_device, threads
from sksets._training.layout import check_full_attention
from sksets._training.objectives import Objective
from sksets._training.recipe import Recipe, resolve_recipe
from sksets._training.trainer import Trainer, build_net, network_spec
from sksets.preprocessing._encoding import Encoding
from sksets.preprocessing._fit_encoding import fit_encoding

_DERIVED = ("_fitted", "net_", "n_iter_", "resolved_params_", "n_features_in_", "feature_names_in_")


class BaseSetTransformer(BaseEstimator):
    """Subclasses supply the target, the loss and the outputs."""

    _parameter_constraints: ClassVar[dict[str, Any]] = parameters.CONSTRAINTS
    # The fitted attributes that describe the target, which are stored with the model.
    _target_attributes: ClassVar[tuple[str, ...]] = ()

    architecture: str
    dim_hidden: int
    num_heads: int
    num_blocks: int | str
    warm_start: bool
    callbacks: list[Any] | None
    checkpoint_dir: str | os.PathLike[str] | None
    random_state: Any
    verbose: int
    categorical_features: Any
    device: str | torch.device
    precision: str
    n_jobs: int | None
    _fitted: Fitted

    def _read_target(self, y: Any, sets: SetArray, name: str, first: bool) -> np.ndarray | None:
        """The target as the objective takes it. If `first`, also learn its classes or shape."""
        raise NotImplementedError

    def _make_objective(self, y: np.ndarray, weights: np.ndarray) -> Objective:
        raise NotImplementedError

    def _weigh(self, y: np.ndarray | None, weights: np.ndarray) -> np.ndarray:
        return weights

    def _own_target(self, sets: SetArray, encoding: Encoding, seed: int) -> np.ndarray:
        """The target to learn when `_read_target` gives none."""
        raise NotImplementedError

    def _embedding_width(self) -> int | None:
        return None

    def _after_training(self, sets: SetArray) -> None:
        pass

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Fit the model. If it fails, the estimator stays as it was.

        Parameters
        ----------
        X : collection of sets
            A :class:`~sksets.SetArray`, a list of arrays or data frames, or another accepted form.
        y : array-like of shape (n_sets,) or (n_sets, n_outputs)
            The target of each set.
        sample_weight : array-like of shape (n_sets,), default=None
            The weight of each set.
        X_val, y_val : collection of sets and array-like, default=None
            Validation sets, to use instead of holding out part of `X`.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._fitting():
            first = not (self.warm_start and self.__sklearn_is_fitted__())
            self._fit(X, y, sample_weight, X_val, y_val, first=first, incremental=False)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the networks for one epoch on these sets, at a steady learning rate.

        The first call fixes the scales and categories of the columns.

        Parameters
        ----------
        X : collection of sets
            The sets.
        y : array-like of shape (n_sets,) or (n_sets, n_outputs)
            The target of each set.
        sample_weight : array-like of shape (n_sets,), default=None
            The weight of each set.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._fitting():
            self._fit(X, y, sample_weight, first=not self.__sklearn_is_fitted__(), incremental=True)
        return self

    @property
    def history_(self) -> Any:
        return self.net_.history

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Parameters, and the model as plain values that do not depend on our classes."""
        own = {name: value for name, value in self.__dict__.items() if name not in _DERIVED}
        model = self._fitted.to_state() if self.__sklearn_is_fitted__() else None
        return {"format": FORMAT_VERSION, "attributes": own, "model": model}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version(state["format"])
        # Parameters added since the pickle was written take their defaults.
        self.__dict__.update(BaseSetTransformer._defaults(type(self)) | state["attributes"])
        if state["model"] is not None:
            try:
                device = resolve_device(self.device)
            except ValueError:
                device = torch.device("cpu")
            self._publish(Fitted.from_state(state["model"], device, self.device))

    @staticmethod
    def _defaults(cls: type) -> dict[str, Any]:
        owner = next(c for c in cls.__mro__ if c.__module__ == "sksets")
        return vars(owner())

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        for name, value in arguments.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        self._check_parameters()
        before = dict(vars(self))
        try:
            with threads(self.n_jobs), ordinary_torch():
                yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _check_parameters(self) -> None:
        self._validate_params()
        if self.dim_hidden % self.num_heads:
            raise ValueError(
                f"num_heads={self.num_heads} does not divide dim_hidden={self.dim_hidden}. Make "
                "dim_hidden a multiple of num_heads."
            )
        if self.architecture == "paper" and self.num_blocks == 0:
            raise ValueError("architecture='paper' needs num_blocks of at least 1.")

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        X_val: Any = None,
        y_val: Any = None,
        *,
        first: bool,
        incremental: bool,
    ) -> None:
        owner, device = type(self).__name__, resolve_device(self.device)
        if first:
            categorical = self.categorical_features
            sets, schema = read_for_fit(X, categorical_features=categorical, owner=owner)
        else:
            sets, schema = self._read(X), self._fitted.schema
        target = self._read_target(y, sets, "y", first)
        weights = self._weigh(target, targets.read_weights(sample_weight, sets))
        if X_val is None and y_val is not None:
            raise ValueError("y_val was passed without X_val. Pass both, or neither.")
        val_sets = None if X_val is None else read_for_predict(X_val, schema, owner=owner)
        val_target = (
            None if val_sets is None else self._read_target(y_val, val_sets, "y_val", False)
        )

        order = canonical_order(sets, target, weights, rescale=not incremental)
        team, job = join_team(device), self._job_digest(order.digest)
        team.check_same_job(job)
        seed = self._seed(job, team) if first else self._fitted.seed
        training = sets[order.rows]
        recipe = self._recipe(training, val_sets is not None, device, first, incremental)
        if first:
            summaries = self.architecture == "auto"
            encoding = fit_encoding(training, summaries=summaries, keep_constant=incremental)
        else:
            encoding = self._fitted.encoding

        def examples(sets: SetArray, y: np.ndarray | None, weights: np.ndarray) -> Examples:
            return Examples(
                sets, self._own_target(sets, encoding, seed) if y is None else y, weights
            )

        train = examples(training, None if target is None else target[order.rows], order.weights)
        validation = None
        if val_sets is not None:
            validation = examples(
                val_sets, val_target, self._weigh(val_target, np.ones(len(val_sets)))
            )
        if first:
            objective = self._make_objective(train.y, train.weights)
            if incremental:
                objective.expect_variation()
            width = self._embedding_width()
            spec = network_spec(recipe, encoding, training.sizes, len(objective.base), width)
            net = build_net(spec, objective, recipe, seed, device)
        else:
            net = self._fitted.continued(recipe, device)
        for checked in (sets, *([] if val_sets is None else [val_sets])):
            check_full_attention(net.module_.spec, checked.sizes)

        checkpoint = None
        if self.checkpoint_dir is not None and not incremental:
            checkpoint = Path(self.checkpoint_dir) / f"sksets-{job[:24]}-{len(net.history)}.pt"
        callbacks, verbose = list(self.callbacks or []), int(self.verbose)
        trainer = Trainer(
            net, encoding, recipe, seed, team, callbacks, verbose, checkpoint, incremental
        )
        trainer.train(train, validation)
        self._publish(Fitted(schema, encoding, recipe, seed, net, self.device))
        if not incremental:
            self._after_training(training)

    def _parameters(self) -> dict[str, Any]:
        # get_params would miss those that a subclass leaves out of its signature.
        return {name: getattr(self, name) for name in self._parameter_constraints}

    def _job_digest(self, data_digest: str) -> str:
        """Identifies this fit: its data, and the parameters that shape the result."""
        unrelated = ("callbacks", "checkpoint_dir", "verbose", "device", "n_jobs", "compile")
        params = {k: v for k, v in self._parameters().items() if k not in unrelated}
        if isinstance(self.random_state, np.random.RandomState):
            params["random_state"] = self._requested_seed()
        return hashlib.sha256(f"{type(self).__name__}{params}{data_digest}".encode()).hexdigest()

    def _requested_seed(self) -> int | None:
        if isinstance(self.random_state, np.random.RandomState):
            return int(copy.deepcopy(self.random_state).randint(2**31))
        return None if self.random_state is None else int(self.random_state)

    def _seed(self, job: str, team: Team) -> int:
        seed = self._requested_seed()
        if seed is not None:
            return seed
        if self.checkpoint_dir is not None:
            return int(job[:8], 16)  # a resumed fit must hold out the same sets
        return team.from_first(int(np.random.default_rng().integers(2**32)))

    def _recipe(
        self, sets: SetArray, validated: bool, device: torch.device, first: bool, incremental: bool
    ) -> Recipe:
        params = self._parameters()
        if first and incremental and params["num_blocks"] == "auto" and not sets._store.flat:
            params["num_blocks"] = 2  # later sets may be larger
        if not first:
            fixed = {name: getattr(self._fitted.recipe, name) for name in parameters.STRUCTURAL}
            for name, value in fixed.items():
                if params[name] != value and (params[name] != "auto" or name == "architecture"):
                    raise ValueError(
                        f"{name} is {params[name]!r}, but the fitted model has {value!r}, so "
                        "training cannot continue from it. Call fit with warm_start=False."
                    )
            params |= fixed
        return resolve_recipe(params, sets.sizes, sets.shape[1], validated, device)

    def _publish(self, fitted: Fitted) -> None:
        self._fitted = fitted
        self.net_ = fitted.net
        self.n_iter_ = len(fitted.net.history)
        self.resolved_params_ = asdict(fitted.recipe)
        self.n_features_in_ = len(fitted.schema.columns)
        self.__dict__.pop("feature_names_in_", None)
        if fitted.schema.named:
            self.feature_names_in_ = np.array([c.name for c in fitted.schema.columns], dtype=object)

    def _read(self, X: Any) -> SetArray:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return read_for_predict(X, self._fitted.schema, owner=type(self).__name__)

    def _infer(self, method: str, sets: SetArray) -> Any:
        """Run one of the predictor's methods on sets that have been read."""
        fitted = self._fitted
        with threads(self.n_jobs):
            device = fitted.device_for(self.device)
            return getattr(fitted.predictor, method)(sets, device, self.precision)

    def _explained(self, sets: SetArray) -> np.ndarray:
        """The (n_sets, n_outputs) values whose changes explain a prediction."""
        raise NotImplementedError
