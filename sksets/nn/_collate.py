"""Padding for torch's DataLoader."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import default_collate


def pad_collate(samples: Sequence[Any]) -> dict[str, Tensor] | tuple[dict[str, Tensor], Any]:
    """Pad sets to the longest among them: a ``collate_fn`` for a DataLoader or a skorch net.

    Parameters
    ----------
    samples : sequence
        Sets of shape (size, n_columns), or ``(set, target)`` tuples.

    Returns
    -------
    dict or tuple
        ``{"X": values, "mask": mask}``, or that and the stacked targets. The values take torch's
        default float type, and the mask is True on real elements.

    Examples
    --------
    >>> from sksets.nn import pad_collate
    >>> inputs, y = pad_collate([([[1.0], [2.0]], 0), ([[3.0]], 1)])
    >>> inputs["mask"].tolist(), y.tolist()
    ([[True, True], [True, False]], [0, 1])
    """
    if len(samples) == 0:
        raise ValueError("There are no sets to collate. Pass at least one.")
    if isinstance(samples[0], tuple):
        sets, targets = zip(*samples, strict=True)
        return _pad(sets), default_collate(list(targets))
    return _pad(samples)


def _pad(sets: Sequence[Any]) -> dict[str, Tensor]:
    dtype = torch.get_default_dtype()
    tensors = [s.to(dtype) if isinstance(s, Tensor) else torch.tensor(s, dtype=dtype) for s in sets]
    for position, tensor in enumerate(tensors):
        if tensor.ndim != 2:
            raise ValueError(
                f"Set {position} of the batch has shape {tuple(tensor.shape)}. Give each set the "
                "shape (size, n_columns). In skorch, pass a Dataset of (set, target) tuples."
            )
        if tensor.shape[1] != tensors[0].shape[1]:
            raise ValueError(
                f"Set {position} of the batch has {tensor.shape[1]} columns, but the sets before "
                f"it have {tensors[0].shape[1]}. Give every element the same columns."
            )
    values = pad_sequence(tensors, batch_first=True)
    sizes = torch.tensor([len(tensor) for tensor in tensors], device=values.device)
    return {
        "X": values,
        "mask": torch.arange(values.shape[1], device=values.device) < sizes[:, None],
    }
