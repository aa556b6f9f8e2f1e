"""Reaching the steps between the sets and a prediction, for the tests of plain twins."""

from dataclasses import replace

import numpy as np
import torch

from sksets._runtime import Limits
from sksets._runtime.sources import ResidentSource

CPU = torch.device("cpu")
WHOLE = Limits(10**9, 10**9, 10**9, None, 0, False)  # with which a batch is one padded chunk


def source_of(model, sets, limits=WHOLE, dtype=np.float32):
    """The batches of some sets that have been read, as this estimator's model gets them."""
    encoding = model._model.encoding
    pieces, encoded = encoding.pieces(sets, dtype), encoding.encode(sets, dtype)
    return ResidentSource(sets, encoding, pieces, limits, CPU, encoded)


def raw_statistics(encoding, sets, operations):
    """What these operations give before any scaling, with a row per set."""
    encoding = replace(encoding, statistics=list(operations))
    return np.hstack(encoding.raw_statistics(sets, encoding.read(sets, np.float64)))
