"""Refusing rows of `sets` that nothing tells apart."""

import pandas as pd

from sksets._data.store.store import Store


def check_candidates(store: Store) -> None:
    """Sets may share a key and a cutoff, but then they must differ in a set-level feature."""
    if not store.ids.duplicated().any():
        return
    traits = list(store.ids.codes)
    for field in store.features.fields:
        values = field.read()
        traits += list(values.astype(float).T) if field.kind == "vector" else [values]
    repeated = pd.DataFrame(dict(enumerate(traits))).duplicated().to_numpy()
    if repeated.any():
        raise ValueError(
            f"`sets` has a repeated key and cutoff in {list(store.ids.names)} whose rows are equal "
            f"in every feature, such as {store.name_set(repeated.argmax())}. Remove the repeats, "
            "for example with drop_duplicates, or keep a column that tells the candidates apart."
        )
