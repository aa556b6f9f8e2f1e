"""A fitted model as an ONNX graph, from padded encoded sets to its outputs."""

import copy
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from sksets._attention import onnx_translations
from sksets._encoding import TableShape
from sksets._model import Inputs, NetworkSpec, PaddedChunk, SetBatch
from sksets._predicting import input_names, turn_off_telemetry
from sksets._runtime.fitted import FittedModel
from sksets._runtime.hardware import ordinary_torch

_OPSET = 18  # the one that the attention loop is written in
# Older torch cannot trace an axis without these bounds. The graph takes a length of 1 all the same.
_TRACED_LENGTHS = {"min": 2, "max": 2**30}


class _Graph(nn.Module):
    """`SetModel.predict`, or an encoder's `embed`, in float64 on one padded bucket."""

    def __init__(self, model: FittedModel):
        super().__init__()
        module: Any = copy.deepcopy(model.module).cpu().double().eval().requires_grad_(False)
        # One graph serves sets of any size, so it can branch neither on a shape nor on a tensor.
        for part in module.modules():
            part.is_exported = True
        del module.network_weight
        module.network_weight = float(model.module.network_weight)
        self.module, self.objective = module, copy.deepcopy(model.objective).cpu()

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The model's outputs, and from them the logits, the values or the embedding."""
        module, batch = self.module, _as_batch(inputs)
        if module.readout is not None:
            embeddings = module.embed(batch)
            return embeddings, embeddings.clone()
        outputs = module.predict(batch)
        return outputs, self.objective.results(outputs)


def _as_batch(inputs: list[Tensor]) -> SetBatch:
    """From the graph's inputs, in the order of `input_names`."""
    *per_table, set_numbers, set_codes, statistics, sizes, item_columns, item_values = inputs
    numbers, codes, masks = per_table[::3], per_table[1::3], per_table[2::3]
    tables = [Inputs(*columns) for columns in zip(numbers, codes, strict=True)]
    buckets = []
    if tables:
        buckets.append([PaddedChunk(tables, torch.cat(masks, 1), Inputs(set_numbers, set_codes))])
    return SetBatch(buckets, sizes, statistics, lambda: (item_columns, item_values, None))


def to_onnx(model: FittedModel) -> Any:
    """An onnx.ModelProto."""
    if find_spec("onnxscript") is None or torch.__version__ < "2.7":
        raise ImportError(
            "export_onnx needs onnxscript, and torch 2.7 or later. Install the 'export' extra, "
            "sksets[export]."
        )
    turn_off_telemetry()  # the exporter may import onnxruntime
    with ordinary_torch(), torch.no_grad(), _quiet():
        # A graph that has no use for the rows does not ask for them, so a server encodes none.
        tables = model.module.spec.tables if model.module.reads_rows else []
        inputs, axes = _example(model.module.spec, tables)
        program = torch.onnx.export(
            _Graph(model).eval(),
            (inputs,),
            dynamo=True,
            dynamic_shapes=(axes,),
            input_names=input_names(len(tables)),
            output_names=["outputs", "results"],
            opset_version=_OPSET,
            custom_translation_table=onnx_translations(),
            verbose=False,
        )
    assert program is not None
    # The exporter notes the source line of each node, with the paths of this machine.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    program.model.graph.metadata_props.clear()
    return program.model_proto


def _example(
    spec: NetworkSpec, tables: Sequence[TableShape]
) -> tuple[list[Tensor], list[dict[int, Any]]]:
    """Inputs, and their free axes. The sizes differ, or the exporter would take them for equal."""
    n_sets, sets = 3, torch.export.Dim("sets", **_TRACED_LENGTHS)
    inputs, axes = [], []

    def columns(shape: TableShape, *leading: int) -> list[Tensor]:
        numbers = torch.zeros(*leading, shape.n_numbers, dtype=torch.float64)
        return [numbers, torch.zeros(*leading, len(shape.n_levels), dtype=torch.int32)]

    for j, shape in enumerate(tables):
        inputs += [*columns(shape, n_sets, 5 + j), torch.ones(n_sets, 5 + j, dtype=torch.float64)]
        axes += [{0: sets, 1: torch.export.Dim(f"rows{j}", **_TRACED_LENGTHS)}] * 3
    inputs += columns(spec.features, n_sets)
    inputs += [torch.ones(n_sets, *own, dtype=torch.float64) for own in ([spec.n_statistics], [])]
    n_items = 5 + len(tables)
    inputs += [torch.zeros(n_sets, n_items, dtype=dtype) for dtype in (torch.int64, torch.float64)]
    of_items = {0: sets, 1: torch.export.Dim("items", **_TRACED_LENGTHS)}
    return inputs, axes + [{0: sets}] * 4 + [of_items] * 2


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter reports on its own workings, which a user can do nothing about."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
