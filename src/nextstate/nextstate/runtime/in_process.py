"""The whole stack in one process, around a simulated target with a reality gap."""

from dataclasses import replace
from typing import TYPE_CHECKING

from nextstate.core.ticks import Measurement, Step
from nextstate.logs.recorder import BagRecorder
from nextstate.robot.cameras import mounts_of
from nextstate.robot.robot import Robot
from nextstate.runtime.lockstep import LockstepLoop
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target

if TYPE_CHECKING:
    from nextstate.runtime.sight import Sight


class InProcessRig(LockstepLoop):
    """Only ``target`` and its cameras ever see the gap."""

    def __init__(
        self, robot: Robot, gap: Gap, engine: str | None = None, passive: bool = False
    ) -> None:
        """A ``passive`` legged robot starts lying or hanging, and waits to be stood up."""
        body = robot.with_solid_trunk() if passive else robot
        engine = engine or robot.source_engine
        self.target = Target(make_engine(engine, body), gap, passive)
        self.sight = _sight(robot, self.target, gap, engine) if mounts_of(robot) else None
        super().__init__(robot, self.target, passive)

    def record(self, step: Step, recorder: BagRecorder) -> None:
        """With the images that arrived."""
        super().record(step, recorder)
        if self.sight:
            self.sight.record(recorder)

    def close(self) -> None:
        """With the renderer."""
        super().close()
        if self.sight:
            self.sight.close()

    def _measure(self, tick: int, stamp: float) -> Measurement:
        measured = super()._measure(tick, stamp)
        if self.sight is None:
            return measured
        objects = self.sight.objects(tick, measured.state.position, measured.objects)
        return replace(measured, objects=objects)

    def _send(self, step: Step) -> None:
        """As on the wire."""
        command, state = step.command, step.measurement.state
        self.target.mode = step.mode
        self.target.step(
            step.drive or (None if command is None else self._robot.to_wire(command, state))
        )


def _sight(robot: Robot, target: Target, gap: Gap, engine: str) -> "Sight":
    """A robot with no camera loads none of this."""
    from nextstate.runtime.sight import Sight

    return Sight(robot, target, gap, engine)
