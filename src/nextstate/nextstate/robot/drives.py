"""Commands for drives that take their gains with each one, as Unitree's and MIT-mode motors do.

Inside the stack a command always stands for a torque under the robot file's servo. Other gains
travel beside it, and these functions convert so that the torque in the present state is kept.
"""

import numpy as np

from nextstate.core.arrays import Array, clip
from nextstate.core.ticks import Gains, JointCommand, State
from nextstate.robot.robot import Robot


def file_gains(robot: Robot) -> Gains:
    """Those of the robot file's servo."""
    return Gains(robot.servo.stiffness, robot.servo.damping)


def equivalent_command(robot: Robot, target: Array, gains: Gains, state: State) -> Array:
    """The command whose torque in a state is that of a position target under other gains."""
    torque = gains.stiffness * (target - state.position) - gains.damping * state.velocity
    return robot.servo.feedback.command(torque, state)


def joint_command(
    robot: Robot, command: Array, state: State, gains: Gains | None, action: Array | None = None
) -> JointCommand:
    """A command as the drive takes it, under the file's gains unless others are given.

    Under the file's, the set-point stays the policy's own ``action``, and the inverse model's
    correction goes as feed-forward torque. A drive that clips set-points to the joint's range or
    misses its nominal stiffness then still delivers it, and it is bounded in N m.
    """
    zero, kind = np.zeros_like(command), robot.spec.command.kind
    if gains is None:
        own = file_gains(robot)
        if kind == "effort":
            return JointCommand(state.position, zero, own, robot.to_wire(command, state))
        action = command if action is None else action
        correction = clip(
            robot.servo.gain * (command - action), -robot.max_effort, robot.max_effort
        )
        if kind == "position":
            return JointCommand(action, zero, own, correction)
        return JointCommand(state.position, action, own, correction)
    if not gains.stiffness.any():  # a pure damper, whatever the state was
        return JointCommand(state.position, zero, gains, zero)
    spring = robot.servo.feedback.effort(command, state) + gains.damping * state.velocity
    if kind == "position":
        return JointCommand(state.position + spring / gains.stiffness, zero, gains, zero)
    return JointCommand(state.position, zero, gains, spring)
