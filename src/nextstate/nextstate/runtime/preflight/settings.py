"""The preflight's check of limits and timeouts, which a wrong unit would switch off."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from nextstate.robot.description import urdf
from nextstate.robot.description.urdf_simulation import joint_range
from nextstate.robot.robot import Robot
from nextstate.runtime.preflight.survey import Finding

_RANGE_ROOM, _LIMIT_ROOM = 0.02, 1.1  # rad or m; times the description's. Both round their figures
_NO_RANGE = 1e3  # rad or m; descriptions write huge numbers for a joint that turns freely
_FASTEST = {True: 60.0, False: 10.0}  # rad/s and m/s, by whether the joint turns
_MOST_TILT = np.pi
# The most that makes sense of each field of ``safety``, and its unit.
_MOST = {
    "max_input_age": (2.0, "s"),
    "driver_timeout": (0.5, "s"),
    "blend_time": (10.0, "s"),
    "braking_time": (2.0, "s"),
    "caution_time": (120.0, "s"),
    "max_contact_force": (1000.0, "N"),
}


def check_settings(robot: Robot) -> Finding:
    """Against the description, and against common sense."""
    if problems := [*_one_of_each(_joint_problems(robot)), *_other_problems(robot)]:
        fix = "Write them in rad, m, s, kg and N m. If the description is wrong, correct that."
        return Finding("settings", "fail", "; ".join(problems), fix)
    return Finding("settings", "pass", "the limits are within the description's")


def _one_of_each(problems: Iterator[tuple[str, str]]) -> Iterator[str]:
    """A wrong unit is wrong on every joint."""
    by_field = defaultdict(list)
    for field, problem in problems:
        by_field[field].append(problem)
    for first, *others in by_field.values():
        yield first + (f" (and {len(others)} more like it)" if others else "")


def _joint_problems(robot: Robot) -> Iterator[tuple[str, str]]:
    elements = {joint.get("name"): joint for joint in robot.description.joint_elements()}
    for index, (name, turns) in enumerate(zip(robot.joints, robot.revolute.tolist(), strict=True)):
        lower, upper = joint_range(elements[name])
        ours = robot.lower[index], robot.upper[index]
        is_beyond = ours[0] < lower - _RANGE_ROOM or ours[1] > upper + _RANGE_ROOM
        if is_beyond and upper - lower < _NO_RANGE:
            given, described_range = "[{:g}, {:g}]".format(*ours), f"[{lower:.3g}, {upper:.3g}]"
            yield "range", f"{name} has the range {given}, and its description {described_range}"
        if robot.spec.policy.is_learned:  # it keeps the limits of its training
            continue
        for field, values in (("velocity", robot.max_velocity), ("effort", robot.max_effort)):
            value, described = values[index], urdf.number(elements[name].find("limit"), field)
            given = f"{name} has a max_{field} of {value:g}"
            if 0 < _LIMIT_ROOM * described < value:
                yield field, f"{given}, and its description {described:g}"
            elif field == "velocity" and value > _FASTEST[turns]:
                yield field, f"{given}, which no arm reaches"


def _other_problems(robot: Robot) -> Iterator[str]:
    for field, (most, unit) in _MOST.items():
        if (value := getattr(robot.spec.safety, field) or 0.0) > most:
            yield f"safety.{field} is {value:g} {unit}, and over {most:g} it guards nothing"
    if robot.has_free_base and (tilt := robot.spec.base.max_tilt) > _MOST_TILT:
        yield f"base.max_tilt is {tilt:g} rad, which no fall reaches"
    if not robot.has_free_base and (mass := robot.spec.adaptation.payload_mass):
        lift = 9.81 * np.abs(robot.tool_jacobian(robot.home)[2])  # N m/kg
        if (mass * lift > robot.max_effort).any():
            yield f"adaptation.payload_mass is {mass:g} kg, which the motors cannot hold at home"
