"""The one torch module of a fitted estimator."""

from typing import Any

import torch
from torch import Tensor, nn

from sksets._attention import full_precision
from sksets._model.batch import SetBatch
from sksets._model.default_network import DefaultNetwork
from sksets._model.history_network import HistoryNetwork
from sksets._model.kernel_path import FoldKernelPath, KernelPath
from sksets._model.member_layers import MemberLinear
from sksets._model.paper_network import PaperEnsemble
from sksets._model.rare_path import RarePath
from sksets._model.spec import NetworkSpec


class SetModel(nn.Module):
    """An ensemble of networks, the other paths, and the weight that joins them.

    Outputs are departures from the best constant prediction.
    """

    network_weight: Tensor
    embedding_center: Tensor
    embedding_scale: Tensor

    def __init__(self, spec: NetworkSpec, seed: int):
        super().__init__()
        rng = torch.Generator().manual_seed(seed)
        self.spec = spec
        width = spec.n_components or spec.n_outputs
        default = DefaultNetwork if spec.row_width is None else HistoryNetwork
        network: Any = PaperEnsemble if spec.architecture == "paper" else default
        self.network = network(spec, width, rng)
        # Members share the readout, which keeps their embeddings in one space.
        self.readout = MemberLinear(1, width, spec.n_outputs, rng) if spec.n_components else None
        self.kernel = KernelPath(spec.n_statistics, spec.n_outputs)
        self.fold_kernel = FoldKernelPath()  # a fit solves at most one of the two
        self.rare = RarePath()
        self.register_buffer("network_weight", torch.ones(()).float())
        self.register_buffer("embedding_center", torch.zeros(spec.n_components or 0).float())
        self.register_buffer("embedding_scale", torch.ones(()).float())
        for parameter in self.parameters():  # whatever torch's default type is
            parameter.data = parameter.data.float()

    def forward(self, batch: SetBatch) -> Tensor:
        """Each member's outputs, (M, B, n_outputs): what training sees."""
        outputs = self.network(batch) if batch.member is None else self._one_member(batch)
        with full_precision(outputs.device):
            return outputs if self.readout is None else self.readout(outputs[None])[0]

    def predict(self, batch: SetBatch) -> Tensor:
        """The blended outputs, (B, n_outputs), in float64."""
        with full_precision(batch.statistics.device):
            paths = self.kernel(batch.statistics, self.spec.constants.manhattan_by_minimum)
            paths = paths + self.fold_kernel(batch.statistics)
            if self.rare.is_active:
                paths = paths + self.rare(batch).mean(0)
        return self.network_weight * self(batch).mean(0) + paths if self.network_weight else paths

    def embed(self, batch: SetBatch) -> Tensor:
        """The embedding, (B, n_components)."""
        return (self.network(batch).mean(0) - self.embedding_center) / self.embedding_scale

    def set_blend(
        self,
        network_weight: float,
        path: KernelPath | FoldKernelPath | None = None,
        rare: RarePath | None = None,
    ) -> None:
        device, idle = (
            self.network_weight.device,
            KernelPath(self.spec.n_statistics, self.spec.n_outputs),
        )
        self.kernel = (path if isinstance(path, KernelPath) else idle).to(device)
        self.fold_kernel = (path if isinstance(path, FoldKernelPath) else FoldKernelPath()).to(
            device
        )
        self.rare = (rare or RarePath()).to(device)
        self.network_weight.fill_(network_weight)

    def _one_member(self, batch: SetBatch) -> Tensor:
        """(1, B, width): the network, run on slices of its weights."""
        assert batch.member is not None
        if isinstance(self.network, PaperEnsemble):
            return self.network.members[batch.member](batch)[None]
        weights = {
            name: weight.narrow(int(name.endswith(".table")), batch.member, 1)
            for name, weight in self.network.named_parameters()
        }
        return torch.func.functional_call(self.network, weights, batch)
