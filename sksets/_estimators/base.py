"""The fit that all three estimators share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from sklearn.base import is_regressor
from sklearn.utils import Tags

from sksets._constraints import validate_parameters
from sksets._data import (
    Schema,
    Store,
    check_validation_target,
    read_for_fit,
    read_for_predict,
    summarise_predictions,
    warn_of_wild_targets,
)
from sksets._encoding import Encoding, HistoryEncoding, SetsEncoding
from sksets._estimators import parameters, targets
from sksets._estimators.fitted import FittedState
from sksets._estimators.job import Job
from sksets._model import Objective
from sksets._paths import path_weights
from sksets._persistence import model_from_state, model_state
from sksets._runtime import (
    FittedModel,
    SetModel,
    check_full_attention,
    ordinary_torch,
    resolve_device,
    threads,
)
from sksets._targets import Target
from sksets._training import (
    Examples,
    Facts,
    Hardware,
    Recipe,
    SetNet,
    TimeLimit,
    Trainer,
    build_net,
    canonical_order,
    choose_reference,
    network_spec,
    resolve_recipe,
    rows_read,
    sample_responses,
    warn_if_constant,
    with_sizes_seen,
)


class _Input(NamedTuple):
    """Checked sets. `target` is None where the estimator makes its own target."""

    sets: Store
    target: Target | None
    weights: np.ndarray

    def within(self, limit: TimeLimit) -> "_Input":
        """The first sets, if there is no time to encode them all."""
        count = limit.sets_to_encode(self.sets.sizes, self.sets.width)
        if count == len(self.sets):
            return self
        rows = slice(count)
        target = None if self.target is None else self.target.take(rows)
        weights = self.weights[rows]
        return _Input(self.sets.take(rows), target, weights / weights.mean())


class _Prepared(NamedTuple):
    schema: Schema
    training: _Input  # in canonical order
    validation: _Input | None
    recipe: Recipe
    job: Job
    limit: TimeLimit


class BaseSetTransformer(FittedState):
    """Subclasses supply the target, the loss and the outputs."""

    _parameter_constraints: ClassVar[dict[str, Any]] = parameters.CONSTRAINTS
    # The fitted attributes that describe the target, which are stored with the model.
    _target_attributes: ClassVar[tuple[str, ...]] = ()

    architecture: str
    dim_hidden: int | str
    num_heads: int
    num_blocks: int | str
    max_epochs: int | str
    max_time: float | None
    warm_start: bool
    callbacks: list[Any] | None
    verbose: int
    categorical_features: Any
    text_features: Any
    _watched: Callable[[np.ndarray], np.ndarray]  # a predictor's, for its drift report

    def _read_target(self, y: Any, sets: Store, name: str, first: bool) -> Target | None:
        """The checked target. If `first`, also learn its classes or shape."""
        raise NotImplementedError

    def _make_objective(self, target: Target, weights: np.ndarray) -> Objective:
        raise NotImplementedError

    def _weigh(self, target: Target | None, weights: np.ndarray) -> np.ndarray:
        return weights

    def _advice_on_wild_targets(self) -> str | None:
        """What to do about a few extreme targets, or None if the loss withstands them."""
        return None

    def _own_target(self, sets: Store, encoding: Encoding, seed: int) -> Target:
        """The target to learn when `_read_target` gives none."""
        raise NotImplementedError

    def _embedding_width(self) -> int | None:
        return None

    def _after_training(self, sets: Store) -> None:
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        return tags

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """A fit only rebinds attributes and alters no published object, so this undoes it whole."""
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
        validate_parameters(self)
        if not isinstance(self.dim_hidden, str) and self.dim_hidden % self.num_heads:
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
        data = self._prepare(X, y, sample_weight, X_val, y_val, first, incremental)
        net, training = self._start(data, incremental) if first else self._resume(data)
        validation = None
        if data.validation is not None:
            validation = self._examples(data.validation, net.model_.encoding, net.model_.seed)
        trainer = self._trainer(net, data, incremental)
        with trainer.running():
            dataset = trainer.split(training, validation)
            stack = trainer.fit_paths(dataset, training)
            trainer.train(dataset)
            calibration = trainer.calibrate(stack, dataset, training)
        model = replace(
            net.model_,
            schema=data.schema,
            recipe=asdict(data.recipe),
            history=net.history,
            path_weights=path_weights(calibration.shares),
            noise=calibration.noise,
        )
        may_limit = first and stack is not None
        model = with_sizes_seen(model, training.sets, may_limit)
        if may_limit:
            model.encoding = data.job.processes.broadcast(model.encoding)
        is_predictor = self._embedding_width() is None
        if is_predictor and (first or not incremental):
            model.reference = choose_reference(model, training)
        if is_predictor:
            judged = validation if validation and calibration.held_out else training
            model.schema = self._with_predictions(model, judged.sets, calibration.held_out)
        if is_predictor and not incremental:
            warn_if_constant(calibration, training)
        self._publish(model, net)
        if not incremental:
            self._after_training(training.sets)
        trainer.discard_checkpoint()

    def _with_predictions(
        self, model: FittedModel, sets: Store, held_out: tuple[np.ndarray, np.ndarray] | None
    ) -> Schema:
        """Predictions for held-out sets are the most like those to come."""
        rows, responses = held_out or sample_responses(model, sets)
        seen = summarise_predictions(self._watched(responses), sets.take(rows))
        return replace(model.schema, predictions=seen)

    def _prepare(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        X_val: Any,
        y_val: Any,
        first: bool,
        incremental: bool,
    ) -> _Prepared:
        """Check all the input, order it, and resolve the parameters."""
        owner, device = type(self).__name__, resolve_device(self.device)
        limit = TimeLimit(None if incremental else self.max_time)
        if first:
            sets, schema = read_for_fit(
                X,
                categorical_features=self.categorical_features,
                text_features=self.text_features,
                owner=owner,
                ids_as_categories=True,
            )
        else:
            sets = read_for_predict(X, self._model.schema, owner=owner)
            schema = self._model.schema.having_seen(sets)
        _, target, weights = self._with_target(sets, y, sample_weight, "y", first)
        validation = self._read_validation(X_val, y_val, schema)
        if validation is not None and is_regressor(self):
            assert target is not None and validation.target is not None
            check_validation_target(target.values, validation.target.values)

        order = canonical_order(sets, target, weights, rescale=not incremental)
        ordered = None if target is None else target.take(order.rows)
        training = _Input(order.sets, ordered, order.weights).within(limit)
        digest = order.digest
        if validation is not None:
            digest += canonical_order(*validation, rescale=True).digest
        seed = None if first else self._model.seed
        job = Job(owner, self._parameters(), digest, device, seed)
        recipe = self._recipe(training, validation is not None, job, first, incremental)
        for checked in [sets] if validation is None else [sets, validation.sets]:
            cap = _rows_read(recipe, sets) if checked.is_history else None
            sizes = np.clip([table.sizes for table in checked.tables], 0, cap).sum(0)
            check_full_attention(recipe.block, recipe.num_blocks, sizes)
        return _Prepared(schema, training, validation, recipe, job, limit)

    def _read_validation(self, X_val: Any, y_val: Any, schema: Schema) -> _Input | None:
        if X_val is None:
            if y_val is not None:
                raise ValueError("y_val was passed without X_val. Pass both, or neither.")
            return None
        sets = read_for_predict(X_val, schema, owner=type(self).__name__, name="X_val")
        return self._with_target(sets, y_val, None, "y_val", False)

    def _with_target(self, sets: Store, y: Any, weights: Any, name: str, first: bool) -> _Input:
        target = self._read_target(y, sets, name, first)
        weights = targets.read_weights(weights, sets)
        advice = self._advice_on_wild_targets()
        if advice and target is not None:
            warn_of_wild_targets(target.values, weights, sets, name, advice)
        return _Input(sets, target, self._weigh(target, weights))

    def _start(self, data: _Prepared, incremental: bool) -> tuple[SetNet, Examples]:
        """Learn the encoding and the target's scale, and draw the first weights."""
        sets, recipe = data.training.sets, data.recipe
        seed = data.job.draw_seed()
        encoding = self._fit_encoding(data.training, recipe, incremental)
        training = self._examples(data.training, encoding, seed)
        objective = self._make_objective(training.target, training.weights)
        if incremental:
            objective.expect_variation()
        width = self._embedding_width()
        spec = network_spec(recipe, encoding, sets, training.target.n_outputs, width)
        module = SetModel(spec, seed).to(data.job.device)
        model = FittedModel(data.schema, encoding, module, objective, asdict(recipe), seed, [])
        return build_net(model), training

    def _fit_encoding(self, training: _Input, recipe: Recipe, incremental: bool) -> Encoding:
        # A column that is constant in the first call of partial_fit may vary in the next.
        options = {"statistics": recipe.architecture == "auto", "keep_constant": incremental}
        sets, target, _ = training
        if not sets.is_history:
            return SetsEncoding.fit(sets, target, **options)
        alone = incremental or not recipe.early_stopping or self._embedding_width() is not None
        return HistoryEncoding.fit(
            sets, target, n_read=_rows_read(recipe, sets), networks_alone=alone, **options
        )

    def _resume(self, data: _Prepared) -> tuple[SetNet, Examples]:
        """A copy of our net, which stays as it is until the fit has succeeded."""
        model, device, dropout = self._model, data.job.device, data.recipe.dropout
        training = self._examples(data.training, model.encoding, model.seed)
        if device == model.device and dropout == model.module.spec.dropout:
            return self.net_.copy(), training
        state = model_state(model)  # it is built anew, and its optimizer starts afresh
        state["spec"]["dropout"] = dropout
        return build_net(model_from_state(state, device)), training

    def _examples(self, given: _Input, encoding: Encoding, seed: int) -> Examples:
        sets, target, weights = given
        if target is None:
            target = self._own_target(sets, encoding, seed)
        return Examples(sets, target, weights)

    def _trainer(self, net: SetNet, data: _Prepared, incremental: bool) -> Trainer:
        return Trainer(
            net,
            data.recipe,
            data.job.processes,
            list(self.callbacks or []),
            int(self.verbose),
            None if incremental else data.job.checkpoint(data.recipe, len(net.history)),
            incremental,
            data.limit,
            has_auto_epochs=self.max_epochs == "auto",
        )

    def _parameters(self) -> dict[str, Any]:
        # get_params would miss those that a subclass leaves out of its signature.
        return {name: getattr(self, name) for name in self._parameter_constraints}

    def _recipe(
        self, training: _Input, validated: bool, job: Job, first: bool, incremental: bool
    ) -> Recipe:
        sets, target, _ = training
        params = self._parameters()
        has_auto_blocks = params["architecture"] == params["num_blocks"] == "auto"
        if first and incremental and has_auto_blocks and not sets.flat:
            params["num_blocks"] = 1  # later sets may be larger
        if not first:
            params = parameters.keep_structure(params, self._model.recipe, sets.is_history)
        sizes = np.array([table.sizes for table in sets.tables])
        n_outputs = 1 if target is None else target.n_outputs
        facts = Facts(sizes, sets.width, sets.is_history, validated, n_outputs, sets.sets_per_row)
        hardware = Hardware(job.device, torch.get_num_threads() * job.processes.size)
        return job.processes.broadcast(resolve_recipe(params, facts, hardware))


def _rows_read(recipe: Recipe, sets: Store) -> int | None:
    return rows_read(recipe, max(int(table.sizes.max()) for table in sets.tables))
