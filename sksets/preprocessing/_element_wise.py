"""Applying a scikit-learn transformer to the elements of sets."""

from contextlib import suppress
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import MetaEstimatorMixin, TransformerMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from sksets._constraints import (
    TRANSFORMER,
    validate_parameters,
)
from sksets._data import (
    ELEMENTS,
    Allow,
    Store,
    as_set_array,
    check_target_alignment,
    densify,
    element_table,
    from_state,
    group_numbers,
    read_for_fit,
    read_per_set,
    refuse,
    rows_to_transform,
    warn_of_data,
    with_allow,
    with_elements,
)
from sksets._migrations import upgrade_set_array
from sksets.preprocessing._base import SetsTransformerBase
from sksets.preprocessing._cross_fitting import fit_transform, target_encoders


# scikit-learn's own output wrapping is off, because it would turn a SetArray into a data frame.
class ElementWise(
    MetaEstimatorMixin,
    TransformerMixin,
    SetsTransformerBase,
    module="sksets.preprocessing",
    auto_wrap_output_keys=None,
):
    """Apply a transformer to the elements of all sets, as if they were one table.

    Sets come out as a :class:`~sksets.SetArray` with the same sizes and ids, and a flat table
    comes out flat. Times, other tables and set-level features pass through unchanged, after the
    transformed columns. Sparse output is made dense.

    In `fit_transform`, an encoder that needs the target, such as ``TargetEncoder``, encodes each
    set from other sets and groups than its own, also within a pipeline or a ``ColumnTransformer``.

    Parameters
    ----------
    transformer : estimator
        Any scikit-learn transformer. It gets an array when the columns are unnamed numbers, and
        otherwise a pandas data frame, so a ``ColumnTransformer`` can select by name. Each element
        gets the target of its set. A row that several sets share comes once, with the target of
        the earliest. So a table under another key than the sets' own takes no encoder of it.
    table : str, default=None
        The table to transform, where the sets have several.
    allow : str or list of str, default=()
        The checks whose :class:`~sksets.DataError` is not to be raised.

    Attributes
    ----------
    transformer_ : estimator
        The fitted clone of ``transformer``.
    n_features_in_ : int
        The number of columns, including set-level features.
    feature_names_in_ : ndarray of str
        The names of the columns, when they had any.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.preprocessing import MinMaxScaler
    >>> from sksets.preprocessing import ElementWise
    >>> X = [np.array([[0.0], [2.0]]), np.array([[8.0]])]
    >>> ElementWise(MinMaxScaler()).fit_transform(X)[0]
    array([[0.  ],
           [0.25]])
    """

    _parameter_constraints: ClassVar[dict] = {
        "transformer": [TRANSFORMER],
        "table": [str, None],
        "allow": "no_validation",
    }
    _names_out: list[str] | None  # of the transformer's output, for sets that have no rows at all

    def __init__(self, transformer: Any, *, table: str | None = None, allow: Allow = ()) -> None:
        self.transformer = transformer
        self.table = table
        self.allow = allow

    @with_allow
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the transformer on the elements.

        Parameters
        ----------
        X : sets
            The training sets, in any accepted form.
        y : array-like of shape (n_sets,) or (n_sets, n_outputs), default=None
            The target of each set.

        Returns
        -------
        self
            The fitted transformer.
        """
        sets, targets, groups = self._begin_fit(X, y)
        transformer, table = self._configure(clone(self.transformer)), self._elements(sets)
        row = table[:1].copy()  # before a transformer changes it in place
        if groups is None:
            transformer.fit(table, targets)
        else:  # the steps after an encoder learn from its output
            fit_transform(transformer, table, targets, groups)
        self._keep(transformer, row)
        return self

    @with_allow
    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit the transformer on the elements, and transform them.

        Parameters
        ----------
        X : sets
            The training sets, in any accepted form.
        y : array-like of shape (n_sets,) or (n_sets, n_outputs), default=None
            The target of each set.

        Returns
        -------
        SetArray, or a table if X is flat
            The transformed sets.
        """
        sets, targets, groups = self._begin_fit(X, y)
        transformer, table = self._configure(clone(self.transformer)), self._elements(sets)
        output = fit_transform(transformer, table, targets, groups)
        self.transformer_ = transformer
        self._names_out = self._output_names(output)
        return self._rebuild(X, sets, output)

    @with_allow
    def transform(self, X: Any) -> Any:
        """Transform the elements.

        Parameters
        ----------
        X : sets
            Sets with the columns that ``fit`` saw.

        Returns
        -------
        SetArray, or a table if X is flat
            The transformed sets.
        """
        check_is_fitted(self, "transformer_")
        sets = self._read(X)
        if sets.tables[self._position].sizes.any() or self._names_out is None:
            return self._rebuild(X, sets, self.transformer_.transform(self._elements(sets)))
        # Transformers refuse a table with no rows.
        return self._rebuild(X, sets, pd.DataFrame(columns=self._names_out, dtype=float))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the transformed columns, then of the others.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names for the input columns, which must match ``feature_names_in_`` if it exists.

        Returns
        -------
        ndarray of str
            The names.
        """
        check_is_fitted(self, "transformer_")
        names = np.array(self._schema.feature_names(input_features), dtype=object)
        table = self._schema.tables[self._position]
        time = self._schema.times.get(table, [None])[0]
        kept = np.array([c.table != table or c.name == time for c in self._schema.columns])
        kinds = {
            c.kind for c, is_kept in zip(self._schema.columns, kept, strict=True) if not is_kept
        }
        got_array = not self._schema.named and kinds == {"number"}
        given = names[~kept] if got_array else None
        own = self._prefixed(self.transformer_.get_feature_names_out(given))
        return np.concatenate([np.array(own, dtype=object), names[kept]])

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the container for flat output. Sets always come out as a SetArray.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, default=None
            The container. None changes nothing.

        Returns
        -------
        self
            This transformer.
        """
        if transform is not None:
            # scikit-learn's clone copies an attribute of this name.
            self._sklearn_output_config = {"transform": transform}
            if hasattr(self, "transformer_"):
                self._configure(self.transformer_)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.transformer, "__sklearn_tags__"):
            inner = get_tags(self.transformer)
            tags.input_tags.allow_nan = inner.input_tags.allow_nan
            tags.input_tags.positive_only = inner.input_tags.positive_only
            tags.target_tags.required = inner.target_tags.required
            tags.transformer_tags = inner.transformer_tags or tags.transformer_tags
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        row = self.__dict__.pop("_example", None)  # which older formats kept
        if isinstance(row, dict):
            row = element_table(from_state(upgrade_set_array(row)).tables[0], self._schema.named)
        if row is not None and hasattr(self, "transformer_"):
            self._keep(self.transformer_, row)

    def _configure(self, transformer: Any) -> Any:
        config = getattr(self, "_sklearn_output_config", None)
        if config and self._schema.flat and hasattr(transformer, "set_output"):
            transformer.set_output(**config)
        return transformer

    def _begin_fit(self, X: Any, y: Any) -> tuple[Store, Any, np.ndarray | None]:
        """Read the sets, and record their columns.

        Also give each element its set's target, and its group if the fit must go by folds.
        """
        validate_parameters(self)
        sets, schema = read_for_fit(X, owner=type(self).__name__, guard=False)
        if self.table not in schema.tables and (self.table is not None or schema.tables[1:]):
            raise ValueError(
                f"table is {self.table!r}, but X has the tables {list(schema.tables)}. Name the "
                "one to transform, as in ElementWise(transformer, table=...)."
            )
        position = 0 if self.table is None else schema.tables.index(self.table)
        rows, owners = rows_to_transform(sets, position)
        if not rows.sizes.any() or not rows.fields:
            raise ValueError("X has no elements to transform. Pass sets that have some.")
        if y is not None:
            check_target_alignment(sets, y)
            y = read_per_set(y, "y")
            if y.shape[:1] != (len(sets),):
                raise ValueError(
                    f"X has {len(sets)} sets, but y has shape {y.shape}. Give each set one target."
                )
            y = np.repeat(y[owners], rows.sizes, axis=0)

        # The rows of a flat table are independent, so the transformer's own folds are right.
        are_independent = sets.flat and sets.groups is None
        needs_folds = y is not None and not are_independent and target_encoders(self.transformer)
        # Ours go by the sets' groups, and under another key a set sees rows of all the folds.
        is_shared = rows.sizes.sum() < sets.tables[position].sizes.sum()
        if needs_folds and is_shared and rows.name in (sets.linked or ()):
            refuse(
                "target_leak",
                f"Sets of different keys share the rows of the table {rows.name!r}, so an encoder "
                "of the target would show each set its own. Leave that encoder out: the "
                "estimators read categories as they are.",
            )

        self.__dict__.pop("transformer_", None)
        self._remember(schema)
        self._position = position
        return sets, y, group_numbers(sets)[owners].repeat(rows.sizes) if needs_folds else None

    def _keep(self, transformer: Any, row: Any) -> None:
        """Keep a fitted transformer, and the names of the columns that it makes of one row."""
        self.transformer_, self._names_out = transformer, None
        with suppress(Exception):  # it may need several rows, or have only fit_transform
            self._names_out = self._output_names(transformer.transform(row))

    def _elements(self, sets: Store) -> Any:
        return element_table(rows_to_transform(sets, self._position)[0], sets.named)

    def _prefixed(self, names: Any) -> list[str]:
        """The columns of a named table stay recognisable as its own."""
        table = self._schema.tables[self._position]
        prefix = "" if self._schema.tables == (ELEMENTS,) else f"{table}."
        return [name if name.startswith(prefix) else prefix + name for name in names]

    def _rebuild(self, X: Any, sets: Store, output: Any) -> Any:
        output = densify(output)
        if sets.flat:
            is_pandas = hasattr(output, "iloc") and hasattr(X, "iloc")
            return output.set_axis(X.index) if is_pandas else output
        names = self._prefixed(self._output_names(output)) if self._schema.named else None
        rebuilt = with_elements(sets, self._position, output, names)
        for key in sets.features.keys:
            is_renamed = any(name.endswith(f".{key.name}") for name in names or ())
            if is_renamed and not rebuilt.matched_with(key.name):
                warn_of_data(
                    f"The transformer renamed the column {key.name!r}, so it is no longer matched "
                    "with that key. Give a ColumnTransformer verbose_feature_names_out=False."
                )
        return as_set_array(rebuilt)

    def _output_names(self, output: Any) -> list[str]:
        if hasattr(output, "columns") and all(isinstance(name, str) for name in output.columns):
            return list(output.columns)
        try:
            return list(self.transformer_.get_feature_names_out())
        except AttributeError:  # also raised by a pipeline with a step that cannot name columns
            width = np.shape(output)[1] if np.ndim(output) > 1 else 1
            return [f"{type(self.transformer_).__name__.lower()}{j}" for j in range(width)]
