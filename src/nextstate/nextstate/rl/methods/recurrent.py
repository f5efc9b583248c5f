"""A policy with an LSTM, which can infer the dynamics from what it has seen."""

from typing import TYPE_CHECKING, Any, Literal

import torch
from pydantic import Field
from sb3_contrib import RecurrentPPO
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from torch import Tensor, nn

from nextstate.rl.actors import Actor, Normaliser, frozen
from nextstate.rl.part import Method, Part

if TYPE_CHECKING:
    from nextstate.rl.job import Job
    from nextstate.rl.learner import LearnerDesign


class Recurrent(Method):
    """The network sees the LSTM's output beside the observation."""

    kind: Literal["recurrent"] = "recurrent"
    size: int = Field(32, ge=1, le=4096)
    roles = ("the network",)

    def part(self, job: "Job") -> Part[Any]:
        return _RecurrentPart(self, job)


class _RecurrentPart(Part[Recurrent]):
    def design(self, design: "LearnerDesign") -> None:
        design.algorithm, design.policy, design.deploy = RecurrentPPO, _Policy, _LstmActor
        design.options["lstm_hidden_size"] = self.method.size


class _Policy(RecurrentActorCriticPolicy):
    """With no path around its LSTM, a policy takes several times as long to learn."""

    def _build_mlp_extractor(self) -> None:
        self.lstm_output_dim += self.features_dim
        super()._build_mlp_extractor()

    @staticmethod
    def _process_sequence(
        features: Tensor, lstm_states: tuple[Tensor, Tensor], episode_starts: Tensor, lstm: nn.LSTM
    ) -> tuple[Tensor, Any]:
        # Clearing the states of sequences that begin an episode spares a loop over their ticks.
        starts = episode_starts.reshape(lstm_states[0].shape[1], -1).clone()
        hidden, cell = ((1 - starts[:, :1]) * state for state in lstm_states)
        starts[:, 0] = 0
        process = RecurrentActorCriticPolicy._process_sequence
        output, states = process(features, (hidden, cell), starts.ravel(), lstm)
        return torch.cat([output, features], dim=1), states


class _LstmActor(Actor):
    """Its memory is the hidden state, then the cell's."""

    def __init__(self, normaliser: Normaliser, policy: Any) -> None:
        super().__init__()
        self.normaliser, self.lstm = normaliser, frozen(policy.lstm_actor)
        self.head = frozen(nn.Sequential(policy.mlp_extractor.policy_net, policy.action_net))
        self.memory_size = 2 * policy.lstm_actor.hidden_size

    def forward(self, observation: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        seen, half = self.normaliser(observation), self.memory_size // 2
        states = memory[None, :, :half].contiguous(), memory[None, :, half:].contiguous()
        output, (hidden, cell) = self.lstm(seen[None], states)
        action = self.head(torch.cat([output[0], seen], dim=1))
        return action, torch.cat([hidden[0], cell[0]], dim=1)
