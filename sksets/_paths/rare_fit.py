"""Training the rare-element path. Each member holds out one fold, so every set can judge it.

The members go by direction, and then by fold.
"""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sksets._model import AdamW, NetworkSpec, Objective, schedule, send
from sksets._paths.base import N_FOLDS, Judge, PathData
from sksets._paths.rare_detectors import Detectors

_HIDDEN = 32  # units, which a member's detectors share
_MAX_LEVELS = 256  # of a category. Rarer ones count as unknown
# Scores that count per set, over all the detectors. With few, a detector can stall on the wrong
# elements, and with all of them it learns only the mean.
_TOP_SCORES = 64
_MIN_TOP_SCORES = 4  # for each detector
_LR = 0.04
_WEIGHT_DECAY = 0.2
_STEPS = 500  # that the batch size and the epochs aim at
_BATCH_SIZES = (8, 32)  # the least and the most
_EPOCHS = (2, 20)  # the least and the most
_BUDGET = 8.0  # seconds over all epochs, unless the fewest epochs need more
_MIN_SETS_TO_GIVE_UP = 500  # on fewer, a path that would help may not show it halfway
# Of an epoch, on one core of a recent server.
_SECONDS_PER_SET = 4e-4
_SECONDS_PER_ELEMENT = 1e-6
_SECONDS_PER_NUMBER = 6e-9


def epoch_seconds(sizes: np.ndarray, spec: NetworkSpec) -> np.ndarray:
    """For each set."""
    n_numbers = max(shape.n_numbers for shape in spec.tables)
    return _SECONDS_PER_SET + sizes * (_SECONDS_PER_ELEMENT + _SECONDS_PER_NUMBER * n_numbers)


def fit_detectors(detectors: Detectors, data: PathData, helps: Judge) -> Tensor | None:
    """Train them in place. It gives their out-of-fold outputs by direction, or None if it gave up.

    Most targets have no rare element, so halfway it asks whether the latest outputs help at all.
    """
    steps, device = _plan_steps(data), data.device
    optimizer = _optimizer(detectors.to(device))
    objective, y = copy.deepcopy(data.objective).to(device), data.y.to(device)
    trains_on = torch.from_numpy(data.folds != np.arange(N_FOLDS)[:, None])
    weights = (trains_on * data.weights).float().to(device)  # (N_FOLDS, n_sets)
    # Each member's outputs when it last read each set.
    latest = detectors.mix.new_zeros(len(detectors.mix), len(data), objective.n_outputs)

    for step, rows in enumerate(steps):
        if step == len(steps) // 2 and step > 1:
            recent = np.unique(np.concatenate(steps[step // 2 : step]))
            can_tell = len(recent) >= _MIN_SETS_TO_GIVE_UP
            if can_tell and not helps(_out_of_fold(latest, data.folds, recent), recent).any():
                return None
        # No element is sampled away, so a step is read in parts of bounded memory.
        for positions, batch in data.batches(rows):
            own = send(rows[positions], device)
            outputs = detectors.member_outputs(batch)
            latest[:, own] = outputs.detach()
            losses = objective.losses(outputs, y[own]).unflatten(0, (-1, N_FOLDS))
            loss = (losses * weights[:, own]).mean()
            (loss * (len(batch) / len(steps[0]))).backward()
        for group in optimizer.param_groups:
            group["lr"] = _LR * schedule((step + 0.5) / len(steps))
        optimizer.step()
        optimizer.zero_grad()

    for tensor in detectors.buffers():
        tensor.requires_grad_(False)
    with torch.no_grad():
        for positions, batch in data.batches(np.arange(len(data))):
            latest[:, send(positions, device)] = detectors.member_outputs(batch)
    detectors.cpu()
    return _out_of_fold(latest, data.folds, np.arange(len(data)))


def _out_of_fold(outputs: Tensor, folds: np.ndarray, rows: np.ndarray) -> Tensor:
    """(n_directions, n_rows, n_outputs): from all the members' outputs, those that held out."""
    by_fold = outputs.cpu().unflatten(0, (-1, N_FOLDS))
    return by_fold[:, folds[rows], rows].double()


def _plan_steps(data: PathData) -> list[np.ndarray]:
    """The rows of each step."""
    n_sets, spec, sizes = len(data), data.problem.spec, data.problem.sizes
    batch_size = int(np.clip(n_sets * max(_EPOCHS) // _STEPS, *_BATCH_SIZES))
    wanted = _STEPS * batch_size / n_sets
    affordable = min(_BUDGET, data.max_seconds) / epoch_seconds(sizes, spec).sum()
    n_epochs = int(np.clip(round(min(wanted, affordable)), *_EPOCHS))
    steps = []
    for epoch in range(n_epochs):
        order = np.random.default_rng([data.seed, epoch]).permutation(n_sets)
        steps += np.split(order, range(batch_size, n_sets, batch_size))
    return steps


def _optimizer(detectors: Detectors) -> torch.optim.Optimizer:
    decayed = [detectors.weight, detectors.embeddings, detectors.readout]
    others = [detectors.bias, detectors.mix, detectors.offset]
    for tensor in decayed + others:
        tensor.requires_grad_()
    groups: list[dict[str, Any]] = [{"params": decayed}, {"params": others, "weight_decay": 0.0}]
    return AdamW(groups, _LR, (0.9, 0.95), weight_decay=_WEIGHT_DECAY, fused=True)


def _directions(objective: Objective) -> Tensor:
    """(n_directions, n_detectors, n_outputs): a rare element may raise an output or lower it.

    A member that could do both would use the wrong one to memorise its sets.
    """
    raising = torch.eye(objective.n_outputs, dtype=torch.float32)
    if not objective.outputs_compete:
        return torch.stack([raising, -raising])
    # To raise one class is to lower the others. With two, each class is a direction.
    return raising[:, None] if len(raising) == 2 else raising[None]


def draw_detectors(data: PathData) -> dict[str, Tensor]:
    """The buffers of untrained `Detectors`."""
    spec, mix = data.problem.spec, _directions(data.objective).repeat_interleave(N_FOLDS, 0)
    n_members, n_detectors, n_outputs = mix.shape
    width = n_detectors + _HIDDEN
    rng = torch.Generator().manual_seed(data.seed)

    def normal(*shape: int) -> Tensor:
        return torch.randn(n_members, *shape, generator=rng, dtype=torch.float32)

    scales = [(shape.n_numbers + len(shape.n_levels)) ** -0.5 for shape in spec.tables]
    by_table = zip(spec.tables, scales, strict=True)
    weight = torch.cat([normal(shape.n_numbers, width) * scale for shape, scale in by_table], 1)
    n_levels = [n for shape in spec.tables for n in shape.n_levels]
    n_embedded = min(max(n_levels, default=0), _MAX_LEVELS)
    embeddings = normal(len(n_levels), n_embedded, width) * min(scales)
    # The linear maps start at zero, so that no element is favoured by chance.
    weight[..., :n_detectors] = 0
    embeddings[..., :n_detectors] = 0
    return {
        "weight": weight,
        "bias": weight.new_zeros(n_members, len(spec.tables), width),
        "embeddings": embeddings,
        "readout": normal(_HIDDEN, n_detectors) * 0.1 / _HIDDEN**0.5,
        "mix": mix,
        "offset": mix.new_zeros(n_members, 1, n_outputs),
        "n_top": torch.tensor([max(_MIN_TOP_SCORES, _TOP_SCORES // n_detectors)]),
    }
