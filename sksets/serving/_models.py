"""The predicting methods of each estimator, on an exported graph."""

import os
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sksets._data import Allow, Schema, Store, allowing, drift_table, read_for_predict, with_allow
from sksets._predicting import ClassPredictions, Noise, SurvivalPredictions, ValuePredictions
from sksets._tasks import Task
from sksets.serving._graph import Graph


def load(path: str | os.PathLike[str], n_jobs: int | None = None, *, allow: Allow = ()) -> Any:
    """Open a file written by :func:`sksets.export_onnx`, by this or any earlier version.

    It turns onnxruntime's telemetry off, unless ``ORT_DISABLE_TELEMETRY`` is set or onnxruntime
    has been imported already.

    Parameters
    ----------
    path : str or path
        The file to read.
    n_jobs : int, default=None
        The number of threads for one call. None follows ``OMP_NUM_THREADS``, and else takes all the
        cores. So does -1, and -2 leaves one free.
    allow : str or list of str, default=()
        The checks whose :class:`~sksets.DataError` is not raised. The file holds none.

    Returns
    -------
    model
        An object that reads and checks its input as the estimator does. For a classifier it has
        ``predict``, ``predict_proba``, ``predict_log_proba``, ``decision_function`` and
        ``classes_``; for a regressor ``predict`` and ``predict_interval``; for a survival model
        ``predict``, ``predict_survival``, ``predict_survival_function`` and ``predict_duration``;
        and for an encoder ``transform``. Each has ``drift_report(X)``, as in
        :func:`sksets.inspection.drift_report`. Several threads may call it at once.

    Raises
    ------
    ValueError
        If the file is damaged, is not an exported model, or has a newer format.

    Examples
    --------
    >>> import tempfile
    >>> import sksets
    >>> model = sksets.SetTransformerClassifier(num_blocks=0).fit([["a", "b"], ["c"]], [0, 1])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sksets.export_onnx(model, f"{folder}/model.onnx")
    ...     served = sksets.serving.load(f"{folder}/model.onnx")
    >>> served.predict_proba([["a"], ["c", "a"]]).shape
    (2, 2)
    """
    with allowing(allow):  # which refuses an unknown name now, and not at the first request
        graph = Graph(Path(path), _n_threads(n_jobs))
    return _MODELS[graph.document["estimator"]](graph, allow)


def _n_threads(n_jobs: int | None) -> int:
    """Zero leaves the choice to onnxruntime."""
    if n_jobs is None:
        wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return int(wanted) if wanted.isdecimal() else 0
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs is {n_jobs!r}. Pass a number of threads, -1 for all, or None.")
    return int(n_jobs if n_jobs > 0 else max(1, (os.cpu_count() or 1) + 1 + n_jobs))


class _Served:
    def __init__(self, graph: Graph, allow: Allow):
        self.allow = allow
        self._graph, self._name = graph, graph.document["estimator"]
        self._schema = Schema.from_state(graph.document["schema"])
        self._task: Any = Task.from_state(graph.document["task"])
        self._noise = graph.document["noise"] and Noise.from_state(graph.document["noise"])
        vars(self).update(self._task.attributes)
        self._schema.note_columns(self)

    def __repr__(self) -> str:
        return f"<exported {self._name} of {len(self._schema.columns)} columns>"

    def drift_report(self, X: Any) -> pd.DataFrame:
        """How far each input, and the prediction, have moved since `fit`."""

        return drift_table(
            X, self._schema, self._name, lambda sets: self._task.watched(self._graph.run(sets))
        )

    @with_allow
    def _read(self, X: Any) -> Store:
        return read_for_predict(
            X,
            self._schema,
            owner=self._name,
            sizes=self._graph.document["size_range"],
            leans_on_size=self._graph.encoding.leans_on_size,
        )

    def _results(self, X: Any) -> np.ndarray:
        return self._graph.run(self._read(X))


class _Classifier(_Served, ClassPredictions):
    """An exported SetTransformerClassifier."""


class _Regressor(_Served, ValuePredictions):
    def _results_and_spreads(self, X: Any) -> np.ndarray:
        return self._graph.run(self._read(X), self._noise).swapaxes(0, 1)


class _Survival(_Served, SurvivalPredictions):
    """An exported SetTransformerSurvival."""


class _Encoder(_Served):
    def transform(self, X: Any) -> np.ndarray:
        """Embed the sets, as (n_sets, n_components)."""
        sets = self._read(X)
        return self._graph.run(sets).astype(
            sets.dtype_at(self._graph.document["precision"]), copy=False
        )


_MODELS = {
    "SetTransformerClassifier": _Classifier,
    "SetTransformerEncoder": _Encoder,
    "SetTransformerRegressor": _Regressor,
    "SetTransformerSurvival": _Survival,
}
