"""The steps of a fit, which all the estimators share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils import Tags

from sksets._constraints import validate_parameters
from sksets._data import (
    Schema,
    Store,
    check_validation_target,
    read_for_fit,
    read_for_predict,
    warn_of_wild_targets,
)
from sksets._encoding import Encoding
from sksets._estimators import parameters, targets
from sksets._estimators.fitted import FittedState
from sksets._estimators.job import Job
from sksets._model import NetworkSpec, Objective
from sksets._paths import path_weights
from sksets._persistence import model_from_state, model_state
from sksets._runtime import (
    FittedModel,
    SetModel,
    model_type,
    ordinary_torch,
    resolve_device,
    threads,
)
from sksets._targets import Target
from sksets._training import (
    Calibration,
    Examples,
    Recipe,
    SetNet,
    TimeLimit,
    Trainer,
    build_net,
    canonical_order,
    network_spec,
    warn_if_constant,
    with_sizes_seen,
)


class Input(NamedTuple):
    """Checked sets. `target` is None where the estimator makes its own target."""

    sets: Store
    target: Target | None
    weights: np.ndarray

    def within(self, limit: TimeLimit) -> "Input":
        """The first sets, if there is no time to encode them all."""
        count = limit.sets_to_encode(self.sets.sizes, self.sets.width)
        if count == len(self.sets):
            return self
        rows = slice(count)
        target = None if self.target is None else self.target.take(rows)
        weights = self.weights[rows]
        return Input(self.sets.take(rows), target, weights / weights.mean())


class _Prepared(NamedTuple):
    schema: Schema
    training: Input  # in canonical order
    validation: Input | None
    recipe: Recipe
    job: Job
    limit: TimeLimit


class Finished(NamedTuple):
    """A fit whose networks are trained and calibrated."""

    training: Examples
    validation: Examples | None
    calibration: Calibration
    job: Job
    first: bool
    incremental: bool
    has_paths: bool


class Fitting(FittedState):
    """Subclasses supply the target, the loss and the outputs."""

    _parameter_constraints: ClassVar[dict[str, Any]] = parameters.CONSTRAINTS
    # The fitted attributes that describe the target, which are stored with the model.
    _target_attributes: ClassVar[tuple[str, ...]] = ()
    _trainer_type: ClassVar[type[Trainer]] = Trainer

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
            path_weights=path_weights(calibration.shares, net.module_.spec),
            noise=calibration.noise,
        )
        run = Finished(
            training, validation, calibration, data.job, first, incremental, stack is not None
        )
        model = self._complete(model, run)
        if self._embedding_width() is None and not incremental:
            warn_if_constant(calibration, training)
        self._publish(model, net)
        if not incremental:
            self._after_training(training.sets)
        trainer.discard_checkpoint()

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
                categorical_features=self._among_features(self.categorical_features),
                text_features=self._among_features(self.text_features),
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
        training = Input(order.sets, ordered, order.weights).within(limit)
        digest = order.digest
        if validation is not None:
            digest += canonical_order(*validation, rescale=True).digest
        seed = None if first else self._model.seed
        job = Job(owner, self._parameters(), digest, device, seed)
        recipe = self._recipe(training, validation is not None, job, first, incremental)
        for checked in [sets] if validation is None else [sets, validation.sets]:
            self._check_attention(recipe, sets, checked)
        return _Prepared(schema, training, validation, recipe, job, limit)

    def _read_validation(self, X_val: Any, y_val: Any, schema: Schema) -> Input | None:
        if X_val is None:
            if y_val is not None:
                raise ValueError("y_val was passed without X_val. Pass both, or neither.")
            return None
        sets = read_for_predict(X_val, schema, owner=type(self).__name__, name="X_val")
        return self._with_target(sets, y_val, None, "y_val", False)

    def _among_features(self, chosen: Any) -> Any:
        """A choice among the columns of X, as one among the columns that the model reads."""
        return chosen

    def _with_target(self, sets: Store, y: Any, weights: Any, name: str, first: bool) -> Input:
        target = self._read_target(y, sets, name, first)
        weights = targets.read_weights(weights, sets)
        advice = self._advice_on_wild_targets()
        if advice and target is not None:
            warn_of_wild_targets(target.values, weights, sets, name, advice)
        return Input(sets, target, self._weigh(target, weights))

    def _start(self, data: _Prepared, incremental: bool) -> tuple[SetNet, Examples]:
        """Learn the encoding and the target's scale, and draw the first weights."""
        sets, recipe = data.training.sets, data.recipe
        seed = data.job.draw_seed()
        encoding = self._fit_encoding(data.training, recipe, incremental)
        training = self._examples(data.training, encoding, seed)
        objective = self._objective_for(training.target, training.weights)
        if incremental:
            objective.expect_variation()
        spec = self._network_spec(recipe, encoding, sets, training.target)
        module = SetModel(spec, seed).to(data.job.device)
        model = model_type(spec)(data.schema, encoding, module, objective, asdict(recipe), seed, [])
        return build_net(model), training

    def _fit_encoding(self, training: Input, recipe: Recipe, incremental: bool) -> Encoding:
        raise NotImplementedError

    def _objective_for(self, target: Target, weights: np.ndarray) -> Objective:
        return self._make_objective(target, weights)

    def _network_spec(
        self, recipe: Recipe, encoding: Encoding, sets: Store, target: Target
    ) -> NetworkSpec:
        return network_spec(recipe, encoding, sets, target.n_outputs, self._embedding_width())

    def _resume(self, data: _Prepared) -> tuple[SetNet, Examples]:
        """A copy of our net, which stays as it is until the fit has succeeded."""
        model, device, dropout = self._model, data.job.device, data.recipe.dropout
        training = self._examples(data.training, model.encoding, model.seed)
        if device == model.device and dropout == model.module.spec.dropout:
            return self.net_.copy(), training
        state = model_state(model)  # it is built anew, and its optimizer starts afresh
        state["spec"]["dropout"] = dropout
        return build_net(model_from_state(state, device)), training

    def _examples(self, given: Input, encoding: Encoding, seed: int) -> Examples:
        sets, target, weights = given
        if target is None:
            target = self._own_target(sets, encoding, seed)
        return Examples(sets, target, weights)

    def _trainer(self, net: SetNet, data: _Prepared, incremental: bool) -> Trainer:
        return self._trainer_type(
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
        self, training: Input, validated: bool, job: Job, first: bool, incremental: bool
    ) -> Recipe:
        raise NotImplementedError

    def _check_attention(self, recipe: Recipe, training: Store, checked: Store) -> None:
        """Refuse sets that are too large for the networks to train on."""
        raise NotImplementedError

    def _complete(self, model: FittedModel, run: Finished) -> FittedModel:
        """Add what the model keeps of its training sets."""
        return with_sizes_seen(model, run.training.sets, may_limit=False)
