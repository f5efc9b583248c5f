"""Whether the robot answers its commands at all. This needs no model."""

import numpy as np

from nextstate.core.arrays import Array, Mask
from nextstate.core.kernels import OwnMatrix, Vector, kernel
from nextstate.core.ticks import Proposal, State
from nextstate.robot.robot import Robot

_MOVED = 0.01  # rad or m; less may be noise, or the give of a brake
_PUSH = 0.25  # of the effort limit, beyond what the file's friction can hold
_PUSH_TIME = 0.2  # s
_HEAVIEST = 1.5  # times the described inertia, that a command's feed-forward may be for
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
        # When a joint last moved: the position, the effort, the reference and the one before.
        self._anchor: tuple[Array, Array, State, State] | None = None
        self._reference: State | None = None
        self._still = self._pushing = 0.0  # s
        self._saturated = self._never = np.zeros(len(robot.joints))  # s
        self._unsaturated_error = np.full(len(robot.joints), np.inf)
        self._stall = np.full((3, len(robot.joints)), np.inf)  # see ``_stalled_joint``
        self.problem: str | None = None
        self.stands = False  # whether the problem is that nothing moves

    @property
    def may_be_wound_up(self) -> bool:
        """Whether the latest commands may be wound up, and so say nothing of the load."""
        return self.problem is not None or self._pushing > 0

    def update(
        self, proposal: Proposal, command: Array, saturated: Mask, held_back: float = 0.0
    ) -> None:
        """Take the command that answered a proposal, and which motors it asks all of.

        An intended contact may keep the tool from its reference with up to ``held_back`` N.
        """
        state, reference = proposal.measurement.state, proposal.reference.position
        if np.shape(reference) != state.position.shape:
            return
        # Of a robot that stands still, only a change of command says that it winds up.
        effort = self._robot.servo.gain * command
        sign = self._standing(state.position, proposal.reference, effort, held_back)
        if held_back:
            self._stall.fill(np.inf)
        elif not (self._robot.servo.is_identity or self._robot.has_contacts):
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

    def _standing(
        self, position: Array, reference: State, effort: Array, held_back: float
    ) -> str | None:
        before, self._reference = self._reference or reference, reference
        if self._anchor is None or max(map(abs, (position - self._anchor[0]).tolist())) > _MOVED:
            self._anchor = position, effort, reference, before
            self._still = self._pushing = 0.0
            return None
        _, first_effort, first, before = self._anchor
        error, period = np.abs(reference.position - position), self._robot.period
        change = effort - first_effort
        pushed = (np.abs(change) > self._push) & (error > self._least_error)
        if any(pushed.tolist()) and not self._robot.has_contacts:
            # The anchor's command was still braking. Letting go of that is no wind-up.
            released = -_HEAVIEST * self._feed_forward(first, before)
            change -= np.clip(change, np.minimum(released, 0.0), np.maximum(released, 0.0))
            levers = np.linalg.norm(self._robot.tool_jacobian(position), axis=0)
            pushed &= np.abs(change) > self._push + held_back * levers
        self._still = 0.0 if held_back else self._still + period
        self._pushing = self._pushing + period if any(pushed.tolist()) else 0.0
        if self._pushing > _PUSH_TIME:
            joint = self._robot.joints[int(pushed.argmax())]
            return f"no joint moves while the command of {joint} winds up"
        if self._still <= _LEFT_BEHIND_TIME or self._robot.has_contacts:
            return None
        gone = np.minimum(np.abs(reference.position - first.position), error).max()
        if gone > _LEFT_BEHIND:
            return f"no joint has moved while the reference went {gone:.2f} away"
        return None

    def _feed_forward(self, reference: State, before: State) -> Array:
        """The effort that the reference's motion takes, by the description."""
        robot = self._robot
        acceleration = (reference.velocity - before.velocity) / robot.period
        inertial = robot.dynamics.mass_matrix(reference.position) @ acceleration
        return np.asarray(inertial + robot.servo.damping * reference.velocity)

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
