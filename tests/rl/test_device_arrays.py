"""NumPy code gives the same on a device's arrays."""

import numpy as np
import pytest
import torch

from nextstate.rl.simulation.device import DeviceArray, DeviceMemory

MASK = np.array([True, False, True, False])


def shifted(x):
    x[:, 1:] = x[:, :-1]
    x[MASK] += np.arange(3)
    return x


ON_DEVICE = [
    shifted,
    lambda x: np.exp(-(x * x).sum(-1) / 0.25) + 2 ** x.max(axis=1),
    lambda x: np.where(x[..., 2:] < 0, -x, x) - np.roll(x, 1, axis=-1),
    lambda x: np.clip(x, np.zeros(3), np.ones(3)) + np.clip(x, None, 0.2) @ np.ones((3, 3)),
    lambda x: np.concatenate([x.take([2, 0], -1), np.ones((4, 1))], axis=-1),
    lambda x: np.linalg.norm(x, axis=-1, keepdims=True) * np.var(x, axis=0),
    lambda x: x[np.arange(4)[:, None], np.rint(abs(x)).astype(int) // 2],
    lambda x: 3.0 * ~((x > 0) & MASK[:, None]).any(axis=1),
]
ON_HOST = [
    lambda x: np.median(x, axis=1),
    lambda x: np.linalg.norm(x, 1, axis=1) + x.std() + np.cbrt(x).sum(),
    lambda x: x[:, ::-1].T,
    lambda x: np.add.accumulate(x, axis=0),
]


@pytest.mark.parametrize("function", ON_DEVICE + ON_HOST)
def test_a_formula_gives_the_same(function):
    values = np.random.default_rng(0).normal(size=(4, 3))
    found = function(DeviceMemory(torch.device("cpu")).put(values))
    np.testing.assert_allclose(np.asarray(found), function(values), atol=1e-5)
    assert isinstance(found, DeviceArray) or function in ON_HOST
