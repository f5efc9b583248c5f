"""Training in the hybrid twin: the simulator with the networks that ``nextstate hybrid`` fits."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.files import new_folder
from nextstate.learning.hybrid.fitting import fit_hybrid
from nextstate.rl.part import Method, Part
from nextstate.rl.simulation.rows import to_state
from nextstate.rl.simulation.simulator import Grounding, Simulator
from nextstate.robot.robot import Robot
from nextstate.sysid.gap.hybrid.hybrid_files import Hybrid, load_hybrid, save_hybrid
from nextstate.sysid.gap.hybrid.networks import Correction, tick_inertia, ticks_back

if TYPE_CHECKING:
    from nextstate.rl.job import Job


class Twin(Method):
    """After ``identified``, the networks add to the identified simulator."""

    kind: Literal["twin"] = "twin"
    folder: str | None = None  # from hybrid; None fits the logs
    roles = ("what a network adds to the simulator",)

    def part(self, job: "Job") -> Part[Any]:
        return _TwinPart(self, job)


class _TwinPart(Part[Twin]):
    @property
    def reads_logs(self) -> bool:
        return self.method.folder is None

    def check(self) -> None:
        job, given = self.job, self.method.folder
        if job.robot.inverts_simulator:
            raise self.refusal("hybrid twins are for fixed bases. Accepted here: identified, gat")
        if given is not None and not job.recipe.has("identified"):
            load_hybrid(job.path(given), job.robot)

    def prepare(self) -> None:
        job, robot, given = self.job, self.job.robot, self.method.folder
        folder = job.folder / "twin" if given is None else job.path(given)
        if given is None and not folder.exists():
            fit = fit_hybrid(robot, job.logs, robot.source_engine, job.recipe.seed, job.progress)
            hybrid = Hybrid.of(robot, fit.corrections, robot.source_engine, job.logs)
            with new_folder(folder) as scratch:
                save_hybrid(hybrid, scratch)
        corrections = load_hybrid(folder, robot).corrections
        job.report["twin_networks"] = [each.kind for each in corrections]
        if corrections:  # they were fitted around the robot file alone, and stand for all else
            groundings = tuple(HybridNetwork(robot, each) for each in corrections)
            job.simulator = Simulator(robot, job.cores, groundings=groundings)


class HybridNetwork(Grounding):
    """For a batch, what ``twin.hybrid.engines`` does for one robot."""

    def __init__(self, robot: Robot, correction: Correction) -> None:
        self._robot, self._correction = robot, correction
        self._ages = ticks_back(robot.period)

    def effort(self, rows: Array, commands: Array) -> Array | float:
        return self._torque(rows, commands) if self._correction.kind == "actuator" else 0.0

    def nudged(self, rows: Array, commands: Array, after: Array) -> Array:
        if self._correction.kind == "actuator":
            return after
        robot, impulse = self._robot, self._robot.period * self._torque(rows, commands)
        inertia = np.array([tick_inertia(robot, pose) for pose in after[:, : len(robot.joints)]])
        gained = np.linalg.solve(inertia, impulse[..., None])[..., 0]
        return np.asarray(after + np.concatenate([robot.period / 2 * gained, gained], axis=1))

    def _torque(self, rows: Array, commands: Array) -> Array:
        robot = self._robot
        state = to_state(rows[:, self._ages], len(robot.joints))
        asked = robot.servo.effort(commands[:, self._ages], state)
        asked = np.clip(asked, -robot.max_effort, robot.max_effort)
        return self._correction.torque(np.stack([state.position, state.velocity, asked], axis=2))
