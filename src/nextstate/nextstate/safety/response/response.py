"""Whether the robot answers the stack's commands: at all, with live readings, and in time."""

from nextstate.core.arrays import Array, Mask
from nextstate.core.ticks import Proposal
from nextstate.robot.robot import Robot
from nextstate.safety.force.contact import ContactCheck
from nextstate.safety.force.estimator import ForceEstimator
from nextstate.safety.inputs.frozen import FrozenJoints, describe_frozen
from nextstate.safety.response.following import Following, stalling_effort
from nextstate.safety.response.queueing import Queueing
from nextstate.safety.response.unseen_motion import UnseenMotion

_BEARABLE_DELAY = 0.07  # s, for the fallback's feedback


class ResponseChecks:
    """The checks of one spell in control, none of which needs a trained model."""

    def __init__(self, robot: Robot, longest_delay: float, friction: Array | None = None) -> None:
        """``friction`` is an effort that moves each joint, if the arming test has found one."""
        self._robot, self._position = robot, robot.home
        self.following = Following(robot)
        self._contact = None if robot.has_contacts else ContactCheck(robot)
        friction = stalling_effort(robot) if friction is None else friction
        self._frozen = None if robot.has_contacts else FrozenJoints(robot, friction)
        is_torque_arm = robot.servo.is_identity and not robot.has_contacts
        self._queueing = Queueing(robot, longest_delay) if is_torque_arm else None
        self._unseen = UnseenMotion(robot, friction) if is_torque_arm else None
        self.danger: str | None = None  # what the fallback would suffer from as well

    @property
    def problem(self) -> str | None:
        """Why the stack must lose control."""
        collision = self._contact.problem if self._contact else None
        return self.danger or self.following.problem or collision

    @property
    def unholdable(self) -> str | None:
        """Why the fallback would swing just as the stack does."""
        if self._queueing and self._queueing.lateness > _BEARABLE_DELAY:
            return self.danger or self._queueing.describe()
        return self.danger

    def pressing(self, proposal: Proposal) -> Array | None:
        """The part of the latest commands that the fallback is to shed, in N m."""
        felt = self._contact.pressing if self._contact else None
        return proposal.contact if felt is None else felt

    def update(
        self, proposal: Proposal, command: Array, saturated: Mask, force: ForceEstimator | None
    ) -> None:
        """Take the command that answered a proposal, and which motors it asks all of."""
        allowed = held_back = 0.0  # N
        if self._contact and force:
            self._contact.update(proposal.touch, force)
            allowed = self._contact.allowed
            held_back = allowed * self._contact.is_pressing
        self.following.update(proposal, command, saturated, held_back)
        if self.following.stands:  # then the fallback's commands do no good either
            self.danger = self.danger or self.following.problem
        self.danger = self.danger or self._frozen_encoder(proposal, command, allowed)
        if self._queueing and held_back:  # a surface, and no command, sets the acceleration
            self._queueing.skip()
        elif self._queueing:
            self.danger = self.danger or self._queueing.update(proposal.measurement, command)

    def _frozen_encoder(self, proposal: Proposal, command: Array, allowed: float) -> str | None:
        measurement, reference = proposal.measurement, proposal.reference.position
        position, last = measurement.state.position, self._position
        if self._frozen is None or reference.shape != position.shape:
            return None
        self._position, is_touching = position, proposal.contact is not None
        frozen = self._frozen.update(position, reference, command, is_touching, allowed)
        if self._unseen:
            frozen |= self._unseen.update(measurement, command, is_touching, allowed)
        return describe_frozen(self._robot, frozen, position == last)
