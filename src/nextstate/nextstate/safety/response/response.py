"""Whether the robot answers the stack's commands: at all, with live readings, and in time."""

from nextstate.core.arrays import Array, Mask
from nextstate.core.ticks import Proposal
from nextstate.robot.robot import Robot
from nextstate.safety.inputs.frozen import FrozenJoints
from nextstate.safety.response.following import Following, stalling_effort
from nextstate.safety.response.queueing import Queueing

_BEARABLE_DELAY = 0.07  # s, for the fallback's feedback


class Response:
    """The checks of one spell in control, none of which needs a model."""

    def __init__(self, robot: Robot, longest_delay: float, friction: Array | None = None) -> None:
        """``friction`` is an effort that moves each joint, if the arming test has found one."""
        self.following = Following(robot)
        friction = stalling_effort(robot) if friction is None else friction
        self._frozen = None if robot.floats else FrozenJoints(robot, friction)
        is_torque_arm = robot.servo.is_identity and not robot.floats
        self._queueing = Queueing(robot, longest_delay) if is_torque_arm else None
        self.danger: str | None = None  # what the fallback would suffer from as well

    @property
    def problem(self) -> str | None:
        """Why the stack must lose control."""
        return self.danger or self.following.problem

    @property
    def unholdable(self) -> str | None:
        """Why the fallback would swing just as the stack does."""
        if self._queueing and self._queueing.lateness > _BEARABLE_DELAY:
            return self.danger or self._queueing.describe()
        return self.danger

    def update(self, proposal: Proposal, command: Array, saturated: Mask) -> None:
        """Take the command that answered a proposal, and which motors it asks all of."""
        self.following.update(proposal, command, saturated)
        if self.following.stands:  # then the fallback's commands do no good either
            self.danger = self.danger or self.following.problem
        position, reference = proposal.measurement.state.position, proposal.reference.position
        if self._frozen and reference.shape == position.shape:
            touches = proposal.contact is not None
            self.danger = self.danger or self._frozen.update(position, reference, command, touches)
        if self._queueing:
            self.danger = self.danger or self._queueing.update(proposal.measurement, command)
