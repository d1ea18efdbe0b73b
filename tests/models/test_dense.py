import pytest
import torch

from rollcast.models import dense
from rollcast.models.mlp import MLP
from rollcast.spec.network import Network


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize(("hidden", "count"), [([], 3), ([7], 1), ([16, 5, 9], 40), ([64, 64], 128)])
@pytest.mark.parametrize("idle", [slice(0), slice(1, None, 2)], ids=["all rows count", "every other row counts"])
def test_outputs_and_gradients_are_those_of_torch(activation, hidden, count, idle):
    generator = torch.Generator().manual_seed(0)
    network = MLP(4, Network(hidden=hidden, activation=activation), 2, None, generator)
    rows, outer = (
        torch.randn(count, 4, generator=generator).requires_grad_(),
        torch.randn(count, 2, generator=generator),
    )
    outer[idle] = 0

    def results(*wanted, frozen=False):
        outputs = network.forward(rows, frozen=frozen)
        return [outputs, *torch.autograd.grad(outputs, wanted, outer)]

    ours, with_frozen_weights = results(rows, *network.parameters()), results(rows, frozen=True)
    network.fused = False
    theirs = results(rows, *network.parameters())
    assert all(gradient.any() for gradient in theirs)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(with_frozen_weights, theirs[:2])


@pytest.mark.parametrize("by_powers", [False, True])
def test_tanh_is_accurate_from_end_to_end_on_any_cpu(by_powers, monkeypatch):
    monkeypatch.setattr(dense, "_SLOW_TANH", by_powers)
    rows = torch.cat([torch.linspace(-12, 12, 200_001), torch.tensor([-1e30, -100, 0, 100, 1e30, torch.nan])])[:, None]
    passing = torch.ones(1, 1), torch.zeros(1)
    outputs = dense.Dense.apply(True, rows, *passing, *passing)
    torch.testing.assert_close(outputs.double(), rows.double().tanh(), rtol=0, atol=2e-7, equal_nan=True)
    assert outputs[-6:-1, 0].tolist() == [-1, -1, 0, 1, 1]


def test_rows_of_which_none_counts_have_a_gradient_of_zero():
    network = MLP(4, Network(hidden=[5], activation="relu"), 1, None, torch.Generator().manual_seed(0))
    rows = torch.ones(3, 4, requires_grad=True)
    [gradient] = torch.autograd.grad(network.forward(rows, frozen=True), rows, torch.zeros(3, 1))
    assert gradient.tolist() == [[0] * 4] * 3
