"""What the two transformers share: remembering their columns, and pickling."""

from typing import Any

from sklearn.base import BaseEstimator

from sksets._data import Schema, Store, read_for_predict
from sksets._migrations import upgrade_transformer
from sksets._public_names import PickledByPublicName


class SetsTransformerBase(PickledByPublicName, BaseEstimator):
    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {"_schema": self._schema.state()} if "_schema" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade_transformer(state)
        if "_schema" in state:
            state = state | {"_schema": Schema.from_state(state["_schema"])}
        super().__setstate__(state)

    def _remember(self, schema: Schema) -> None:
        self._schema = schema
        schema.note_columns(self)

    def _read(self, X: Any) -> Store:
        return read_for_predict(X, self._schema, owner=type(self).__name__)
