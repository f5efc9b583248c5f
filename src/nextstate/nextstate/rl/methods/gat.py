"""Grounded action transformation (Hanna and Stone 2017).

Each command is changed into the one that makes the simulator do what the robot would have done.
The paper chains a forward model of the robot and an inverse model of the simulator. Here the
simulator itself is inverted on each logged tick, and one network learns the chain.
"""

from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from pydantic import Field

from nextstate.core.arrays import Array
from nextstate.rl.actors import as_tensor
from nextstate.rl.part import Method, Part
from nextstate.rl.replay import ReplayWindows
from nextstate.rl.run_folder import load_tensors, save_tensors
from nextstate.rl.simulation.fleet import Fleet
from nextstate.rl.simulation.rows import to_state, velocities
from nextstate.rl.simulation.simulator import Grounding
from nextstate.rl.supervised import Regressor, fit
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import into_body, rotation_matrix

if TYPE_CHECKING:
    from nextstate.rl.job import Job

_AGES = (0.0, 0.01, 0.02, 0.04, 0.08, 0.12, 0.16)  # s, of the commands that the network sees
_MOST_TICKS, _TOGETHER, _UPDATES = 8192, 64, 800
_PROBE = 0.02  # of each effort limit


class Gat(Method):
    """The change is made in torque, so that it is the same for every kind of command."""

    kind: Literal["gat"] = "gat"
    share: float = Field(1.0, gt=0.0, le=1.0)  # of the change that is applied
    needs_logs = True
    roles = ("what a network adds to the simulator",)

    def part(self, job: "Job") -> Part[Any]:
        return _GatPart(self, job)


class _GatPart(Part[Gat]):
    def prepare(self) -> None:
        job, path = self.job, self.job.folder / "gat.pt"
        windows = ReplayWindows.cut(job.segments, job.robot.period, 1, _MOST_TICKS)
        inputs = _inputs(job.robot, windows.rows[:, -2], windows.commands[:, ::-1])
        network = Regressor(inputs.shape[1], len(job.robot.joints))
        if not path.is_file():
            job.progress(f"gat: learning from {len(inputs)} ticks")
            labels = as_tensor(self._lacking_efforts(windows) / job.robot.max_effort)
            network.standardise(inputs)
            scale = labels.std(0) + 1e-6
            loss = torch.nn.functional.smooth_l1_loss
            fit(network, inputs, labels / scale, _UPDATES, loss, decay=0.1)
            save_tensors(path, {"weights": network.state_dict(), "scale": scale})
        stored = load_tensors(path)
        network.load_state_dict(stored["weights"])
        scale = self.method.share * stored["scale"].numpy() * job.robot.max_effort
        grounding = _Transformation(job.robot, network, scale)
        job.simulator = replace(job.simulator, groundings=(*job.simulator.groundings, grounding))

    def _lacking_efforts(self, windows: ReplayWindows) -> Array:
        """A Gauss-Newton step on the simulator toward each logged next state, shape (W, J)."""
        job, count, joints = self.job, len(windows.rows), len(self.job.robot.joints)
        probes = np.vstack([np.zeros(joints), np.diag(_PROBE * job.robot.max_effort)])
        reached = np.empty((count, joints + 1, windows.rows.shape[-1]))
        with closing(Fleet(job.simulator, (), _TOGETHER, 0)) as fleet:
            fleet.configure(fleet.everyone, fleet.values)
            for first in range(0, count, _TOGETHER):
                chosen = np.minimum(first + fleet.everyone, count - 1)
                rows, commands = windows.rows[chosen], windows.commands[chosen]
                for index, probe in enumerate(probes):
                    fleet.place(fleet.everyone, rows[:, -2])
                    fleet.recall(rows[:, :-2], commands[:, :-1])
                    fleet.step(commands[:, -1], probe)
                    reached[chosen, index] = fleet.rows
        job.fitting_steps += reached[..., 0].size
        speeds = velocities(reached, joints)
        slopes = (speeds[:, 1:] - speeds[:, :1]).swapaxes(1, 2)
        missed = velocities(windows.rows[:, -1], joints) - speeds[:, 0]
        shares = _PROBE * (np.linalg.pinv(slopes, rcond=1e-3) @ missed[..., None])[..., 0]
        return np.asarray(np.clip(shares, -2.0, 2.0) * job.robot.max_effort)


class _Transformation(Grounding):
    def __init__(self, robot: Robot, network: Regressor, scale: Array) -> None:
        self._robot, self._network, self._scale = robot, network, scale

    def effort(self, rows: Array, commands: Array) -> Array:
        network, inputs = self._network, _inputs(self._robot, rows[:, 0], commands)
        reach = 4 * network.deviation  # it says nothing new beyond its data
        with torch.no_grad():
            change = network(inputs.clamp(network.mean - reach, network.mean + reach))
        return np.asarray(change.numpy() * self._scale)


def _inputs(robot: Robot, rows: Array, commands: Array) -> torch.Tensor:
    """From rows (N, R) and commands (N, H, J), newest first."""
    state = to_state(rows, len(robot.joints))
    ages = sorted({round(age / robot.period) for age in _AGES})
    parts = [state.position, state.velocity, commands[:, ages].reshape(len(rows), -1)]
    if (base := state.base) is not None:
        rotation = rotation_matrix(base.orientation)
        moves = into_body(rotation, base.velocity), base.angular_velocity
        parts += [base.position[:, 2:], rotation[:, 2], *moves]
    return as_tensor(np.concatenate(parts, axis=1))
