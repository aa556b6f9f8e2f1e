"""Estimators to ONNX files, which `sksets.serving` reads."""

import os
from pathlib import Path

from sksets._data import NotStorable, replacing
from sksets._estimators.base import BaseSetTransformer
from sksets._estimators.elements import BaseElementEstimator
from sksets._predicting import with_document
from sksets._runtime import to_onnx
from sksets._version import __version__


def export_onnx(estimator: BaseSetTransformer, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to one ONNX file, which predicts without torch.

    :func:`sksets.serving.load` opens it. The file holds the column encoding in its metadata. The
    write is atomic. It needs the "export" extra.

    Parameters
    ----------
    estimator : estimator
        A fitted sksets estimator of whole sets, without `coordinates`.
    path : str or path
        The file to write.

    Examples
    --------
    >>> import tempfile
    >>> import sksets
    >>> model = sksets.SetTransformerRegressor(num_blocks=0).fit([["a", "b"], ["c"]], [2.0, 1.0])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sksets.export_onnx(model, f"{folder}/model.onnx")
    ...     sksets.serving.load(f"{folder}/model.onnx").predict([["a"]]).shape
    (1,)
    """
    if isinstance(estimator, BaseElementEstimator):
        raise TypeError(
            f"{type(estimator).__name__} cannot be exported: only models of whole sets can. Store "
            "it with sksets.save, and predict where torch is installed."
        )
    if not isinstance(estimator, BaseSetTransformer):
        raise TypeError(
            f"export_onnx takes a sksets estimator, not a {type(estimator).__name__}. Export a "
            "search's best_estimator_. Other steps of a pipeline cannot go into the file: export "
            "the sksets step, and run the others in your server."
        )
    model = estimator._model
    if model.encoding.geometry:
        raise TypeError(
            "A model with `coordinates` cannot be exported. Store it with sksets.save, and predict "
            "where torch is installed."
        )
    document = {
        "estimator": estimator._public_class().__name__,
        "sksets": __version__,
        "task": model.task.state(),
        "precision": estimator.precision,
        "schema": model.schema.state(),
        "encoding": model.encoding.state(),
        "size_range": model.size_range,
        "anchor_cells": sum(path.exported_cells for path in model.module.paths.values()),
        "noise": model.noise and model.noise.state(),
        "scale": model.objective.state().get("scale"),
    }
    with replacing(Path(path)) as file:
        try:
            file.write(with_document(to_onnx(model), document))
        except NotStorable as error:
            raise TypeError(
                f"The classes hold a {error}, which only pickle can store. Use numbers or text."
            ) from None
