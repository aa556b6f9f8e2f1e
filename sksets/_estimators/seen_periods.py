"""Refusing to test on a set whose key was trained on at a later cutoff.

That later set holds the rows that decided the test set's label, so the score would flatter the
model. A random or a plain k-fold split does this. An estimator notes its training sets in memory
only: neither a pickle nor a saved file has the notes.
"""

from typing import NamedTuple

import pandas as pd

from sksets._data import Store, as_moments, refuse

_STRAYS = 0.05  # of the test sets, as where a fold's edge cuts one key. So few hardly move a score


class Trained(NamedTuple):
    """The sets of one call of fit."""

    origin: object
    sets: pd.DataFrame  # for each, a hash of its key, its cutoff, and its place in the origin


def note_periods(sets: Store) -> tuple[Trained, ...]:
    """No note for sets without cutoffs."""
    return () if sets.origin is None else (Trained(sets.origin.token, _describe(sets)),)


def check_periods(trained: tuple[Trained, ...], sets: Store, name: str, *, is_test: bool) -> None:
    """Unless the sets are known to be a test, only those from training's SetArray are checked."""
    if sets.origin is None:
        return
    related = [own.sets for own in trained if own.origin is sets.origin.token]
    if not (related or (is_test and trained)):
        return
    given, seen = _describe(sets), pd.concat([own.sets for own in trained])
    # The training sets themselves may be scored. Only a place tells one key's candidates apart.
    if related:
        is_trained = given["place"].isin(pd.concat(related)["place"])
    else:
        is_trained = given["id"].isin(seen["id"])
    cutoffs = seen.groupby("key")["cutoff"]
    latest = given["key"].map(cutoffs.max())
    # Where each key is one event, such as an order, the later sets that know it have other keys.
    if sets.shares_histories and cutoffs.nunique().max() == 1:
        is_grouped = sets.groups is not None and sets.groups.nunique() < given["key"].nunique()
        latest = latest if is_grouped else seen["cutoff"].max()
    is_leaked = ~is_trained & (latest > given["cutoff"])
    if is_leaked.mean() > _STRAYS:
        by_keys = ", or on other keys, as with GroupKFold and groups=X.groups"
        refuse(
            "seen_periods",
            f"{is_leaked.mean():.0%} of the sets in {name}, such as "
            f"{sets.name_set(is_leaked.argmax())}, have a key that fit saw at a later cutoff. The "
            "model has seen what came next for them, so a score would flatter it. Test on later "
            "cutoffs, as with cv=sksets.model_selection.CutoffSplit(gap=...)"
            f"{by_keys * (not sets.shares_histories)}.",
        )


def _describe(sets: Store) -> pd.DataFrame:
    assert sets.origin is not None
    ids = sets.ids.to_frame(index=False, allow_duplicates=True)  # the key, and then the cutoff
    keys = pd.util.hash_pandas_object(ids.iloc[:, :-1], index=False)
    table = pd.DataFrame({"key": keys, "cutoff": as_moments(sets.cutoffs).astype(float)})
    return table.assign(id=pd.util.hash_pandas_object(table, index=False), place=sets.origin.places)
