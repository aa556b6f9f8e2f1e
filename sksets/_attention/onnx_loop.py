"""Attention in ONNX operators, a run of queries at a time."""

from onnxscript import DOUBLE, script
from onnxscript import opset18 as op

_MAX_SCORES = 2**22  # held at once


@script(default_opset=op)
def attend_in_runs(queries: DOUBLE, keys: DOUBLE, values: DOUBLE, bias: DOUBLE) -> DOUBLE:
    """The keys are transposed. onnxscript turns this source into a graph."""
    axis, one = op.Constant(value_ints=[-2]), op.Constant(value_ints=[1])
    n_queries = op.Shape(queries, start=-2, end=-1)
    per_query = op.Size(keys) / op.Shape(keys, start=-2, end=-1)
    step = op.Max(op.Constant(value_int=_MAX_SCORES) / per_query, one)
    found = op.Slice(queries, one, one, axis)  # none of them yet
    for run in range(op.Squeeze((n_queries + step - one) / step)):
        some = op.Slice(queries, step * run, step * run + step, axis)
        weights = op.Softmax(op.MatMul(some, keys) + bias, axis=-1)
        found = op.Concat(found, op.MatMul(weights, values), axis=-2)
    return found
