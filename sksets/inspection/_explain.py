"""Explanations that add up to the prediction."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sksets._data import Reference, Store, Table
from sksets._encoding import describe_columns
from sksets._estimators import Probe
from sksets.inspection._by_column import Part, column_effects
from sksets.inspection._column_labels import Described, describe_column, describe_size
from sksets.inspection._labels import column_weights, element_labels, named_values, size_label
from sksets.inspection._removal import element_positions
from sksets.inspection._shapley import share_out
from sksets.inspection._starts import Respond, Starts
from sksets.inspection._summaries import choose_summaries
from sksets.inspection._thinning import read_rows, thin
from sksets.inspection._unwrap import model_and_sets
from sksets.inspection._walker import Walker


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
    estimator: Any, X: Any, *, by: str = "element", output: Any = None
) -> list[Explanation]:
    """Split each prediction into a base, and the effects of the set's elements or of its columns.

    The effects are estimates of Shapley values. They compare a set with 16 typical training sets,
    which the model keeps. An effect is that of having this element, or these values in a column,
    instead of typical ones. Having more or fewer elements than usual has an effect of its own. The
    result repeats.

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
    model, sets, given = model_and_sets(estimator, X)
    if model.is_encoder:
        raise TypeError("An encoder has no prediction to explain. Use element_importance.")
    predictions = model.respond(sets)
    outputs = _positions(model, predictions, output)
    reference = model.reference or _own_reference(sets, predictions)
    reference = _as_read(reference, model)
    # Single precision is twice as fast, and rounds far less than the estimates err.
    respond = partial(model.respond, precision="float32")
    of_references = Starts.predict(reference, respond).astype(float)
    columns = _describe_columns(model, sets, reference, respond) if by == "column" else None

    classes, explanations = getattr(model.estimator, "classes_", None), []
    for row, position in enumerate(outputs.tolist()):
        one, source = (store.take(slice(row, row + 1)) for store in (sets, given))
        starts = Starts(of_references[:, position], reference.weights)
        prediction = float(predictions[row, position])
        gap = _Gap(reference, starts, prediction, partial(_one_output, respond, position))
        if columns is None:
            contributions, value_names = _by_element(model, one, source, gap), None
        else:
            contributions = _by_column(column_effects(read_rows(one, model), *gap), columns, row)
            value_names = [described.value_name for *_, described in columns]
        name = position if model.last_followed is None else "risk"
        name = name if classes is None else classes[[position]].tolist()[0]
        explanations.append(
            Explanation(
                starts.base, prediction, contributions, name, classes is not None, value_names
            )
        )
    return explanations


class _Gap(NamedTuple):
    """What there is to explain of one set, and with what."""

    reference: Reference
    starts: Starts
    prediction: float
    respond: Respond


def _one_output(respond: Respond, position: int, sets: Store) -> np.ndarray:
    return respond(sets)[:, position]


def _as_read(reference: Reference, model: Probe) -> Reference:
    sets = read_rows(reference.sets, model)
    if sets is reference.sets:
        return reference
    return reference._replace(sets=sets, sizes=np.array([table.sizes for table in sets.tables]))


def _positions(model: Probe, predictions: np.ndarray, output: Any) -> np.ndarray:
    """The column of the predictions to explain for each set."""
    n_sets, n_outputs = predictions.shape
    classes = getattr(model.estimator, "classes_", None)
    if output is None and classes is not None:
        is_binary = n_outputs == 2 and not model.has_labels
        return np.ones(n_sets, int) if is_binary else predictions.argmax(1)
    known = list(range(n_outputs)) if classes is None else classes.tolist()
    is_risk = model.last_followed is not None and isinstance(output, str) and output == "risk"
    output = 0 if output is None or is_risk else np.asarray(output).tolist()
    if output in known:
        return np.full(n_sets, known.index(output))
    if output in range(n_outputs) and isinstance(known[0], str):
        return np.full(n_sets, output)
    raise ValueError(f"output is {output!r}, but the model's outputs are {known[:20]}. Pass one.")


def _own_reference(sets: Store, predictions: np.ndarray) -> Reference:
    warnings.warn(
        "An older sksets fitted this model, which kept no reference sets, so the sets in X are "
        "compared with each other. Pass many typical sets, or fit the model again.",
        UserWarning,
        stacklevel=3,
    )
    return Reference.choose(sets, predictions, np.ones(len(sets)), sets)


# A part of the sets: its key among the effects, its table and its column, and its description.
_Column = tuple[Part, str | None, str | None, Described]


def _describe_columns(
    model: Probe, sets: Store, reference: Reference, respond: Respond
) -> list[_Column]:
    kinds = describe_columns(model.schema, model.encoding)["read_as"]
    summaries = choose_summaries(reference, respond, set(kinds.index[kinds == "text"]), sets.flat)
    columns: list[_Column] = []
    for table, field in sets.columns:
        described = describe_column(sets, table, field, summaries[field.name], reference)
        columns.append((field.name, table.name or None, field.name, described))
    if sets.flat and (reference.sets.sizes == 1).all():
        return columns
    for j, table in enumerate(sets.tables):
        described = describe_size(sets, table, reference.typical_sizes[j])
        columns.append((j, table.name, None, described))
    return columns


def _by_column(effects: dict[Part, float], columns: list[_Column], row: int) -> pd.DataFrame:
    rows = [
        (own.labels[row], table, column, own.values[row], own.typical, effects[part])
        for part, table, column, own in columns
    ]
    names = ["label", "table", "column", "value", "typical", "effect"]
    frame = pd.DataFrame(rows, columns=names, dtype=object)
    return frame.astype({"label": str, "value": float, "typical": float, "effect": float})


def _by_element(model: Probe, one: Store, given: Store, gap: _Gap) -> pd.DataFrame:
    reference, starts, prediction, respond = gap
    sample, nearest = thin(one, model)
    walker, reached = Walker(sample, reference, respond), prediction
    is_sampled = sample is not one and not one.is_history
    if is_sampled:
        reached = float(respond(sample)[0])
    positions = partial(element_positions, sample, 0, model.encoding)
    shares = share_out(walker, starts, reached, positions)
    weights, sizes = column_weights(walker, shares), shares.sizes
    if is_sampled:  # the step from the sample to the whole set
        largest = int(walker.sizes.argmax())
        sizes = sizes | {largest: sizes.get(largest, 0.0) + prediction - reached}

    rows = list[tuple[Any, ...]]()
    for table in given.tables:
        j = one.table_names.index(table.name)
        labels = element_labels(one.tables[j], weights[j][nearest[j]], one, given)
        of_sample = shares.elements[walker.tables == j] / np.bincount(nearest[j][nearest[j] >= 0])
        effects = np.where(nearest[j] >= 0, of_sample[nearest[j]], 0)
        elements = zip(labels, _source_rows(table, given), effects, strict=True)
        rows += [(label, table.name, row, None, effect) for label, row, effect in elements]
    for j, effect in sizes.items():
        label = size_label(one.table_names[j], one.tables[j].sizes[0], reference.typical_sizes[j])
        rows.append((label, None, None, None, effect))
    for field, effect in zip(one.features.fields, shares.features, strict=True):
        rows.append((*named_values(one.features, field, given), None, None, field.name, effect))
    frame = pd.DataFrame(rows, columns=["label", "table", "row", "column", "effect"], dtype=object)
    if all(type(row) is int for row in frame["row"].dropna()):
        frame["row"] = frame["row"].astype("Int64")
    return frame.astype({"label": str, "effect": float})


def _source_rows(table: Table, store: Store) -> list[Any]:
    """Labels in the user's table, or where each set came on its own, positions in that."""
    if table.labels is None and not (store.has_ids or store.flat):
        return list(range(table.sizes[0]))
    return table.row_labels().tolist()
