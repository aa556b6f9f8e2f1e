"""Turning "auto" parameters into values, from a few facts about the training sets."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np

from sksets._runtime import has_fast_bfloat16
from sksets._training.budget import Budget, Hardware
from sksets._training.examples import Examples

_LARGEST_SET_FOR_SAB = 48  # about where inducing points become the cheaper block
_MIN_SETS_TO_HOLD_OUT = 20  # fewer cannot spare any
_MIN_HELD_OUT = 32  # the blend needs this many held-out sets, over all members
_AMPLE_HELD_OUT = 400  # it gains up to about this many
_MEMBERS_FOR_AMPLE = 3  # but those are worth no more members than this
_MAX_EPOCHS = 20  # small data has overfitted by then
_MAX_TIMED_EPOCHS = 60  # with a time limit, whose user wants the time used
_MIN_STEPS = 60  # tiny data needs more epochs for the optimizer to get anywhere
_LONE_STEPS = 1000  # what a single member gets, whatever the budget
_MAX_LONE_EPOCHS = 18  # unless they would take more epochs than this
_AMPLE_MEMBERS = 4  # spare work goes to this many members first
_MAX_MEMBERS = 8  # by then, every set is held out by one
_NARROW = 32  # the usual width
_WIDE = 64
_MANY_OUTPUTS = 24  # beyond these, a narrow network holds too little
_MANY_SETS = 50_000  # likewise
_MIN_SETS_TO_WIDEN = 1000  # with time to spare
_CUDA_BATCH_FACTOR = 4  # on large data, as a GPU takes as long for a small batch as for a large one
# Multiplications in one layer and batch, from which bfloat16 repays its casts.
_MIN_BFLOAT16_PRODUCT = {"cpu": 2**23, "cuda": 2**28}
_MAX_BFLOAT16_SKEW = 4  # the largest set over the median one

_MIN_SAMPLED_SIZE = 64  # a smaller sample says too little about a large set
_SAMPLED_HISTORY = 32  # rows over all tables, of sets that share them
_MIN_HISTORY_ROWS = 6  # in each table
_SHARED = 1.25  # sets per row, from which they count as sharing their rows
_READ_WITH_FULL_ATTENTION = 256  # rows of a table, unless training saw more


# Where every element is an example, there are more and smaller steps than for whole sets.
_MAX_PIECE = 256  # elements. Training cuts a larger set up
_LARGEST_PIECE_FOR_SAB = 64
_BATCH_ELEMENTS = 512
_MIN_STEPS_PER_EPOCH = 4
_ELEMENTS_PER_SET = 12  # that earn as much of the budget as one labelled set does
_ELEMENT_MEMBERS = (2, 6)  # the least and the most
_ELEMENT_EPOCHS = (4, 40)  # likewise. Work beyond those goes to another member
_MIN_ELEMENT_SETS_TO_HOLD_OUT = 8


class _Pace(NamedTuple):
    epochs_per_member: int  # beyond this many, another member helps more than more epochs
    min_epochs: int  # whatever the budget
    min_members: int


_USUAL = _Pace(12, 8, 1)
# Sets that share their rows are much alike, so one epoch does the work of several. They are also
# noisy, so the blend needs more of them held out.
_WITH_SHARED_ROWS = _Pace(10, 2, 2)

Resolve = Callable[[str, Any], Any]  # gives a parameter this value if it is "auto", and returns it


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
    max_time: float | None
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
    n_outputs: int = 1
    sets_per_row: float = 1.0  # on average. Cutoffs of one key, and candidates, share rows
    per_element: bool = False
    has_coordinates: bool = False

    @classmethod
    def of(cls, examples: Examples, validated: bool, coordinates: list[str] | None) -> Self:
        sets = examples.sets
        return cls(
            sizes=np.array([table.sizes for table in sets.tables]),
            n_columns=sets.width,
            is_history=sets.is_history,
            has_validation=validated,
            n_outputs=max(examples.target.n_outputs, 1),
            sets_per_row=sets.sets_per_row,
            per_element=coordinates is not None,
            has_coordinates=bool(coordinates),
        )


def resolve_recipe(params: Mapping[str, Any], facts: Facts, hardware: Hardware) -> Recipe:
    values = {field.name: _plain(params[field.name]) for field in fields(Recipe)}

    def resolve(name: str, default: Any) -> Any:
        if values[name] == "auto":
            values[name] = default
        return values[name]

    if facts.per_element:
        _resolve_for_elements(resolve, facts, hardware, values["max_time"])
    paper = values["architecture"] == "paper"
    sizes = facts.sizes
    n_sets = sizes.shape[1]
    is_cuda = hardware.device.type == "cuda"
    budget = Budget.choose(n_sets, facts.n_columns, hardware, values["max_time"])
    is_wide = paper or _should_be_wide(facts, budget)
    heads = values["num_heads"]
    width = resolve("dim_hidden", _round_up(_WIDE if is_wide else _NARROW, heads))
    budget = budget.at_width(width)
    shares_rows = facts.sets_per_row > _SHARED
    if shares_rows or (paper and facts.is_history):
        resolve("max_set_size", _history_rows(sizes, budget))
    if facts.is_history and values["max_set_size"] != "auto":
        sizes = np.clip(sizes, 0, values["max_set_size"])  # a prediction need read no more either
    largest = int(sizes.sum(0).max())
    resolve("block", "sab" if largest <= _LARGEST_SET_FOR_SAB else "isab")
    resolve("num_blocks", 2 if paper else int(largest > 1))
    resolve("ln", not paper)
    resolve("lr", 2e-3 if paper else 8e-3 * min(1, _NARROW / width) ** 0.5)
    resolve("weight_decay", 0.01 if paper else 0.3)
    resolve("early_stopping", facts.has_validation or n_sets >= _MIN_SETS_TO_HOLD_OUT)
    batch_size = resolve("batch_size", _power_of_two(0.8 * n_sets**0.5))

    pace = _WITH_SHARED_ROWS if shares_rows else _USUAL
    _resolve_work(resolve, sizes, budget, pace, paper, values["validation_fraction"], batch_size)

    # Only now does the device count, so it changes neither the epochs nor the members.
    is_large = (sizes.sum() if facts.per_element else n_sets) > _MANY_SETS
    if is_cuda and is_large and params["batch_size"] == "auto":
        batch_size = values["batch_size"] = batch_size * _CUDA_BATCH_FACTOR

    sizes = np.clip(sizes, 0, values["max_set_size"])
    product = sizes.sum() * min(1, batch_size / n_sets) * values["n_estimators"] * width**2
    pays = product >= _MIN_BFLOAT16_PRODUCT[hardware.device.type]
    if not is_cuda:  # where each shape compiles a kernel, and only the published model gains
        is_even = len(sizes) == 1 and sizes.max() <= _MAX_BFLOAT16_SKEW * np.median(sizes)
        pays = pays and paper and is_even and not facts.is_history
    resolve("precision", "bfloat16" if pays and has_fast_bfloat16(hardware.device) else "float32")
    return Recipe(**values)


def _resolve_for_elements(
    resolve: Resolve, facts: Facts, hardware: Hardware, max_time: float | None
) -> None:
    """What differs from whole sets. The rest is resolved as for those."""
    (sizes,) = facts.sizes
    n_elements, largest = int(sizes.sum()), int(sizes.max())
    size = min(sizes.mean(), resolve("max_set_size", _MAX_PIECE) or largest)
    is_full = facts.has_coordinates or largest <= _LARGEST_PIECE_FOR_SAB
    resolve("block", "sab" if is_full else "isab")
    resolve("num_blocks", 2 * (largest > 1))
    has_enough = len(sizes) >= _MIN_ELEMENT_SETS_TO_HOLD_OUT and n_elements >= _MIN_SETS_TO_HOLD_OUT
    resolve("early_stopping", has_enough)
    per_step = min(_BATCH_ELEMENTS, n_elements / _MIN_STEPS_PER_EPOCH)
    n_steps = n_elements / size / resolve("batch_size", math.ceil(per_step / size))

    budget = Budget.choose(n_elements // _ELEMENTS_PER_SET, facts.n_columns, hardware, max_time)
    passes = budget.elements / n_elements
    members = _clip(int(passes / max(_ELEMENT_EPOCHS)), *_ELEMENT_MEMBERS)
    resolve("n_estimators", members)
    epochs = _clip(round(passes / members), *_ELEMENT_EPOCHS)
    resolve("max_epochs", max(epochs, math.ceil(_MIN_STEPS / n_steps)))


def _resolve_work(
    resolve: Resolve,
    sizes: np.ndarray,
    budget: Budget,
    pace: _Pace,
    paper: bool,
    fraction: float,
    batch_size: int,
) -> None:
    """Share the budget between the elements of a set, the members and the epochs."""
    n_sets = sizes.shape[1]
    # Members pay more than large samples of a set do, so spare work goes to them first.
    wanted = pace.epochs_per_member * (_AMPLE_MEMBERS if budget.is_ample else 1)
    cap = resolve(
        "max_set_size", None if paper else budget.largest_size(sizes, wanted, _MIN_SAMPLED_SIZE)
    )
    sizes = np.clip(sizes, 0, cap)
    passes = budget.passes(sizes)
    held_out = n_sets * fraction  # by each member
    ample = min(_MEMBERS_FOR_AMPLE, math.ceil(_AMPLE_HELD_OUT / held_out))
    needed = max(pace.min_members, ample, math.ceil(_MIN_HELD_OUT / held_out))
    affordable = 1 if paper else _clip(round(passes / pace.epochs_per_member), needed, _MAX_MEMBERS)
    members = resolve("n_estimators", affordable)
    if budget.is_timed:  # the clock decides, and this leaves room for a fast machine
        epochs = min(_MAX_TIMED_EPOCHS, round(2 * passes / members))
    else:
        epochs = min(_MAX_EPOCHS, round(passes / affordable))
    steps = math.ceil(n_sets / batch_size)
    if affordable == 1:
        epochs = max(epochs, min(_MAX_LONE_EPOCHS, round(_LONE_STEPS / steps)))
    resolve("max_epochs", max(epochs, pace.min_epochs, math.ceil(_MIN_STEPS / steps)))


def _should_be_wide(facts: Facts, budget: Budget) -> bool:
    n_sets = facts.sizes.shape[1]
    if facts.n_outputs > _MANY_OUTPUTS or n_sets > _MANY_SETS:
        return True
    passes = budget.at_width(_WIDE).passes(np.minimum(facts.sizes, _MIN_SAMPLED_SIZE))
    return (
        budget.is_ample
        and n_sets >= _MIN_SETS_TO_WIDEN
        and passes >= _AMPLE_MEMBERS * _USUAL.epochs_per_member
    )


def _history_rows(sizes: np.ndarray, budget: Budget) -> int:
    """For each table. The statistics cover all the rows, and the samples of a key's sets add up."""
    wanted = max(_MIN_HISTORY_ROWS, _SAMPLED_HISTORY // len(sizes))
    passes = _WITH_SHARED_ROWS.epochs_per_member
    return min(wanted, budget.largest_size(sizes, passes, _MIN_HISTORY_ROWS) or wanted)


def rows_read(recipe: Recipe, facts: Facts) -> int | None:
    """The most rows of a table that a prediction reads, if there is to be a limit."""
    if not facts.is_history or (recipe.block == "isab" and recipe.architecture == "auto"):
        return None
    # The cost of full attention grows with the square of the rows, and a history has no end.
    return recipe.max_set_size or max(int(facts.sizes.max()), _READ_WITH_FULL_ATTENTION)


def _power_of_two(batch_size: float) -> int:
    return _clip(2 ** round(math.log2(batch_size)), 32, 512)


def _clip(value: int, least: int, most: int) -> int:
    return min(most, max(least, value))


def _round_up(width: float, heads: int) -> int:
    return heads * math.ceil(width / heads)


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
