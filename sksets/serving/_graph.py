"""Running an exported graph over any number of sets."""

from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix

from sksets._data import Store
from sksets._encoding import Encoded, Encoding, add_up, count_items
from sksets._predicting import Noise, input_names, read_document, read_verified, turn_off_telemetry

_BUCKET_ELEMENTS = 512  # padded, so that the graph's tensors stay in cache
_ITEMS_PER_ELEMENT = 32  # which take about as much room, and are padded too
_BUCKET_CELLS = 2**20  # a path may compare each set with all of its anchors' cells
# Older versions of onnxruntime apply these to float64 too, and then find no kernel for the result.
_FLOAT32_FUSIONS = ["MatmulTransposeFusion", "MatMulScaleFusion"]


class Graph:
    def __init__(self, path: Path, n_threads: int):
        content = read_verified(path)
        turn_off_telemetry()
        try:
            import onnxruntime
        except ImportError as error:
            raise ImportError(
                "sksets.serving needs onnxruntime. Install it, or the 'serving' extra, "
                "sksets[serving]."
            ) from error
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = n_threads
        options.log_severity_level = 3  # errors only
        options.enable_cpu_mem_arena = False  # which would keep the memory of the largest request
        self.session = onnxruntime.InferenceSession(
            content, options, ["CPUExecutionProvider"], disabled_optimizers=_FLOAT32_FUSIONS
        )
        self.document = read_document(path, self.session.get_modelmeta().custom_metadata_map)
        self.encoding = Encoding.from_state(self.document["encoding"])
        self.inputs = [given.name for given in self.session.get_inputs()]
        self.reads_rows = "mask0" in self.inputs

    def run(self, sets: Store, noise: Noise | None = None) -> np.ndarray:
        """Each set's results: logits, values in the target's units, risks or an embedding.

        With a regressor's `noise`, it is (n_sets, 2, n_outputs): the values, and their spreads.
        """
        return add_up(lambda own: self._run(own, noise), sets, self.encoding)

    def _run(self, sets: Store, noise: Noise | None) -> np.ndarray:
        order, parts, dtype = [], [], sets.dtype_at(self.document["precision"])
        for positions in self.encoding.batches(sets, with_rows=self.reads_rows):
            batch = sets.take(positions) if len(sets) > 1 else sets
            encoded = self.encoding.encode(batch, dtype, self.reads_rows)
            counts = np.maximum(self.encoding.sizes(batch), 1)[: len(encoded.tables)]
            sizes, items = np.maximum(counts.sum(0), 1), None
            if "item_columns" in self.inputs:
                items = count_items(self.encoding.items, batch)
                sizes = np.maximum(sizes, np.diff(items.indptr) // _ITEMS_PER_ELEMENT)
            for rows in self._buckets(sizes):
                outputs, results = self._run_bucket(encoded, items, counts[:, rows].max(1), rows)
                if noise is not None:
                    spreads = noise.spreads(encoded.statistics[rows], outputs)
                    results = np.stack([results, spreads * self.document["scale"]], 1)
                order.append(positions[rows])
                parts.append(results)
        return np.concatenate(parts)[np.concatenate(order).argsort()]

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
        self, encoded: Encoded, items: csr_matrix | None, widths: np.ndarray, rows: np.ndarray
    ) -> list[np.ndarray]:
        arrays = []
        for table, index, width in zip(encoded.tables, encoded.indexes, widths, strict=True):
            read, mask = index.read(rows, width)
            arrays += [*index.gather(table, read, rows[:, None]), mask]
        arrays += [part[rows] for part in (*encoded.features, encoded.statistics, encoded.sizes)]
        if items is not None:
            arrays += _padded_items(items[rows])
        feed = {
            name: array if array.dtype.kind == "i" else array.astype(np.float64, copy=False)
            for name, array in zip(input_names(len(widths)), arrays, strict=False)
            if name in self.inputs
        }
        return self.session.run(None, feed)


def _padded_items(items: csr_matrix) -> list[np.ndarray]:
    """The columns and the values, with a row per set that ends in zeros."""
    counts = np.diff(items.indptr)
    is_real = np.arange(max(counts.max(), 1)) < counts[:, None]
    columns, values = np.zeros(is_real.shape, np.int64), np.zeros(is_real.shape)
    columns[is_real] = items.indices
    values[is_real] = items.data
    return [columns, values]
