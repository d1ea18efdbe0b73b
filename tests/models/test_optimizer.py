"""Adam."""

import torch

from rollcast.models.optimizer import Adam


def test_adam_steps_as_torchs_class_does():
    ours, theirs, rows = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2), torch.randn(5, 3)
    theirs.load_state_dict(ours.state_dict())
    adam, reference = Adam(ours), torch.optim.Adam(theirs.parameters(), 0.1, eps=1e-5)
    for _ in range(5):
        adam.minimize(ours(rows).square().sum(), 0.1, max_norm=0.5)
        reference.zero_grad()
        theirs(rows).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        reference.step()
    assert torch.allclose(ours.weight, theirs.weight, atol=1e-5)


def test_the_moments_of_a_weight_that_gets_no_more_gradient_never_become_subnormal():
    layer = torch.nn.Linear(1, 1, bias=False)
    adam = Adam(layer)
    adam.minimize(layer.weight.sum() * 1e-17, 0.1)
    for _ in range(1000):
        adam.minimize(layer.weight.sum() * 0, 0.1)
    assert [float(adam.state_dict()[f"{part}.weight"]) for part in ("mean", "square", "steps")] == [0, 0, 1001]


def test_weights_that_a_network_has_moved_go_on_learning():
    ours, theirs = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)
    theirs.load_state_dict(ours.state_dict())
    optimizers = {ours: Adam(ours), theirs: Adam(theirs)}
    for _ in range(3):
        ours.weight.data = ours.weight.data.clone()  # As an LSTM's flatten_parameters() does on a GPU.
        for layer, adam in optimizers.items():
            adam.minimize(layer(torch.ones(3)).square().sum(), 0.1)
    assert torch.equal(ours.weight, theirs.weight)
