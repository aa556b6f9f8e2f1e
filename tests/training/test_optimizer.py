import subprocess
import sys

import pytest
import torch

from sksets._training.averaging import WeightAverage
from sksets._training.optimizer import MuonAdamW, _orthogonalised, clip_gradients


def test_the_optimizer_is_adamw_outside_the_hidden_matrices():
    ours, theirs = (torch.nn.Parameter(torch.arange(6.0)) for _ in range(2))
    optimizers = (
        MuonAdamW([ours], 0.1, 0.2),
        torch.optim.AdamW([theirs], 0.1, (0.9, 0.95), weight_decay=0.2),
    )
    for _ in range(3):
        for parameter, rule in zip((ours, theirs), optimizers, strict=True):
            parameter.grad = parameter.detach().cos()
            rule.step()
    torch.testing.assert_close(ours, theirs)


def test_muon_updates_are_nearly_orthogonal():
    torch.manual_seed(0)
    values = torch.linalg.svdvals(
        _orthogonalised([torch.randn(3, 8, 16) * torch.logspace(0, 1, 16)], False)[0] / 4
    )
    assert values.min() > 0.6 and values.max() < 1.3


def slow_muon_step(weight, momentum, gradient, lr, decay):
    """One matrix, with the iteration applied to its singular values."""
    momentum = 0.95 * momentum + 0.05 * gradient
    left, values, right = torch.linalg.svd(0.05 * gradient + 0.95 * momentum, full_matrices=False)
    values = values / values.norm(4)
    for _ in range(3):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    update = 0.4 * max(weight.shape) ** 0.5 * (left * values) @ right
    return weight * (1 - lr * decay) - lr * update, momentum


def test_batched_muon_equals_one_matrix_at_a_time():
    torch.manual_seed(0)
    weights = [
        torch.nn.Parameter(torch.randn(2, *shape)) for shape in [(4, 6), (6, 4), (4, 4), (3, 3)]
    ]
    slow = [[(matrix.detach().double(), 0) for matrix in weight] for weight in weights]
    muon = MuonAdamW([{"params": weights, "orthogonal": True}], 0.1, 0.2)
    for _ in range(3):
        for weight, members in zip(weights, slow, strict=True):
            weight.grad = torch.randn_like(weight)
            for member, gradient in enumerate(weight.grad.double()):
                members[member] = slow_muon_step(*members[member], gradient, 0.1, 0.2)
        muon.step()
    for weight, members in zip(weights, slow, strict=True):
        expected = torch.stack([matrix for matrix, _ in members]).float()
        torch.testing.assert_close(weight.data, expected, atol=1e-4, rtol=0)


def test_a_zero_gradient_gives_no_update():
    assert not _orthogonalised([torch.zeros(2, 4, 6)], False)[0].any()


def test_padding_for_a_gpu_changes_no_update():
    torch.manual_seed(0)
    stacks = [torch.randn(2, *shape) for shape in [(4, 6), (9, 2), (5, 5)]]
    torch.testing.assert_close(_orthogonalised(stacks, True), _orthogonalised(stacks, False))


@pytest.mark.parametrize("scale", [0.01, 100])
def test_clipping_equals_torchs(scale):
    ours, theirs = ([torch.nn.Parameter(torch.ones(n)) for n in (2, 3, 4)] for _ in range(2))
    for parameter in ours[1:] + theirs[1:]:
        parameter.grad = scale * torch.arange(len(parameter), dtype=torch.float32)
    clip_gradients(ours)
    torch.nn.utils.clip_grad_norm_(theirs, 1.0)
    torch.testing.assert_close([p.grad for p in ours], [p.grad for p in theirs])


def test_the_average_stands_in_between_epochs_and_training_goes_on_from_the_weights():
    weight = torch.nn.Parameter(torch.zeros(1))
    average = WeightAverage([weight])
    for epoch in range(5):
        average.begin_epoch()
        assert weight.item() == pytest.approx(20 * epoch, abs=1e-4)
        for step in range(20):
            weight.data += 1
            average.update((20 * epoch + step + 0.5) / 100)
        average.end_epoch()
        lag = 20 * (epoch + 1) - weight.item()
        assert 3 < lag < 10 if epoch < 4 else lag == 0


def test_a_fit_does_not_import_the_compiler():
    code = (
        "import sys, numpy as np, sksets\n"
        "X = sksets.SetArray(np.arange(80.0).reshape(40, 2, 1), groups=np.arange(40) // 2)\n"
        "sksets.SetTransformerRegressor(max_epochs=1).fit(X, np.arange(40))\n"
        "assert 'torch._dynamo' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
