"""Running an exported graph over any number of sets."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sksets._data import Store
from sksets._encoding import Encoded, encoding_from_state
from sksets._predicting import input_names, read_document, read_verified

_MAX_SETS_PER_BATCH = 2048
_BUCKET_ELEMENTS = 512  # padded, so that the graph's tensors stay in cache
_BUCKET_CELLS = 2**20  # a path may compare each set with all of its anchors' cells
# Older versions of onnxruntime apply these to float64 too, and then find no kernel for the result.
_FLOAT32_FUSIONS = ["MatmulTransposeFusion", "MatMulScaleFusion"]


class Outputs(NamedTuple):
    statistics: np.ndarray
    outputs: np.ndarray  # the module's
    results: np.ndarray  # logits, values in the target's units, or embeddings


class Graph:
    def __init__(self, path: Path):
        content = read_verified(path)
        try:
            import onnxruntime
        except ImportError as error:
            raise ImportError(
                "sksets.serving needs onnxruntime. Install it, or the 'serving' extra, "
                "sksets[serving]."
            ) from error
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3  # errors only
        options.enable_cpu_mem_arena = False  # which would keep the memory of the largest request
        self.session = onnxruntime.InferenceSession(
            content, options, ["CPUExecutionProvider"], disabled_optimizers=_FLOAT32_FUSIONS
        )
        self.document = read_document(path, self.session.get_modelmeta().custom_metadata_map)
        self.encoding = encoding_from_state(self.document["encoding"])
        self.inputs = [given.name for given in self.session.get_inputs()]

    def run(self, sets: Store, dtype: Any) -> Iterator[Outputs]:
        """For consecutive batches of the sets, which are encoded as `dtype`."""
        for batch in sets.batches(self.encoding.batch_size, _MAX_SETS_PER_BATCH):
            encoded = self.encoding.encode(batch, dtype)
            counts = np.maximum(self.encoding.sizes(batch), 1)
            starts, buckets = counts.cumsum(1) - counts, self._buckets(counts.sum(0))
            parts = [self._run_bucket(encoded, starts, counts, rows) for rows in buckets]
            back = np.concatenate(buckets).argsort()
            outputs, results = (np.concatenate(same)[back] for same in zip(*parts, strict=True))
            yield Outputs(encoded.statistics, outputs, results)

    def _buckets(self, sizes: np.ndarray) -> list[np.ndarray]:
        """Sets of similar sizes, the largest first."""
        left, buckets = np.argsort(-sizes, kind="stable"), []
        most = _BUCKET_CELLS // max(self.document["anchor_cells"], 1)
        while len(left):
            count = max(1, min(most, _BUCKET_ELEMENTS // sizes[left[0]]))
            buckets.append(left[:count])
            left = left[count:]
        return buckets

    def _run_bucket(
        self, encoded: Encoded, starts: np.ndarray, counts: np.ndarray, rows: np.ndarray
    ) -> list[np.ndarray]:
        arrays = []
        for table, first, count in zip(
            encoded.tables, starts[:, rows, None], counts[:, rows, None], strict=True
        ):
            places = np.arange(count.max())
            index = first + np.minimum(places, count - 1)  # padding repeats a real element
            arrays += [table.numbers[index], table.codes[index], places < count]
        arrays += [part[rows] for part in (*encoded.features, encoded.statistics, encoded.sizes)]
        feed = {
            name: array if "codes" in name else array.astype(np.float64, copy=False)
            for name, array in zip(input_names(len(counts)), arrays, strict=True)
            if name in self.inputs
        }
        return self.session.run(None, feed)
