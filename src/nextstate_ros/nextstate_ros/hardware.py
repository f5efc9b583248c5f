"""What a robot file must settle before the stack may drive the real thing."""

from nextstate.core.errors import InputError
from nextstate.robot.robot import Robot


def check_for_hardware(robot: Robot) -> None:
    """Raise unless the robot can be driven safely from what its file says."""
    command = robot.spec.command
    if command.kind == "effort" and command.adds_gravity is None:
        raise InputError(
            f"{robot.path}: command.adds_gravity: is not set, and hardware has no default. "
            "Accepted: true if the robot adds its own gravity torque, as KUKA and Franka arms do, "
            "or false if it takes the full torque"
        )
    if robot.has_contacts and command.kind == "effort" and command.adds_gravity:
        raise InputError(
            f"{robot.path}: command.adds_gravity: got true. Accepted with a floating base: false, "
            "since its gravity torque depends on which feet carry it"
        )
    if robot.spec.floating_base and not (robot.has_free_base or robot.spec.base.on_stand):
        raise InputError(
            f"{robot.path}: floating_base: got true, and the tracker cannot balance. Accepted on "
            "hardware: a learned policy, or base.on_stand: true once the trunk is fixed"
        )
