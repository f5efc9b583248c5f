import json

import numpy as np
import pytest
import torch
from synthetic_exports import table_mjcf
from torch import Tensor, nn
from typer.testing import CliRunner

from nextstate.cli.app import build_app
from nextstate.core.errors import InputError
from nextstate.policy.learned.onnx_policy import OnnxPolicy
from nextstate.rl.torchscript import convert

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")


class InBuffers(nn.Module):
    """As legged_gym and Isaac Lab export an LSTM. It was saved in the middle of an episode."""

    def __init__(self):
        super().__init__()
        self.memory, self.actor = nn.LSTM(7, 5), nn.Linear(5, 4)
        self.register_buffer("hidden", torch.ones(1, 1, 5))
        self.register_buffer("cell", torch.ones(1, 1, 5))
        self.register_buffer("mean", torch.ones(1, 7))

    def forward(self, x):
        print("a script may print")
        out, (h, c) = self.memory((x - self.mean).unsqueeze(0), (self.hidden, self.cell))
        self.hidden[:] = h
        self.cell[:] = c
        return self.actor(out.squeeze(0))

    @torch.jit.export
    def reset_memory(self):
        self.hidden[:] = 0.0
        self.cell[:] = 0.0


class InAnAttribute(nn.Module):
    """A history that does not start from zeros, and whose width no layer has."""

    def __init__(self):
        super().__init__()
        self.actor, self.past = nn.Linear(14, 4), torch.ones(1, 14)

    def forward(self, x):
        self.past = torch.cat([self.past[:, 7:], x], 1)
        return self.actor(self.past)


class InArguments(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory, self.actor = nn.GRU(7, 5, 2), nn.Linear(5, 4)

    def forward(self, x, hidden: Tensor):
        out, hidden = self.memory(x.unsqueeze(0), hidden)
        return self.actor(out.squeeze(0)), hidden


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.actor, self.count = nn.Linear(7, 4), 0

    def forward(self, x):
        self.count += 1
        return self.actor(x) * self.count


def saved(module, folder):
    torch.jit.script(module).save(folder / "policy.pt")
    return folder / "policy.pt"


@pytest.mark.parametrize("kind", [InBuffers, InAnAttribute, InArguments])
def test_the_copy_keeps_the_state_and_starts_each_episode_afresh(tmp_path, kind):
    module, hidden = kind().requires_grad_(False), torch.zeros(2, 1, 5)
    convert(saved(module, tmp_path), tmp_path / "policy.onnx")
    getattr(module, "reset_memory", lambda: None)()
    rows, wanted = torch.randn(6, 1, 7), []
    for row in rows:
        action, hidden = module(row, hidden) if kind is InArguments else (module(row), None)
        wanted.append(action[0].numpy())
    copy = OnnxPolicy(tmp_path / "policy.onnx")
    for _ in range(2):
        np.testing.assert_allclose([copy(row[0].numpy()) for row in rows], wanted, atol=1e-5)
        copy.reset()


def test_state_that_the_copy_would_lose_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"acts differently.*state that is no tensor"):
        convert(saved(Counting(), tmp_path), tmp_path / "policy.onnx")


def test_it_is_loaded_only_on_request_and_only_onnx_is_kept(tmp_path, monkeypatch):
    words = ["policy", "import", saved(InBuffers(), tmp_path), "--out", tmp_path / "out", "--json"]
    words = [*map(str, words), "--description", str(table_mjcf(tmp_path / "table.xml"))]
    with monkeypatch.context() as patch:
        patch.delattr(torch.jit, "load")
        with pytest.raises(InputError, match=r"runs the code in it.*--trust-torchscript"):
            CliRunner().invoke(build_app(), words, catch_exceptions=False)
    result = CliRunner().invoke(
        build_app(), [*words, "--trust-torchscript"], catch_exceptions=False
    )
    assert "2 tensors of recurrent state" in json.loads(result.stdout)["assumptions"][0]
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"policy.onnx", "robot.yaml"}
