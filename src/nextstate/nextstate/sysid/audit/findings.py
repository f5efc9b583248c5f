"""A hypothesis in words, with the lines that make the files agree with it."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from transforms3d.euler import euler2mat

from nextstate.core.arrays import Array, Mask
from nextstate.logs.log import Origin
from nextstate.robot.robot import Robot
from nextstate.sysid.audit.explanation import MISTAKE, Explainer, Explanation
from nextstate.sysid.audit.hypothesis import DEGREE, SLIGHT_TILT, Hypothesis
from nextstate.sysid.audit.mapping_lines import Change, mapping_lines
from nextstate.sysid.audit.samples import Samples

_SQUARE = math.radians(5)  # a mounting this near to a wall's or a ceiling's is taken to be that
_VELOCITY_SCALES = (1.0, -1.0, DEGREE, -DEGREE)
_OVERRULE = "If the log is right as it is, put this in a mapping file: audit: false"


@dataclass(frozen=True)
class LogFault:
    """Why a log is refused. In ``mends``, an indented line is one to put in a file."""

    source: str
    causes: list[str] = field(default_factory=list)
    mends: list[str] = field(default_factory=list)

    def text(self) -> str:
        """The refusal."""
        return "\n".join([f"{self.source}: {'; '.join(self.causes)}.", *self.mends])


def another_robot(robot: Robot, source: str, as_read: Explanation, samples: Samples) -> LogFault:
    """For a log that no usual mistake explains."""
    if (impossible := as_read.impossible > 0.1).any():
        why = f"{_names(robot, impossible)} would be past the stops or far too fast"
    else:
        shares = as_read.error / as_read.spread
        worst = _names(robot, shares >= 0.7 * shares.max())
        why = f"no payload, friction or motor gain explains the {samples.kind}s sent to {worst}"
    cause = f"it seems to be the log of another robot than {robot.spec.name}: {why}"
    check = "Check --robot, each joint's zero, and the description's lengths and masses."
    return LogFault(source, [cause], [check, _OVERRULE])


def mistakes_found(
    robot: Robot, source: str, origin: Origin, explain: Explainer, best: Explanation | None
) -> LogFault | None:
    """``best`` is None where positions and commands are right. The velocities may still not be."""
    samples = explain.samples
    hypothesis = best.hypothesis if best else Hypothesis.as_read(samples)
    state = Change(hypothesis.states, np.array(hypothesis.state_scales))
    command = Change(hypothesis.commands, np.array(hypothesis.command_scales))
    velocity = _velocity_change(samples, state) if "velocity" in origin.signals else state
    causes, lines = [*_column_causes(robot, origin, state, command)], []
    if not velocity.is_none and state.is_none:
        wrong = velocity.scales != 1
        how = "in degrees" if (np.abs(velocity.scales) != 1).any() else "of the opposite sign"
        causes.append(f"the velocities of {_names(robot, wrong)} are {how}, unlike the positions")
    if best and hypothesis.amperes:
        constants = _torque_constants(explain, best)
        causes.append(_amperes_cause(robot, origin, constants * robot.torque_constant))
        if ("effort" if origin.measured else "command") in origin.in_torque:
            command = replace(command, scales=command.scales * constants[np.argsort(command.order)])
        else:
            for name, value in zip(robot.joints, constants * robot.torque_constant, strict=True):
                lines += [f"for the joint {name}:", f"  torque_constant: {float(f'{value:.3g}')}"]
    if hypothesis.adds_gravity != samples.adds_gravity:
        causes.append(_gravity_cause(robot, origin, explain, hypothesis))
        if not origin.measured:
            lines += ["under command:", f"  adds_gravity: {str(hypothesis.adds_gravity).lower()}"]
    if hypothesis.tilt > SLIGHT_TILT:
        cause, rpy = _mounting(robot, hypothesis)
        causes.append(cause)
        lines += ["at the top level:", f"  mounting: {{rpy: {rpy}}}"]
    if not causes:
        return None
    if _is_controllers_order(origin, state, command):
        order = ", ".join(robot.joints[joint] for joint in np.argsort(command.order))
        lines += ["list the joints in the controller's order:", f"  {order}"]
        command = replace(command, order=state.order)
    mends = [each if each.startswith(" ") else f"In {robot.path}, {each}" for each in lines]
    both = (state.scales[list(state.order)] < 0) & (command.scales[list(command.order)] < 0)
    changes = {
        "position": state,
        "velocity": velocity,
        "effort": Change(state.order, np.where(both, -1.0, 1.0)[np.argsort(state.order)]),
        "effort" if origin.measured else "command": command,
    }
    if origin.form != "recording":
        mends += mapping_lines(robot, origin, changes)
    elif not all(change.is_none for change in changes.values()):
        mends.append("Mend the driver or the description's joint axes, and record again.")
    elif hypothesis.tilt <= SLIGHT_TILT or len(causes) > 1:
        mends.append("Then record again, since a recording holds the commands as they were meant.")
    return LogFault(source, causes, mends)


def _names(robot: Robot, which: Mask) -> str:
    return ", ".join(np.array(robot.joints)[which])


def _column_causes(robot: Robot, origin: Origin, state: Change, command: Change) -> list[str]:
    commands, same = "efforts" if origin.measured else "commands", np.arange(len(robot.joints))
    states, inputs = state.scales[list(state.order)], command.scales[list(command.order)]
    causes = []
    for what, scales in (("positions", states), (commands, inputs)):
        if (in_degrees := np.abs(scales) != 1).any():
            causes.append(f"the {what} of {_names(robot, in_degrees)} are in degrees")
    orders = {"positions": state.order, commands: command.order}
    for what, order in (
        {"columns": state.order} if state.order == command.order else orders
    ).items():
        moved = np.flatnonzero(order != same)
        names = [robot.joints[joint] for joint in moved]
        if len(moved) == 2:
            causes.append(f"the {what} of {' and '.join(names)} are swapped, so out of order")
        elif len(moved):
            found = ", ".join(robot.joints[joint] for joint in np.argsort(order))
            causes.append(f"the {what} are in another order than the robot file's: {found}")
    for which, cause in (
        ((states < 0) & (inputs < 0), "{} is mirrored: the log counts it against the axis"),
        ((states < 0) & (inputs > 0), "the positions of {} are mirrored: of the opposite sign"),
        (
            (states > 0) & (inputs < 0),
            f"the {commands} of {{}} fit the motion only mirrored, with the opposite sign",
        ),
    ):
        causes += [cause.format(name) for name in np.array(robot.joints)[which]]
    return causes


def _velocity_change(samples: Samples, state: Change) -> Change:
    """Logged velocities share the positions' mistake, unless they clearly agree in another way."""
    true = (samples.velocity * state.scales)[:, list(state.order)]
    size, options = np.sum(true**2, axis=0), []
    for order in (state.order, tuple(range(len(state.order)))):
        logged, scales = samples.logged_velocity[:, list(order)], state.scales.copy()
        misses = np.array([np.sum((each * logged - true) ** 2, 0) for each in _VELOCITY_SCALES])
        agrees = misses.min(axis=0) < 0.3 * size
        scales[np.array(order)[agrees]] = np.take(_VELOCITY_SCALES, misses.argmin(axis=0))[agrees]
        options.append((agrees.sum(), Change(order, scales)))
    return max(options, key=lambda option: option[0])[1]


def _torque_constants(explain: Explainer, best: Explanation) -> Array:
    """Heavier links and stronger motors look alike, so the description's masses set the scale."""
    exact = explain.as_described(best.hypothesis)
    return 1 / (exact if exact.cost() < best.cost() + MISTAKE else best).solution.gain


def _amperes_cause(robot: Robot, origin: Origin, constants: Array) -> str:
    what = "efforts" if origin.measured else "commands"
    found = ", ".join(
        f"{k:.3g} for {name}" for name, k in zip(robot.joints, constants, strict=True)
    )
    if robot.uses_amperes:
        return f"the {what} do not fit the torque constants, which in N m/A seem to be {found}"
    return (
        f"the {what} are not in N m, but in amperes or another unit. If the description's masses "
        f"are right, the torque constants in N m/A are {found}"
    )


def _gravity_cause(robot: Robot, origin: Origin, explain: Explainer, hypothesis: Hypothesis) -> str:
    torque = explain.gravity_torque(hypothesis)
    names = _names(robot, torque >= 0.3 * torque.max())
    if origin.measured:
        return (
            f"the efforts of {names} lack the gravity torque. If they are the commands to a robot "
            "that adds it, map them as commands, and set command.adds_gravity"
        )
    if hypothesis.adds_gravity:
        return f"the commands of {names} lack the gravity torque, so the robot adds that itself"
    return f"the commands of {names} hold the gravity torque already, so it would count twice"


def _mounting(robot: Robot, hypothesis: Hypothesis) -> tuple[str, list[float]]:
    up = -np.array(hypothesis.down) @ euler2mat(*robot.spec.mounting.rpy)  # in the base's frame
    if np.abs(up).max() > math.cos(_SQUARE):
        up = np.round(up) + 0.0
    roll, pitch = math.atan2(up[1], up[2]), -math.asin(min(max(up[0], -1.0), 1.0))
    angle = math.degrees(math.acos(min(max(up[2], -1.0), 1.0)))
    places = {0: "upright", 90: "on a wall", 180: "on the ceiling"}
    where = places.get(10 * round(angle / 10), f"at {angle:.0f} degrees from upright")
    cause = f"the arm is mounted {where}, and the robot file's mounting says otherwise"
    return cause, [round(roll, 4) + 0.0, round(pitch, 4) + 0.0, 0.0]


def _is_controllers_order(origin: Origin, state: Change, command: Change) -> bool:
    """An array of commands has no names, and a robot would get them in this wrong order too."""
    if origin.form == "table" or origin.measured or origin.mapping.lengths():
        return False
    return state.is_none and command.is_reordered and bool((command.scales == 1).all())
