"""After training: calibrating the networks, and weighing them against the kernel path."""

import copy

import numpy as np
import torch

from sksets._encoding import statistics_sample_size
from sksets._model import KernelPath
from sksets._training.batches import SetDataset
from sksets._training.blending import Blend, fit_blend
from sksets._training.examples import Examples
from sksets._training.kernel_fit import fit_kernel_path, rescaled
from sksets._training.net import SetNet

_MIN_SETS_TO_BLEND = 8


def calibrate(net: SetNet, dataset: SetDataset, examples: Examples) -> tuple[float, KernelPath]:
    """The networks' weight and the weighted kernel path, as the held-out sets choose them."""
    objective, spec = copy.deepcopy(net.criterion_).cpu(), net.module_.spec
    path, validation = KernelPath(spec.n_statistics, spec.n_outputs), dataset.validation
    if validation is None or len(validation) < _MIN_SETS_TO_BLEND:
        return 1.0, path
    n_sampled = statistics_sample_size(spec.n_statistics)
    held_out = validation.subset(validation.rows < n_sampled)
    parts = [next(net.forward_iter(held_out)).double()]
    if spec.n_statistics:
        sample = np.arange(min(n_sampled, len(examples.y)))
        y, weights = (torch.tensor(values[sample]) for values in (examples.y, examples.weights))
        path, left_out = fit_kernel_path(objective, dataset.source.statistics(sample), y, weights)
        if validation.source is dataset.source:  # then the path was fitted on these sets too
            parts.append(left_out[held_out.rows])
        else:
            parts.append(path(held_out.source.statistics(held_out.rows)))
    y, weights = torch.tensor(held_out.y), torch.tensor(held_out.weights.max(0)).double()
    blend = fit_blend(objective, torch.stack(parts), y, weights, trust_last=True)
    return float(blend.weights[0]), rescaled(path, Blend(blend.weights[-1:], blend.shift))
