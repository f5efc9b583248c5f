"""An actor as one ONNX file that the policy node runs."""

import io
import json
import warnings

import onnx
import torch
from torch import Tensor, nn

from nextstate.policy.learned.interface import Actions, Observations
from nextstate.policy.learned.source_spec import KEY, SourceSpec
from nextstate.rl.actors import Actor
from nextstate.rl.job import Job
from nextstate.rl.named_source import source_of

OBSERVATION, ACTION = "observation", "action"
_OPSET = 18


class _WithoutMemory(nn.Module):
    def __init__(self, actor: Actor) -> None:
        super().__init__()
        self.actor = actor

    def forward(self, observation: Tensor) -> Tensor:
        action: Tensor = self.actor(observation, torch.zeros(1, 0))[0]
        return action


def export(actor: Actor, job: Job, source: SourceSpec | None = None) -> bytes:
    """The normaliser is inside, the memory is recurrent state, and the specs are metadata."""
    robot, stream = job.robot, io.BytesIO()
    observation = torch.zeros(1, Observations(robot, Actions(robot)).size)
    memory = (torch.zeros(1, actor.memory_size),) if actor.memory_size else ()
    # The tracing exporter takes milliseconds where the newer one takes seconds, and unlike that
    # it writes no paths of this machine into the file.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            actor if memory else _WithoutMemory(actor),
            (observation, *memory),
            stream,  # type: ignore[arg-type]
            input_names=[OBSERVATION, "memory_in"][: 1 + len(memory)],
            output_names=[ACTION, "memory_out"][: 1 + len(memory)],
            opset_version=_OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(stream.getvalue())
    for part in job.parts:
        model = part.complete(model)
    policy = robot.spec.policy
    described = policy.model_dump(
        mode="json", include={"observations", "stack", "action", "default_pose"}
    )
    described |= {"joints": list(policy.joints or robot.joints), "rate": robot.spec.rate}
    if policy.decimation > 1:
        described["decimation"] = policy.decimation
    named = (source or source_of(job)).model_dump_json(exclude_defaults=True)
    onnx.helper.set_model_props(model, {"nextstate_policy": json.dumps(described), KEY: named})
    return bytes(model.SerializeToString())
