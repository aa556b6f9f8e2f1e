"""Turning "auto" parameters into values, from a few facts about the training sets.

A recipe starts with only the values that the user gave. Each rule then fills one in with
`setdefault`, so it overrides neither the user nor an earlier rule.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from sksets._encoding import Frame, GeometryNeeds
from sksets._runtime import has_fast_bfloat16
from sksets._training.budget import NARROW, Budget, timed_work
from sksets._training.examples import Examples

Recipe = dict[str, Any]  # as a model stores it, and as `resolved_params_` shows it

_IN_A_RECIPE = (
    "architecture",
    "block",
    "dim_hidden",
    "num_heads",
    "num_blocks",
    "num_inds",
    "num_seeds",
    "ln",
    "dropout",
    "n_estimators",
    "lr",
    "max_epochs",
    "max_time",
    "batch_size",
    "weight_decay",
    "early_stopping",
    "validation_fraction",
    "max_set_size",
    "precision",
    "compile",
)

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
_WIDE = 2 * NARROW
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

# Of an element's surroundings. Only the shape path of whole sets repays the more.
_COMPONENTS, _FEW_COMPONENTS = 128, 32
_MANY_POINTS = 2**19  # in training, with which the more would take much memory
_TILE_SIZES = (64, 128)  # the least and the most elements that attend to each other in a large set


class _Pace(NamedTuple):
    epochs_per_member: int  # beyond this many, another member helps more than more epochs
    min_epochs: int  # whatever the budget
    min_members: int


_USUAL = _Pace(12, 8, 1)
# Sets that share their rows are much alike, so one epoch does the work of several. They are also
# noisy, so the blend needs more of them held out.
_WITH_SHARED_ROWS = _Pace(10, 2, 2)


class Facts(NamedTuple):
    """All that the recipe knows of the training sets."""

    sizes: np.ndarray  # (n_tables, n_sets)
    n_columns: int
    is_history: bool = False  # sets that share their rows count as such, even with no time
    has_validation: bool = False
    n_outputs: int = 1
    sets_per_row: float = 1.0  # on average. Cutoffs of one key, and candidates, share rows
    per_element: bool = False
    has_coordinates: bool = False
    is_invariant: bool = False

    @classmethod
    def of(
        cls, examples: Examples, validated: bool, per_element: bool, frame: Frame | None
    ) -> Self:
        sets = examples.sets
        n_rows = sum(sets.each_row_once(table).sizes.sum() for table in sets.tables)
        sets_per_row = float(sets.sizes.sum() / max(n_rows, 1))
        return cls(
            sizes=sets.sizes_by_table,
            n_columns=sets.width,
            is_history=sets.is_history or sets_per_row > _SHARED,
            has_validation=validated,
            n_outputs=max(examples.target.n_outputs, 1),
            sets_per_row=sets_per_row,
            per_element=per_element,
            has_coordinates=frame is not None,
            is_invariant=frame is not None and frame.is_invariant,
        )


def resolve_recipe(
    params: dict[str, Any], facts: Facts, device: torch.device, n_threads: int = 1
) -> Recipe:
    """The parameters with no "auto" left. The threads are those of all ranks."""
    given = {name: np.asarray(params[name]).item() for name in _IN_A_RECIPE}  # as Python's types
    recipe = {name: value for name, value in given.items() if value != "auto"}
    timed = timed_work(recipe["max_time"], device, n_threads)
    if facts.has_coordinates:
        # Either block then takes a set of any size. Tiles follow the axes, so a turn changes them.
        in_tiles = facts.per_element and not facts.is_invariant
        recipe.setdefault("block", "sab" if in_tiles else "isab")
    if facts.per_element:
        _resolve_for_elements(recipe, facts, timed)

    paper = given["architecture"] == "paper"
    sizes = facts.sizes
    n_sets = sizes.shape[1]
    wanted = _WIDE if paper or _should_be_wide(facts, timed) else NARROW
    heads = recipe["num_heads"]
    width = recipe.setdefault("dim_hidden", heads * math.ceil(wanted / heads))
    budget = Budget(n_sets, facts.n_columns, width, timed)
    shares_rows = facts.sets_per_row > _SHARED
    if shares_rows or (paper and facts.is_history):
        recipe.setdefault("max_set_size", _history_rows(sizes, budget))
    if facts.is_history:
        sizes = np.clip(sizes, 0, recipe.get("max_set_size"))  # a prediction need read no more
    largest = int(sizes.sum(0).max())
    recipe.setdefault("block", "sab" if largest <= _LARGEST_SET_FOR_SAB else "isab")
    recipe.setdefault("num_blocks", 2 if paper else int(largest > 1))
    recipe.setdefault("ln", not paper)
    recipe.setdefault("lr", 2e-3 if paper else 8e-3 * min(1, NARROW / width) ** 0.5)
    recipe.setdefault("weight_decay", 0.01 if paper else 0.3)
    recipe.setdefault("early_stopping", facts.has_validation or n_sets >= _MIN_SETS_TO_HOLD_OUT)
    recipe.setdefault("batch_size", _clip(2 ** round(math.log2(0.8 * n_sets**0.5)), 32, 512))
    _resolve_work(recipe, sizes, budget, _WITH_SHARED_ROWS if shares_rows else _USUAL, paper)

    # Without max_time, the device counts only now, so it changes neither epochs nor members.
    is_large = (sizes.sum() if facts.per_element else n_sets) > _MANY_SETS
    if device.type == "cuda" and is_large and given["batch_size"] == "auto":
        recipe["batch_size"] *= _CUDA_BATCH_FACTOR

    sizes = np.clip(sizes, 0, recipe["max_set_size"])
    per_batch = sizes.sum() * min(1, recipe["batch_size"] / n_sets)
    pays = per_batch * recipe["n_estimators"] * width**2 >= _MIN_BFLOAT16_PRODUCT[device.type]
    if device.type == "cpu":  # where each shape compiles a kernel. Only the published model gains
        is_even = len(sizes) == 1 and sizes.max() <= _MAX_BFLOAT16_SKEW * np.median(sizes)
        pays = pays and paper and is_even and not facts.is_history
    recipe.setdefault("precision", "bfloat16" if pays and has_fast_bfloat16(device) else "float32")
    return given | recipe


def _resolve_for_elements(recipe: Recipe, facts: Facts, timed: float | None) -> None:
    """What differs from whole sets. The rest is resolved as for those."""
    (sizes,) = facts.sizes
    n_elements, largest = int(sizes.sum()), int(sizes.max())
    size = min(sizes.mean(), recipe.setdefault("max_set_size", _MAX_PIECE) or largest)
    recipe.setdefault("block", "sab" if largest <= _LARGEST_PIECE_FOR_SAB else "isab")
    recipe.setdefault("num_blocks", 2 * (largest > 1))
    has_enough = len(sizes) >= _MIN_ELEMENT_SETS_TO_HOLD_OUT and n_elements >= _MIN_SETS_TO_HOLD_OUT
    recipe.setdefault("early_stopping", has_enough)
    per_step = min(_BATCH_ELEMENTS, n_elements / _MIN_STEPS_PER_EPOCH)
    n_steps = n_elements / size / recipe.setdefault("batch_size", math.ceil(per_step / size))

    budget = Budget(n_elements // _ELEMENTS_PER_SET, facts.n_columns, NARROW, timed)
    passes = budget.elements / n_elements
    members = _clip(int(passes / max(_ELEMENT_EPOCHS)), *_ELEMENT_MEMBERS)
    recipe.setdefault("n_estimators", members)
    epochs = _clip(round(passes / members), *_ELEMENT_EPOCHS)
    recipe.setdefault("max_epochs", max(epochs, math.ceil(_MIN_STEPS / n_steps)))


def _resolve_work(
    recipe: Recipe, sizes: np.ndarray, budget: Budget, pace: _Pace, paper: bool
) -> None:
    """Share the budget between the elements of a set, the members and the epochs."""
    n_sets = sizes.shape[1]
    # Members pay more than large samples of a set do, so spare work goes to them first.
    wanted = pace.epochs_per_member * (_AMPLE_MEMBERS if budget.is_ample else 1)
    cap = None if paper else budget.largest_size(sizes, wanted, _MIN_SAMPLED_SIZE)
    recipe.setdefault("max_set_size", cap)
    passes = budget.passes(np.clip(sizes, 0, recipe["max_set_size"]))
    held_out = n_sets * recipe["validation_fraction"]  # by each member
    ample = min(_MEMBERS_FOR_AMPLE, math.ceil(_AMPLE_HELD_OUT / held_out))
    needed = max(pace.min_members, ample, math.ceil(_MIN_HELD_OUT / held_out))
    affordable = 1 if paper else _clip(round(passes / pace.epochs_per_member), needed, _MAX_MEMBERS)
    members = recipe.setdefault("n_estimators", affordable)
    if recipe["max_time"]:  # the clock decides, and this leaves room for a fast machine
        epochs = min(_MAX_TIMED_EPOCHS, round(2 * passes / members))
    else:
        epochs = min(_MAX_EPOCHS, round(passes / affordable))
    steps = math.ceil(n_sets / recipe["batch_size"])
    if affordable == 1:
        epochs = max(epochs, min(_MAX_LONE_EPOCHS, round(_LONE_STEPS / steps)))
    recipe.setdefault("max_epochs", max(epochs, pace.min_epochs, math.ceil(_MIN_STEPS / steps)))


def _should_be_wide(facts: Facts, timed: float | None) -> bool:
    n_sets = facts.sizes.shape[1]
    if facts.n_outputs > _MANY_OUTPUTS or n_sets > _MANY_SETS:
        return True
    budget = Budget(n_sets, facts.n_columns, _WIDE, timed)
    passes = budget.passes(np.minimum(facts.sizes, _MIN_SAMPLED_SIZE))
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
    is_linear = recipe["block"] == "isab" and recipe["architecture"] == "auto"
    if not facts.is_history or (is_linear and facts.sets_per_row <= _SHARED):
        return None
    # A history has no end. Full attention costs the square of its rows, and where sets share rows,
    # any attention costs the sum of their sizes.
    return recipe["max_set_size"] or max(int(facts.sizes.max()), _READ_WITH_FULL_ATTENTION)


def geometry_needs(recipe: Recipe, facts: Facts, frame: Frame) -> GeometryNeeds:
    is_narrow = facts.per_element or facts.sizes.sum() > _MANY_POINTS
    in_tiles = facts.per_element and recipe["block"] == "sab" and not frame.is_invariant
    tile_size = _clip(int(facts.sizes.max()), *_TILE_SIZES) if in_tiles else None
    return GeometryNeeds(frame, _FEW_COMPONENTS if is_narrow else _COMPONENTS, tile_size)


def _clip(value: int, least: int, most: int) -> int:
    return min(most, max(least, value))
