"""Explanations that add up to the prediction."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from sksets._data import Allow, Reference, Store, Table
from sksets._encoding import SHAPE, describe_columns
from sksets._estimators import Probe
from sksets._tasks import EmbeddingTask, SurvivalTask
from sksets.inspection._by_column import column_effects
from sksets.inspection._by_element import ElementWalks
from sksets.inspection._column_labels import Described, describe_column, describe_size
from sksets.inspection._element_labels import (
    cell_weights,
    element_labels,
    named_values,
    size_label,
)
from sksets.inspection._pool import Pool, Respond, predict_mixes
from sksets.inspection._summaries import choose_summaries
from sksets.inspection._thinning import read_reference, read_rows, thin
from sksets.inspection._unwrap import model_and_sets
from sksets.inspection._walk import Gap


@dataclass(frozen=True, eq=False)
class Explanation:
    """Why a model predicts what it does for one set. :func:`explain` makes these.

    Attributes
    ----------
    base : float
        The weighted mean prediction for the model's reference sets.
    prediction : float
        The set's own. It is `base` plus all the effects.
    contributions : DataFrame
        Each row has a ``label`` and an ``effect``.

        By element, there is a row per element in the set's order, then per table for its size, then
        per set-level feature. An element also has its ``table`` and its ``row`` there, and a
        set-level feature its ``column``.

        By column, there is a row per column, then per table for its size, whose ``column`` is None.
        Each has its ``table``, the set's ``value`` and the ``typical`` one.
    output : object
        The class or label whose probability this is, the position of the target, or "risk".
    is_probability : bool
        Whether the numbers are probabilities, and not values of the target.
    value_names : list of str or None
        By column, what each ``value`` is, such as "mean amount" or "days since the last order".

    Examples
    --------
    >>> from sksets import SetTransformerClassifier
    >>> from sksets.inspection import explain
    >>> model = SetTransformerClassifier(max_epochs=1).fit([["egg", "jam"], ["tea"]], ["am", "pm"])
    >>> (why,) = explain(model, [["egg"]])
    >>> why.output, why.contributions["label"].tolist()
    ('pm', ['x0 = egg', 'number of elements = 1 (typically 2)'])
    """

    base: float
    prediction: float
    contributions: pd.DataFrame
    output: Any
    is_probability: bool
    value_names: list[str] | None = None


def explain(
    estimator: Any, X: Any, *, by: str = "element", output: Any = None, allow: Allow = ()
) -> list[Explanation]:
    """Split each prediction into a base, and the effects of the set's elements or of its columns.

    The effects are estimates of Shapley values. They compare a set with 16 typical ones, which the
    model made up from its training sets. An effect is that of having this element, or these values
    in a column, instead of typical ones. Having more or fewer elements than usual has an effect of
    its own. The result repeats. With `coordinates`, an element's effect includes that of its
    surroundings, and by column the coordinates share the effect of the shape.

    Parameters
    ----------
    estimator : estimator
        A fitted sksets predictor of whole sets, or a pipeline, search, ``FrozenEstimator`` or
        threshold classifier around one.
    X : collection of sets
        The sets to explain. For one set of a `SetArray`, pass ``X[[i]]``.
    by : {"element", "column"}, default="element"
        Elements suit a slide or a molecule. Columns suit a history or a flat table: a time stands
        for when the rows happened, and each column is shown by the summary that best follows its
        effect in this model, such as a mean or the share of one level.
    output : class or int, default=None
        The class, or the position of the label or the target. By default, ``classes_[1]`` of two
        classes, else each set's most probable class or label, or the first target.
    allow : str or list of str, default=()
        Checks whose :class:`~sksets.DataError` to accept, beside those that the estimator allows.

    Returns
    -------
    list of Explanation
        One per set, in probabilities or in the target's units.

    Examples
    --------
    >>> from sksets import SetTransformerClassifier
    >>> from sksets.datasets import make_orders
    >>> from sksets.inspection import explain
    >>> X, y = make_orders(60, random_state=0)
    >>> model = SetTransformerClassifier(n_estimators=1, max_epochs=2).fit(X, y)
    >>> (why,) = explain(model, X[[0]])
    >>> bool(abs(why.base + why.contributions["effect"].sum() - why.prediction) < 1e-9)
    True
    """
    if by not in ("element", "column"):
        raise ValueError(f"by is {by!r}. Pass 'element' or 'column'.")
    model, sets, given = model_and_sets(estimator, X, allow)
    if isinstance(model.task, EmbeddingTask):
        raise TypeError("An encoder has no prediction to explain. Use element_importance.")
    predictions = model.respond(sets)
    names, positions = _outputs(model, predictions, output)
    # Each element keeps its surroundings, as points of different sets would make no shape together.
    unlocated, frame = sets, model.encoding.frame
    sets = model.encoding.locate(sets.compact(), np.float32) if frame else sets
    reference = read_reference(model.reference or _own_reference(sets, predictions), model)
    # Single precision is twice as fast, and rounds far less than the estimates err.
    respond = partial(model.respond, precision="float32")
    # Each reference set is predicted at its own cutoff, so that all sets have the same base.
    pool = Pool(reference.sets)
    at_true_sizes = (pool.mix(k, sizes) for k, sizes in enumerate(reference.predicted_sizes.T))
    starts = predict_mixes(pool.sets, at_true_sizes, respond)
    columns = _describe_columns(model, sets, reference, respond) if by == "column" else []

    is_probability, explanations = hasattr(model.estimator, "classes_"), []
    for row, position in enumerate(positions.tolist()):
        one, prediction = sets.take(slice(row, row + 1)), float(predictions[row, position])
        gap = Gap(
            reference, starts[:, position], prediction, partial(_one_output, respond, position)
        )
        if by == "column":
            contributions = _by_column(column_effects(read_rows(one, model), gap), columns, row)
            contributions["value_name"] = [described.value_name for described in columns]
            if frame:
                contributions = _with_shape_shared(contributions, frame.names(one.tables[0]))
            value_names = contributions.pop("value_name").tolist()
        else:
            shown = unlocated.take(slice(row, row + 1)), given.take(slice(row, row + 1))
            contributions, value_names = _by_element(model, one, *shown, gap), None
        explanations.append(
            Explanation(
                gap.base, prediction, contributions, names[position], is_probability, value_names
            )
        )
    return explanations


def _one_output(respond: Respond, position: int, sets: Store) -> np.ndarray:
    return respond(sets)[:, position]


def _outputs(model: Probe, predictions: np.ndarray, output: Any) -> tuple[list[Any], np.ndarray]:
    """The name of each column of the predictions, and the one to explain for each set."""
    n_sets, n_outputs = predictions.shape
    names: list[Any] = ["risk"] if isinstance(model.task, SurvivalTask) else list(range(n_outputs))
    if hasattr(model.estimator, "classes_"):
        names = model.estimator.classes_.tolist()
        if output is None:
            is_binary = n_outputs == 2 and model.task.label_dtype is None
            return names, np.ones(n_sets, int) if is_binary else predictions.argmax(1)
    output = 0 if output is None else np.asarray(output).tolist()
    if output in names:
        return names, np.full(n_sets, names.index(output))
    if output in range(n_outputs) and isinstance(names[0], str):  # a position among words
        return names, np.full(n_sets, output)
    raise ValueError(f"output is {output!r}, but the model's outputs are {names[:20]}. Pass one.")


def _own_reference(sets: Store, predictions: np.ndarray) -> Reference:
    warnings.warn(
        "An older sksets fitted this model, or its training sets were of a single key. It kept no "
        "reference sets, so the sets in X are compared with each other. Pass many typical sets, or "
        "fit the model again on several keys.",
        UserWarning,
        stacklevel=3,
    )
    return Reference.choose(sets, predictions)


def _describe_columns(
    model: Probe, sets: Store, reference: Reference, respond: Respond
) -> list[Described]:
    """In the order of the parts. The rows of a flat table have no size to speak of."""
    kinds = describe_columns(model.schema, model.encoding)["read_as"]
    summaries = choose_summaries(reference, respond, set(kinds.index[kinds == "text"]), sets.flat)
    columns = [
        describe_column(
            sets,
            table,
            field,
            summaries[field.name],
            reference,
            model.schema.spellings_of(table, field),
        )
        for table, field in sets.columns
    ]
    if sets.flat and (reference.sets.sizes == 1).all():
        return columns
    return [*columns, *map(partial(describe_size, sets), sets.tables, reference.typical_sizes)]


def _by_column(effects: np.ndarray, columns: list[Described], row: int) -> pd.DataFrame:
    rows = [
        (own.labels[row], own.table, own.column, own.values[row], own.typical, effect)
        for own, effect in zip(columns, effects, strict=False)
    ]
    names = ["label", "table", "column", "value", "typical", "effect"]
    frame = pd.DataFrame(rows, columns=names, dtype=object)
    return frame.astype({"label": str, "value": float, "typical": float, "effect": float})


def _with_shape_shared(contributions: pd.DataFrame, coordinates: list[str]) -> pd.DataFrame:
    """The coordinates act only together, so they share their effects and the surroundings'."""
    is_added, is_axis = contributions["column"] == SHAPE, contributions["column"].isin(coordinates)
    effect = contributions["effect"][is_added | is_axis].sum() / len(coordinates)
    names = "the shape, by " + contributions["column"][is_axis].astype(str)
    contributions.loc[is_axis, ["value", "typical", "effect"]] = [np.nan, np.nan, effect]
    contributions.loc[is_axis, "label"] = contributions.loc[is_axis, "value_name"] = names
    return contributions[~is_added].reset_index(drop=True)


def _by_element(model: Probe, one: Store, unlocated: Store, given: Store, gap: Gap) -> pd.DataFrame:
    sample, speakers = thin(one, model)
    walks = ElementWalks(one, sample, gap)
    effects, entries = walks.take(model.encoding)

    rows = list[tuple[Any, ...]]()
    for table in given.tables:
        j = one.table_names.index(table.name)
        weights = cell_weights(walks, j, effects, entries)[speakers[j]]
        labels = element_labels(unlocated.tables[j], weights, one, given)
        shares = _spread(effects[walks.elements[j]], walks.hashes[j], speakers[j])
        elements = zip(labels, _source_rows(table, given), shares, strict=True)
        rows += [(label, table.name, row, None, effect) for label, row, effect in elements]
    for table, typical, part in zip(
        one.tables, gap.reference.typical_sizes, walks.size_parts, strict=True
    ):
        if part in entries:  # or no walk had to change this size
            rows.append((size_label(table, typical), None, None, None, effects[part]))
    for field, effect in zip(one.features.fields, effects[walks.features], strict=True):
        rows.append((*named_values(one.features, field, given), None, None, field.name, effect))
    frame = pd.DataFrame(rows, columns=["label", "table", "row", "column", "effect"], dtype=object)
    if all(type(row) is int for row in frame["row"].dropna()):
        frame["row"] = frame["row"].astype("Int64")
    return frame.astype({"label": str, "effect": float})


def _spread(effects: np.ndarray, hashes: np.ndarray, speakers: np.ndarray) -> np.ndarray:
    """From the rows of a sample to the elements that they speak for.

    Equal rows differ only by the luck of the orders, so their elements all get the same share.
    """
    _, distinct = np.unique(hashes, return_inverse=True)
    shares = np.bincount(distinct, effects) / np.bincount(distinct[speakers[speakers >= 0]])
    return np.where(speakers >= 0, shares[distinct[speakers]], 0)


def _source_rows(table: Table, store: Store) -> list[Any]:
    """Labels in the user's table, or where each set came on its own, positions in that."""
    if table.labels is None and not (store.has_ids or store.flat):
        return list(range(table.sizes[0]))
    return table.row_labels().tolist()
