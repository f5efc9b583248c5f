"""The whole stack in one process, around a simulated target with a reality gap."""

from nextstate.core.ticks import Step
from nextstate.robot.robot import Robot
from nextstate.runtime.lockstep import LockstepLoop
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target


class InProcessRig(LockstepLoop):
    """Only ``target`` ever sees the gap."""

    def __init__(
        self, robot: Robot, gap: Gap, engine: str | None = None, passive: bool = False
    ) -> None:
        """A ``passive`` legged robot starts lying or hanging, and waits to be stood up."""
        body = robot.with_solid_trunk() if passive else robot
        self.target = Target(make_engine(engine or robot.source_engine, body), gap, passive)
        super().__init__(robot, self.target, passive)

    def _send(self, step: Step) -> None:
        """As on the wire."""
        command, state = step.command, step.measurement.state
        self.target.mode = step.mode
        self.target.step(
            step.drive or (None if command is None else self._robot.to_wire(command, state))
        )
