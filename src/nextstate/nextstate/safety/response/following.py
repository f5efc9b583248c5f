"""Whether the robot answers its commands at all. This needs no model."""

import numpy as np

from nextstate.core.arrays import Array, Mask
from nextstate.core.kernels import OwnMatrix, Vector, kernel
from nextstate.core.ticks import Proposal
from nextstate.robot.robot import Robot

_MOVED = 0.01  # rad or m; less may be noise, or the give of a brake
_PUSH = 0.25  # of the effort limit, beyond what the file's friction can hold
_PUSH_TIME = 0.2  # s
_BRAKING_TIME = 0.3  # s that the last bit of a move may take
_LEAST_ERROR = 0.002  # rad or m; a joint that is on its reference is only carrying a load
_LEAST_SERVO_ERROR = 0.02  # a stiff servo's estimated effort is large whenever it is a little late
# rad or rad/s. The real servo may be far softer than its file says; the observer reaches this.
_LEAST_SERVO_PUSH = 0.08
_LEFT_BEHIND, _LEFT_BEHIND_TIME = 0.15, 1.0  # rad or m that the reference has gone; s
_STALL, _STALL_TIME = 0.1, 0.5  # rad by which one servo falls behind without moving; s
_LOSING, _LOSING_TIME = 0.2, 1.0  # rad or m of error gained at full effort; s


def stalling_effort(robot: Robot) -> Array:
    """More effort than a free joint can take without moving."""
    friction = 0.0 if robot.has_contacts else robot.dynamics.dry_friction
    push = _PUSH * robot.max_effort + 2 * friction
    if robot.servo.is_identity or robot.has_contacts:
        return push
    return np.asarray(np.maximum(push, _LEAST_SERVO_PUSH * robot.radian * robot.servo.gain))


class Following:
    """Notices an inactive controller, engaged brakes or a blocked joint, as the command winds up.

    A tracking error alone proves nothing: direct transfer has large ones, with the arm moving.
    Standing legs push hard and do not move, so on them only a change of command is judged.
    """

    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._push = stalling_effort(robot)
        self._least_error = _LEAST_ERROR if robot.servo.is_identity else _LEAST_SERVO_ERROR
        # The position, reference and effort when a joint last moved.
        self._anchor: tuple[Array, Array, Array] | None = None
        self._still = self._pushing = 0.0  # s
        self._reference: list[float] = []
        self._was_moving = False  # that is, the reference
        self._saturated = self._never = np.zeros(len(robot.joints))  # s
        self._unsaturated_error = np.full(len(robot.joints), np.inf)
        self._stall = np.full((3, len(robot.joints)), np.inf)  # see ``_stalled_joint``
        self.problem: str | None = None
        self.stands = False  # whether the problem is that nothing moves

    @property
    def may_be_wound_up(self) -> bool:
        """Whether the latest commands may be wound up, and so say nothing of the load."""
        return self.problem is not None or self._pushing > 0

    def update(self, proposal: Proposal, command: Array, saturated: Mask) -> None:
        """Take the command that answered a proposal, and which motors it asks all of."""
        state, reference = proposal.measurement.state, proposal.reference.position
        if np.shape(reference) != state.position.shape:
            return
        # Of a robot that stands still, only a change of command says that it winds up.
        sign = self._standing(state.position, reference, self._robot.servo.gain * command)
        if not (self._robot.servo.is_identity or self._robot.has_contacts):
            sign = sign or self._stalled(state.position, reference)
        self.stands |= sign is not None
        if not self._robot.has_contacts:
            losing = self._losing(np.abs(reference - state.position), saturated)
            sign = sign or losing
        if sign:
            self.problem = (
                f"the robot does not follow: {sign}. "
                "Is its controller active, are its brakes off, and is its way clear?"
            )

    def _standing(self, position: Array, reference: Array, effort: Array) -> str | None:
        was_moving, self._was_moving = self._was_moving, reference.tolist() != self._reference
        self._reference = reference.tolist()
        if self._anchor is None or max(map(abs, (position - self._anchor[0]).tolist())) > _MOVED:
            self._anchor = position, reference, effort
            self._still = self._pushing = 0.0
            return None
        if was_moving and not self._was_moving and self._still < _BRAKING_TIME:
            self._anchor = self._anchor[0], self._anchor[1], effort  # the last one was braking
        _, first_reference, first_effort = self._anchor
        error, period = np.abs(reference - position), self._robot.period
        pushed = (np.abs(effort - first_effort) > self._push) & (error > self._least_error)
        robot = self._robot
        if any(pushed.tolist()) and robot.servo.is_identity and not robot.has_contacts:
            # After hard braking, the command changes as much on its way back to the load.
            pushed &= np.abs(effort - robot.dynamics.gravity(position)) > self._push
        self._still += period
        self._pushing = self._pushing + period if any(pushed.tolist()) else 0.0
        if self._pushing > _PUSH_TIME:
            joint = self._robot.joints[int(pushed.argmax())]
            return f"no joint moves while the command of {joint} winds up"
        if self._still <= _LEFT_BEHIND_TIME or self._robot.has_contacts:
            return None
        gone = np.minimum(np.abs(reference - first_reference), error).max()
        if gone > _LEFT_BEHIND:
            return f"no joint has moved while the reference went {gone:.2f} away"
        return None

    def _stalled(self, position: Array, reference: Array) -> str | None:
        """A servo that is held back spends all its strength, whatever gains its file has."""
        robot = self._robot
        joint = _stalled_joint(self._stall, position, reference, robot.radian, robot.period)
        return None if joint < 0 else f"{robot.joints[joint]} stands while its reference moves on"

    def _losing(self, error: Array, saturated: Mask) -> str | None:
        if not any(saturated.tolist()):
            self._saturated, self._unsaturated_error = self._never, error
            return None
        self._saturated = (self._saturated + self._robot.period) * saturated
        least = np.minimum(self._unsaturated_error, error)
        self._unsaturated_error = np.where(saturated, least, error)
        losing = (self._saturated > _LOSING_TIME) & (error - least > _LOSING)
        if not losing.any():
            return None
        return f"{self._robot.joints[int(losing.argmax())]} falls behind at its effort limit"


@kernel
def _stalled_joint(
    memory: OwnMatrix, position: Vector, reference: Vector, radian: Vector, period: float
) -> int:
    """Or -1. ``memory`` has the position and reference at each last move, and the s since."""
    stalled = -1
    for j in range(len(position)):
        memory[2, j] += period
        if abs(position[j] - memory[0, j]) > _MOVED * radian[j]:
            memory[0, j], memory[1, j], memory[2, j] = position[j], reference[j], 0.0
        behind = min(abs(reference[j] - memory[1, j]), abs(reference[j] - position[j]))
        if memory[2, j] > _STALL_TIME and behind > _STALL * radian[j]:
            stalled = j
    return stalled
