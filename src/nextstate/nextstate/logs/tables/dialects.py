"""Other programs' names for the columns of a table that has none in the default form."""

import re

from nextstate.logs.tables.sheet import Sheet
from nextstate.robot.robot import Robot

# UR's RTDE has the ``actual`` and ``target`` ones, and Isaac Gym's descendants the ``dof`` ones.
_STATES = {
    "position": "position positions pos q qpos joint_pos joint_positions dof_pos actual_q",
    "velocity": "velocity velocities vel qd dq qvel joint_vel joint_velocities dof_vel actual_qd",
    "effort": "effort efforts torque torques tau joint_torques",
}
_COMMANDS = {
    "position": "des_dof_pos q_des target_q",
    "velocity": "des_dof_vel dq_des qd_des target_qd",
    "effort": "tau_des tau_cmd",
}
_INDEXED = re.compile(r"(?:.*\.)?(\w+?)(?:\[(\d+)\]|_(\d+))")


def use_default_names(sheet: Sheet, robot: Robot | None) -> None:
    """Rename such columns as ``dof_pos[3]`` and ``actual_q_3``, if each signal has one source."""
    signals = {alias: signal for signal, aliases in _STATES.items() for alias in aliases.split()}
    commands = _COMMANDS[robot.spec.command.kind if robot else "position"]
    signals |= dict.fromkeys(("command", "commands", *commands.split()), "command")
    if robot and robot.uses_amperes:
        signals["actual_current"] = "effort"
    names: dict[int, str] = {}
    for column, title in enumerate(sheet.header):
        if (found := _INDEXED.fullmatch(title)) and (signal := signals.get(found[1].lower())):
            place = int(found[2] or found[3])
            is_named = place < len(sheet.joint_names)
            names[column] = (
                f"{sheet.joint_names[place]}.{signal}" if is_named else f".{signal}[{place}]"
            )
    if len(set(names.values())) == len(names):
        sheet.header = [names.get(column, title) for column, title in enumerate(sheet.header)]
