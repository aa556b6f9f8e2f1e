"""Training the rare-element path. Each member leaves out one fold, so every set can judge it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sksets._model import Classes, NetworkSpec, Objective, RarePath
from sksets._runtime import FittedModel, send
from sksets._training.batches import EvaluationBatches, SetDataset
from sksets._training.costs import rare_seconds
from sksets._training.optimizer import schedule

_HIDDEN, _MAX_LEVELS = 32, 256
# Scores that count per set, over all the detectors. With few, a detector can stall on the wrong
# elements, and with all of them it learns only the mean.
_TOP_SCORES, _MIN_TOP_SCORES = 64, 4
_LR, _WEIGHT_DECAY = 0.04, 0.2
_STEPS, _MIN_BATCH, _MAX_BATCH = 500, 8, 32
_MIN_EPOCHS, _MAX_EPOCHS = 2, 20
_BUDGET = 8.0  # seconds over all epochs, unless the fewest epochs need more


def fit_rare_path(
    model: FittedModel,
    dataset: SetDataset,
    max_seconds: float,
    is_promising: Callable[[np.ndarray, Tensor], bool],
) -> RarePath | None:
    """`dataset` has a row of weights per fold. The members go by direction, and then by fold.

    Halfway, `is_promising` gets some sets and their latest outputs, and may end the attempt.
    """
    n_sets = len(dataset)
    batch_size = int(np.clip(n_sets * _MAX_EPOCHS // _STEPS, _MIN_BATCH, _MAX_BATCH))
    passes = min(_BUDGET, max_seconds) / rare_seconds(dataset.sizes, model.module.spec).sum()
    epochs = np.clip(round(min(_STEPS * batch_size / n_sets, passes)), _MIN_EPOCHS, _MAX_EPOCHS)
    orders = (np.random.default_rng([model.seed, e]).permutation(n_sets) for e in range(epochs))
    steps = [s for order in orders for s in np.split(order, range(batch_size, n_sets, batch_size))]

    mix = _directions(model.objective).repeat_interleave(len(dataset.weights), 0)
    path = _draw_path(model.module.spec, mix, model.seed).to(model.device)
    decayed, others = (
        [path.weight, path.embeddings, path.readout],
        [path.bias, path.mix, path.offset],
    )
    for tensor in decayed + others:
        tensor.requires_grad_()
    groups: list[dict[str, Any]] = [{"params": decayed}, {"params": others, "weight_decay": 0.0}]
    optimizer = torch.optim.AdamW(groups, _LR, (0.9, 0.95), weight_decay=_WEIGHT_DECAY, fused=True)
    latest = mix.new_zeros(len(mix), n_sets, mix.shape[2], device=model.device)
    for step, chosen in enumerate(steps):
        if step == len(steps) // 2 and step > 1:
            recent = np.unique(np.concatenate(steps[step // 2 : step]))
            if not is_promising(recent, latest.cpu()[:, recent].double()):
                return None
        for group in optimizer.param_groups:
            group["lr"] = _LR * schedule((step + 0.5) / len(steps))
        # No element is sampled away, so a step is read in parts of bounded memory.
        batches = EvaluationBatches(dataset.subset(chosen))
        for (part, y), positions in zip(batches, batches.parts, strict=True):
            assert part.weights is not None
            outputs = path(part)
            latest[:, send(chosen[positions], model.device)] = outputs.detach()
            losses = model.objective.losses(outputs, y).unflatten(0, (-1, len(part.weights)))
            ((losses * part.weights).mean() * (len(part) / min(batch_size, n_sets))).backward()
        optimizer.step()
        optimizer.zero_grad()
    for tensor in decayed + others:
        tensor.requires_grad_(False)
    return path


@torch.no_grad()
def member_outputs(path: RarePath, dataset: SetDataset) -> Tensor:
    """(M, n_sets, n_outputs), on the CPU."""
    batches = EvaluationBatches(dataset)
    outputs = torch.cat([path(batch).cpu() for batch, _ in batches], 1)
    return outputs[:, batches.order.argsort()].double()


def _directions(objective: Objective) -> Tensor:
    """(n_directions, n_detectors, n_outputs): a rare element may raise an output or lower it.

    A member that could do both would use the wrong one to memorise its sets.
    """
    raising = torch.eye(len(objective.base), dtype=torch.float32)
    if not isinstance(objective, Classes):
        return torch.stack([raising, -raising])
    return raising[:, None] if len(raising) == 2 else raising[None]


def _draw_path(spec: NetworkSpec, mix: Tensor, seed: int) -> RarePath:
    n_members, n_detectors, _ = mix.shape
    rng, path = torch.Generator().manual_seed(seed), RarePath()

    def normal(*shape: int) -> Tensor:
        return torch.randn(n_members, *shape, generator=rng, dtype=torch.float32)

    width = n_detectors + _HIDDEN
    n_levels = [n for shape in spec.tables for n in shape.n_levels]
    scales = [(s.n_numbers + len(s.n_levels)) ** -0.5 for s in spec.tables]
    path.weight = torch.cat(
        [normal(s.n_numbers, width) * scale for s, scale in zip(spec.tables, scales, strict=True)],
        1,
    )
    path.embeddings = normal(len(n_levels), min(max(n_levels, default=0), _MAX_LEVELS), width)
    path.embeddings *= min(scales)
    path.weight[..., :n_detectors] = path.embeddings[..., :n_detectors] = 0
    path.bias = path.weight.new_zeros(n_members, len(spec.tables), width)
    path.readout = normal(_HIDDEN, n_detectors) * 0.1 / _HIDDEN**0.5
    path.mix, path.offset = mix, mix.new_zeros(n_members, 1, spec.n_outputs)
    path.n_top = torch.tensor([max(_MIN_TOP_SCORES, _TOP_SCORES // n_detectors)])
    return path
