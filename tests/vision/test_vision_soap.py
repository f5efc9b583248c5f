"""The optimiser."""

import torch

from nextstate.learning import descent
from nextstate.vision_training import soap


def test_correlated_inputs_slow_it_far_less_than_they_do_adam():
    torch.manual_seed(0)
    mixing = torch.linalg.qr(torch.randn(8, 8))[0] * torch.logspace(0, -2, 8)
    images = torch.einsum("ij,njyx->niyx", mixing, torch.randn(16, 8, 6, 6))
    wanted = torch.nn.functional.conv2d(images, 0.1 * torch.randn(4, 8, 3, 3))

    def left_by(minimise):
        weight = torch.zeros(4, 8, 3, 3, requires_grad=True)

        def loss():
            return (torch.nn.functional.conv2d(images, weight) - wanted).square().mean()

        return minimise(loss, [weight], 80, 0.02)

    assert left_by(soap.minimise) < 0.5 * left_by(descent.minimise)
