"""Training a model with an output per element. Hold-outs and folds still go by sets."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sksets._data import Store, expand
from sksets._encoding import ElementEncoding, Encoded, Pieces
from sksets._model import SetBatch, send
from sksets._paths import N_FOLDS, PathData, Stack, applicable
from sksets._runtime import ElementSource
from sksets._targets import ElementTarget
from sksets._training import time_limit
from sksets._training.batches import SetDataset
from sksets._training.budget import Budget, Hardware
from sksets._training.calibration import UNCALIBRATED, Calibration, weigh
from sksets._training.examples import Examples
from sksets._training.recipe import Facts, Recipe, resolve_recipe
from sksets._training.splits import assign_folds, choose_held_out, usable_groups
from sksets._training.trainer import Trainer

_MAX_PIECE = 256  # elements. Training cuts a larger set up
_LARGEST_SET_FOR_SAB = 64
_BATCH_ELEMENTS = 512
_MIN_STEPS_PER_EPOCH = 4
_ELEMENTS_PER_SET = 12  # that earn as much of the budget as one labelled set does
_MAX_PATH_ELEMENTS = 20_000  # the other paths matter where data is small
_MEMBERS = 2
_MAX_MEMBERS, _EPOCHS_PER_MEMBER = 6, 40
_MIN_EPOCHS, _MIN_STEPS = 4, 60
_MAX_EPOCHS = 40
_MIN_SETS_TO_HOLD_OUT = 8
_MIN_ELEMENTS_TO_HOLD_OUT = 20


def resolve_element_recipe(
    params: Mapping[str, Any],
    sets: Store,
    n_outputs: int,
    has_coordinates: bool,
    hardware: Hardware,
) -> Recipe:
    """Every element is an example, so there are more and smaller steps than for whole sets."""
    values = dict(params)

    def resolve(name: str, default: Any) -> Any:
        values[name] = default if values[name] == "auto" else values[name]
        return values[name]

    n_elements, largest = int(sets.sizes.sum()), int(sets.sizes.max())
    size = min(sets.sizes.mean(), resolve("max_set_size", _MAX_PIECE) or largest)
    resolve("block", "sab" if has_coordinates or largest <= _LARGEST_SET_FOR_SAB else "isab")
    resolve("num_blocks", 2 * (largest > 1))
    is_enough = len(sets) >= _MIN_SETS_TO_HOLD_OUT and n_elements >= _MIN_ELEMENTS_TO_HOLD_OUT
    resolve("early_stopping", is_enough)
    per_step = min(_BATCH_ELEMENTS, n_elements / _MIN_STEPS_PER_EPOCH)
    n_steps = n_elements / size / resolve("batch_size", math.ceil(per_step / size))

    budget = Budget.choose(
        n_elements // _ELEMENTS_PER_SET, sets.width, hardware, values["max_time"]
    )
    passes = budget.elements / n_elements
    affordable = int(np.clip(passes / _EPOCHS_PER_MEMBER, _MEMBERS, _MAX_MEMBERS))
    resolve("n_estimators", affordable)
    epochs = min(_MAX_EPOCHS, round(passes / affordable))
    resolve("max_epochs", max(epochs, _MIN_EPOCHS, math.ceil(_MIN_STEPS / n_steps)))
    facts = Facts(sets.sizes[None], sets.width, n_outputs=n_outputs)
    return resolve_recipe(values, facts, hardware)


class ElementDataset(SetDataset):
    """Some pieces, with a weight for each and each member. The target has one for each element."""

    source: ElementSource

    def __init__(
        self, source: ElementSource, rows: np.ndarray, target: ElementTarget, weights: np.ndarray
    ):
        super().__init__(source, rows, target.elements.values[source.elements(rows)], weights)
        self.target, self.counts = target, source.pieces.n_own[rows]
        self.starts = self.counts.cumsum() - self.counts

    def subset(self, chosen: np.ndarray) -> "ElementDataset":
        return ElementDataset(self.source, self.rows[chosen], self.target, self.weights[:, chosen])

    def output_rows(self, positions: np.ndarray) -> np.ndarray:
        return expand(self.starts[positions], self.counts[positions])

    def output_weights(self, positions: np.ndarray) -> np.ndarray:
        """(n_members, n_elements)."""
        shares = self.target.shares[self.source.elements(self.rows[positions])]
        return self.weights[:, positions].repeat(self.counts[positions], axis=1) * shares

    def batch(
        self, positions: np.ndarray, cap: int | None = None, rng: np.random.Generator | None = None
    ) -> tuple[SetBatch, Tensor]:
        batch, device = self.source.batch(self.rows[positions]), self.source.device
        batch.weights = send(self.output_weights(positions).astype(np.float32), device)
        return batch, send(self.y[self.output_rows(positions)], device)


class ElementTrainer(Trainer):
    def split(self, examples: Examples, validation: Examples | None) -> ElementDataset:
        model, target = self.net.model_, examples.target
        assert isinstance(model.encoding, ElementEncoding) and isinstance(target, ElementTarget)
        encoded = _encode(model.encoding, examples.sets)
        pieces = self._pieces(model.encoding, encoded, target)
        source = ElementSource(encoded, pieces, self.net.current_run().limits, model.device)
        held_out = np.zeros((self.recipe.n_estimators, len(examples.sets)), bool)
        if self.wants_validation:
            fraction = self.recipe.validation_fraction
            held_out = choose_held_out(examples, len(held_out), fraction, model.seed)

        def dataset(mask: np.ndarray) -> ElementDataset:
            weights = (mask * examples.weights)[:, pieces.sets]
            rows = np.flatnonzero(mask[:, pieces.sets].any(0))
            return ElementDataset(source, rows, target, weights[:, rows] / weights[:, rows].mean())

        training = dataset(~held_out)
        training.validation = self._within_time(dataset(held_out)) if held_out.any() else None
        self.check_watched(training)
        return training

    def fit_paths(self, dataset: SetDataset, examples: Examples) -> Stack | None:
        """To the paths, each element is a set. They get the elements of the first pieces."""
        assert isinstance(dataset, ElementDataset)
        if not self._selects(dataset):
            return None
        source, spec, target = dataset.source, self.net.module_.spec, dataset.target
        paths = applicable(examples.sets, spec)
        n_elements = min(
            [
                len(target.shares),
                _MAX_PATH_ELEMENTS,
                *(path.max_sets(spec) for path in paths.values()),
            ]
        )
        for path in paths.values():
            seconds = path.seconds(np.ones(n_elements), spec)
            n_elements = self.limit.affordable(seconds, time_limit.EACH_PATH)
        rows = np.flatnonzero(source.pieces.n_own.cumsum() <= n_elements)
        elements, sets = (
            source.elements(rows),
            source.pieces.sets[rows].repeat(source.pieces.n_own[rows]),
        )
        stack = Stack(len(elements), spec.n_outputs)
        folds = assign_folds(examples.sets, N_FOLDS)[sets]
        weights = torch.tensor(examples.weights[sets] * target.shares[elements])
        if len(np.unique(folds)) < 2:
            return stack
        data = PathData(
            spec=spec,
            objective=self._cpu_objective(),
            y=torch.tensor(target.elements.values[elements]),
            weights=weights / weights.mean(),
            recency_weights=weights / weights.mean(),
            sizes=np.ones(len(elements), int),
            folds=folds,
            groups=_units(examples, sets),
            statistics=source.statistics(rows),
            earlier_outputs=partial(stack.total, stack.out_of_fold, len(elements)),
            device=source.device,
            seed=self.net.model_.seed,
            max_seconds=time_limit.EACH_PATH * self.limit.seconds,
        )
        for name, path in paths.items():
            stack.try_path(name, path, data)
        return stack

    def _calibration(self, stack: Stack, dataset: SetDataset, examples: Examples) -> Calibration:
        validation = dataset.validation
        assert isinstance(validation, ElementDataset)
        pieces = validation.source.pieces
        stops = pieces.n_own.cumsum()
        held_out = validation.subset(stops[validation.rows] <= stack.n_sets)
        if not len(held_out):
            return UNCALIBRATED
        rows = expand(stops[held_out.rows] - held_out.counts, held_out.counts)
        found, _ = weigh(
            self._cpu_objective(),
            stack,
            next(self.net.forward_iter(held_out)).double(),
            {name: outputs[rows] for name, outputs in stack.out_of_fold.items()},
            held_out.y,
            held_out.output_weights(np.arange(len(held_out))).max(0),
            _units(examples, pieces.sets[held_out.rows].repeat(held_out.counts)),
        )
        return found

    def _pieces(self, encoding: ElementEncoding, encoded: Encoded, target: ElementTarget) -> Pieces:
        """A large set is cut at random, or into tiles. A choice keeps a sample of the others."""
        if encoding.geometry is not None and not target.is_choice:
            return encoding.pieces(encoded)
        sizes, limit = encoded.sizes, self.recipe.max_set_size or encoded.sizes.max()
        rng, starts, parts = np.random.default_rng(self.net.model_.seed), sizes.cumsum() - sizes, {}
        for j in np.flatnonzero(sizes > limit).tolist():
            order = rng.permutation(sizes[j])
            cut = np.array_split(order, math.ceil(sizes[j] / limit))
            if target.is_choice:
                is_chosen, opens = target.elements.values[starts[j] + order].T
                cut = [
                    np.sort(order[np.argsort(-is_chosen - opens, kind="stable")[: max(limit, 2)]])
                ]
            parts[j] = [(places, len(places)) for places in cut]
        return Pieces.from_parts(sizes, parts)


def _encode(encoding: ElementEncoding, sets: Store) -> Encoded:
    parts = [encoding.encode(batch, np.float32) for batch in sets.batches(encoding.batch_size)]
    return Encoded.joined(parts)


def _units(examples: Examples, sets: np.ndarray) -> np.ndarray | None:
    """What counts as one independent example, given each element's set. None for each element."""
    groups = usable_groups(examples.sets)
    assert isinstance(examples.target, ElementTarget)
    if groups is not None:
        return groups[sets]
    return sets if examples.target.is_choice else None
