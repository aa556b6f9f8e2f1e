"""Turning "auto" parameters into values, from a few facts about the training sets."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
import torch

from sksets._encoding import Encoding, HistoryEncoding
from sksets._model import Constants, InputShape, NetworkSpec
from sksets._runtime import has_fast_bfloat16

_LARGEST_SET_FOR_SAB = 48  # about where inducing points become the cheaper block
_MIN_SETS_TO_HOLD_OUT = 20
_MIN_HELD_OUT = 32  # over all members
_SET_OVERHEAD = 8  # what a set costs beyond its elements, in elements
_MIN_SAMPLED_SIZE, _AMPLE_SAMPLE = 64, 96
_LARGE_SET = 64  # in smaller sets, attention finds a rare element by itself
_EPOCHS_PER_MEMBER = 16  # beyond this many, another member helps more than more epochs
_MIN_EPOCHS, _MAX_EPOCHS = 12, 30
_MIN_STEPS = 60  # tiny data needs more epochs for the optimizer to get anywhere
_MAX_MEMBERS = 8
_MIN_BFLOAT16_PRODUCT = 2**22  # multiplications in one layer, per batch
# The budget grows more slowly than the data, so small data gets many passes and large data few.
# These three were tuned on the benchmark tasks, for fits of seconds to two minutes on two cores.
_BUDGET_SCALE, _BUDGET_EXTRA_SETS, _BUDGET_GROWTH = 13_000, 100, 0.7
_COLUMNS_PER_NETWORK = 500  # reading this many columns costs as much as the rest of the network
# Histories are many, alike and noisy, and the kernel path reads all their rows. So the networks get
# few epochs and few rows. These were tuned on the benchmark tasks with cutoffs.
_HISTORY_STEPS, _MIN_HISTORY_EPOCHS = 500, 4
_HISTORY_MEMBERS = {1000: 8, 5000: 4, math.inf: 2}  # up to so many sets
_LATEST_ROWS, _MIN_LATEST_ROWS = 32, 6  # over all tables, and in each
_HISTORY_PASSES = 8  # that the budget must afford, over all members and epochs
_ROW_WIDTH = 3 / 8  # of dim_hidden


@dataclass(frozen=True)
class Recipe:
    """The estimator's parameters, with no "auto" left."""

    architecture: str
    block: str
    dim_hidden: int
    num_heads: int
    num_blocks: int
    num_inds: int
    num_seeds: int
    ln: bool
    dropout: float
    n_estimators: int
    lr: float
    max_epochs: int
    batch_size: int
    weight_decay: float
    early_stopping: bool
    validation_fraction: float
    max_set_size: int | None
    precision: str
    compile: bool


class Facts(NamedTuple):
    """All that the recipe knows of the training sets."""

    sizes: np.ndarray  # (n_tables, n_sets)
    n_columns: int
    is_history: bool = False
    has_validation: bool = False


def resolve_recipe(params: Mapping[str, Any], facts: Facts, device: torch.device) -> Recipe:
    values = {field.name: _plain(params[field.name]) for field in fields(Recipe)}

    def resolve(name: str, default: Any) -> Any:
        if values[name] == "auto":
            values[name] = default
        return values[name]

    paper = values["architecture"] == "paper"
    sizes, n_columns, is_history, has_validation = facts
    if is_history:
        _resolve_history(resolve, sizes, paper)
        sizes = np.clip(sizes, 0, values["max_set_size"])
    n_sets, largest = sizes.shape[1], int(sizes.sum(0).max())
    resolve("block", "sab" if largest <= _LARGEST_SET_FOR_SAB else "isab")
    resolve("num_blocks", 2 if paper or largest > 1 else 0)
    resolve("ln", not paper)
    resolve("lr", 2e-3 if paper else 3e-3)
    resolve("weight_decay", 0.01 if paper else 0.2)
    resolve("early_stopping", has_validation or n_sets >= _MIN_SETS_TO_HOLD_OUT)
    batch_size = resolve("batch_size", min(512, max(32, 2 ** round(math.log2(0.8 * n_sets**0.5)))))

    budget = _work_budget(n_sets) / (1 + n_columns / _COLUMNS_PER_NETWORK)
    cap = None if paper else _affordable_size(sizes, budget / _MIN_EPOCHS, _MIN_SAMPLED_SIZE)
    if cap and cap > _AMPLE_SAMPLE and has_large_sets(sizes.sum(0)):
        cap = max(_AMPLE_SAMPLE, cap // 3)  # which pays for the rare-element path
    cap = resolve("max_set_size", cap)
    elements = float(np.minimum(sizes, cap or largest).sum())
    passes = budget / (elements + _SET_OVERHEAD * n_sets)
    needed = math.ceil(_MIN_HELD_OUT / (n_sets * values["validation_fraction"]))
    affordable = min(_MAX_MEMBERS, max(needed, round(passes / _EPOCHS_PER_MEMBER)))
    members = resolve("n_estimators", 1 if paper else affordable)
    epochs = min(_MAX_EPOCHS, max(_MIN_EPOCHS, round(passes / (1 if paper else affordable))))
    resolve("max_epochs", max(epochs, math.ceil(_MIN_STEPS / math.ceil(n_sets / batch_size))))

    product = elements * min(1, batch_size / n_sets) * members * values["dim_hidden"] ** 2
    # On the CPU, bfloat16 compiles a kernel per shape, and several tables make too many.
    has_few_shapes = len(sizes) == 1 and not is_history
    worthwhile = device.type == "cuda" or (product >= _MIN_BFLOAT16_PRODUCT and has_few_shapes)
    resolve("precision", "bfloat16" if worthwhile and has_fast_bfloat16(device) else "float32")
    return Recipe(**values)


def has_large_sets(sizes: np.ndarray) -> bool:
    """Whether the rare-element path is worth fitting."""
    return bool(np.quantile(sizes, 0.75) > _LARGE_SET)


def _resolve_history(resolve: Callable[[str, Any], Any], sizes: np.ndarray, paper: bool) -> None:
    n_sets = sizes.shape[1]
    batch_size = resolve("batch_size", min(512, max(32, 2 ** round(math.log2(n_sets**0.5)))))
    steps = math.ceil(n_sets / batch_size)
    epochs = min(_MAX_EPOCHS, max(_MIN_HISTORY_EPOCHS, math.ceil(_HISTORY_STEPS / steps)))
    resolve("max_epochs", max(epochs, math.ceil(_MIN_STEPS / steps)))
    members = next(count for most, count in _HISTORY_MEMBERS.items() if n_sets <= most)
    resolve("n_estimators", 1 if paper else members)
    wanted = max(_MIN_LATEST_ROWS, _LATEST_ROWS // len(sizes))
    affordable = _affordable_size(sizes, _work_budget(n_sets) / _HISTORY_PASSES, _MIN_LATEST_ROWS)
    resolve("max_set_size", min(wanted, affordable or wanted))
    resolve("num_blocks", 2 if paper else 1)
    resolve("lr", 2e-3 if paper else 1e-2)


def network_spec(
    recipe: Recipe, encoding: Encoding, sizes: np.ndarray, n_outputs: int, n_components: int | None
) -> NetworkSpec:
    names = {field.name for field in fields(NetworkSpec)}
    # One huge set should not decide what is typical.
    typical = np.minimum(sizes, 4 * np.quantile(sizes, 0.9)).astype(float)
    *tables, features = (InputShape(*shape) for shape in encoding.shapes)
    is_narrow = isinstance(encoding, HistoryEncoding) and recipe.architecture == "auto"
    row_width = recipe.num_heads * math.ceil(_ROW_WIDTH * recipe.dim_hidden / recipe.num_heads)
    return NetworkSpec(
        **{name: value for name, value in vars(recipe).items() if name in names},
        constants=Constants.default(),
        tables=tables,
        features=features,
        n_statistics=encoding.n_statistics,
        n_outputs=n_outputs,
        typical_size=max(1.0, float(np.sqrt(np.mean(typical**2)))),
        n_components=n_components,
        row_width=row_width if is_narrow else None,
        n_timing=encoding.n_timing,
    )


def _work_budget(n_sets: int) -> float:
    """Elements to process in a fit, over all members and epochs."""
    return _BUDGET_SCALE * (n_sets + _BUDGET_EXTRA_SETS) ** _BUDGET_GROWTH


def _affordable_size(sizes: np.ndarray, elements_per_epoch: float, least: int) -> int | None:
    """The largest limit on the rows per table that keeps an epoch in budget, if one is needed."""
    ordered = np.sort(sizes, axis=None)
    room = elements_per_epoch - _SET_OVERHEAD * sizes.shape[1]
    limits = (room - (ordered.cumsum() - ordered)) / np.arange(len(ordered), 0, -1)
    limit = max(least, int(limits.max()))
    return limit if limit < ordered[-1] else None


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
