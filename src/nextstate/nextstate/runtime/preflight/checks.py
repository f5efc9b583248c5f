"""The preflight's checks of the wiring and the robot file."""

import re
from collections.abc import Sequence

from nextstate.robot.robot import Robot
from nextstate.runtime.preflight.base import check_base
from nextstate.runtime.preflight.settings import check_settings
from nextstate.runtime.preflight.states import check_states
from nextstate.runtime.preflight.survey import Endpoint, Finding, Survey

STATE_TYPE = "sensor_msgs/msg/JointState"
_ADDS_GRAVITY = re.compile(r"iiwa|kuka|lbr|panda|franka|fr3", re.IGNORECASE)
_COPIER = re.compile(r"/joint_state_publisher(_gui)?$")
_WITHOUT_STOP = {
    "effort": "keeps its last torque, and may fall or run away",
    "velocity": "keeps its last velocity if the final zero is lost",
}


def preflight(robot: Robot, survey: Survey) -> list[Finding]:
    """Every check that the survey allows. Those that need joint states are left out without."""
    findings = [
        _state_topic(survey),
        _command_topic(survey),
        _qos(survey),
        _other_publishers(robot, survey),
    ]
    if survey.samples:
        findings += check_states(robot, survey)
    if survey.command_subscribers:
        findings.append(_controller(robot, survey))
    findings += [check_settings(robot), _stop_action(robot, survey), _gravity(robot)]
    return findings + check_base(robot, survey)


def _nodes(endpoints: Sequence[Endpoint]) -> str:
    return ", ".join(each.node for each in endpoints)


def _state_topic(survey: Survey) -> Finding:
    topic, publishers = survey.state_topic, survey.state_publishers
    if publishers and all(_COPIER.search(each.node) for each in publishers):
        detail = f"{topic} is a copy by {_nodes(publishers)}, which goes on if the driver stops"
        fix = f"Set state_topic to the driver's own.{survey.others_of_type(STATE_TYPE, topic)}"
        return Finding("state_topic", "fail", detail, fix)
    if survey.samples:
        return Finding("state_topic", "pass", f"{topic}, from {_nodes(publishers)}")
    if not publishers:
        detail = f"nothing publishes {topic} on ROS_DOMAIN_ID {survey.domain}"
        fix = (
            "Start the driver and its joint_state_broadcaster, or correct ROS_DOMAIN_ID, "
            f"--namespace or the file's state_topic.{survey.others_of_type(STATE_TYPE, topic)}"
        )
    elif all(each.type != STATE_TYPE for each in publishers):
        detail = f"{topic} carries {publishers[0].type}"
        fix = f"Set state_topic to a topic of {STATE_TYPE}."
    else:
        detail = f"{_nodes(publishers)} offers {topic}, but no message came"
        fix = "Activate the joint_state_broadcaster, and check the driver's link to the robot."
    return Finding("state_topic", "fail", detail, fix)


def _command_topic(survey: Survey) -> Finding:
    topic, kind, subscribers = survey.command_topic, survey.command_type, survey.command_subscribers
    if right := [each for each in subscribers if each.type == kind]:
        return Finding("command_topic", "pass", f"{topic}, to {_nodes(right)}")
    if subscribers:
        detail = f"{_nodes(subscribers)} takes {subscribers[0].type} on {topic}, not {kind}"
        fix = "Set command.interface to match: forward, trajectory, joint_state or impedance."
    else:
        detail = f"nothing subscribes to {topic}"
        fix = f"Load the controller, or correct command.topic.{survey.others_of_type(kind, topic)}"
        if any(each.node.endswith("/unitree") for each in survey.state_publishers):
            fix = "Once the robot lies or hangs, take it from the vendor: nextstate unitree release"
    return Finding("command_topic", "fail", detail, fix)


def _qos(survey: Survey) -> Finding:
    if deaf := [each for each in survey.command_subscribers if not each.compatible]:
        fix = "Make its subscription volatile, with no deadline and automatic liveliness."
        return Finding("qos", "fail", f"{_nodes(deaf)} would not receive the commands", fix)
    if unheard := [each for each in survey.state_publishers if not each.compatible]:
        fix = "Publish them with the default or the sensor-data QoS."
        return Finding("qos", "fail", f"the states of {_nodes(unheard)} cannot be received", fix)
    lossy = any(not each.reliable for each in survey.state_publishers)
    return Finding("qos", "pass", "no mismatch" + "; the states are best effort" * lossy)


def _other_publishers(robot: Robot, survey: Survey) -> Finding:
    """Several publishers of states are fine while each reports joints of its own."""
    guards = (survey.own("monitor"), survey.own("watchdog"))
    if senders := [each for each in survey.command_publishers if each.node not in guards]:
        detail = f"{_nodes(senders)} also publishes {survey.command_topic}"
        return Finding("rival_publishers", "fail", detail, "Stop it. Only the monitor may command.")
    publishers = survey.state_publishers
    if len(publishers) < 2:
        return Finding("rival_publishers", "pass", "none")
    groups = {frozenset(sample.names) for sample in survey.samples}
    shared = any(sum(joint in group for group in groups) > 1 for joint in robot.joints)
    detail = f"{survey.state_topic} has {len(publishers)} publishers: {_nodes(publishers)}"
    if shared or len(groups) < len(publishers):
        fix = "Stop or remap all but the driver's. A joint_state_publisher often sends zeros."
        return Finding("rival_publishers", "fail", detail, fix)
    return Finding("rival_publishers", "pass", f"{detail}, each with joints of its own")


def _controller(robot: Robot, survey: Survey) -> Finding:
    """A forward controller's commands carry no names, so a wrong order moves wrong joints."""
    command, theirs = robot.spec.command, survey.controller.get("joints")
    if (kind := survey.controller.get("interface_name")) and kind != command.kind:
        detail = f"it takes {kind}, but command.kind is {command.kind}"
        return Finding("controller", "fail", detail, "Make its interface_name and the file agree.")
    if command.interface == "trajectory" and command.kind != "position":
        detail = "by default a trajectory controller rejects points without positions"
        return Finding(
            "controller", "warn", detail, f"Send {command.kind} to a forward controller."
        )
    ordered = command.interface == "forward"
    if theirs is None and ordered:
        fix = f"Make sure that it takes this order: {', '.join(robot.commanded)}."
        return Finding("controller", "warn", "it has no joints parameter to compare with", fix)
    if theirs is None:
        return Finding("controller", "pass", "the commands name their joints")
    if tuple(theirs) != robot.commanded and (ordered or set(theirs) != set(robot.commanded)):
        fix = f"List the same joints in one order in both. The file: {', '.join(robot.commanded)}."
        return Finding("controller", "fail", f"its joints are {', '.join(theirs)}", fix)
    if survey.controller.get("interpolate_from_desired_state") is False:
        detail = (
            "it starts each streamed point from the measured state, so the motion is a sawtooth"
        )
        return Finding("controller", "warn", detail, "Set its interpolate_from_desired_state.")
    return Finding("controller", "pass", "it drives the file's joints" + ", in order" * ordered)


def _stop_action(robot: Robot, survey: Survey) -> Finding:
    action, kind = robot.spec.safety.stop_action, robot.spec.command.kind
    if action is None and (timeout := robot.spec.safety.driver_timeout):
        if kind != "position" and {"is_async", "interface_name"} <= survey.controller.keys():
            detail = "a forward controller repeats its last command, so the driver never times out"
            fix = "Replace safety.driver_timeout by a stop_action that switches controllers."
            return Finding("stop_action", "fail", detail, fix)
        detail = f"none; by the file, the driver stops the robot after {timeout:g} s of silence"
        return Finding("stop_action", "pass", detail)
    if action is None and robot.takes_gains and robot.has_free_base:
        return Finding("stop_action", "pass", "none; the last command leaves the drives damping")
    if action is None and kind == "position":
        return Finding("stop_action", "pass", "none; the robot stays where it was last sent")
    if action is None:
        detail = f"none: on shutdown or without joint states the robot {_WITHOUT_STOP[kind]}"
        fix = (
            "Add safety.stop_action: a switch to a holding controller, or a brake service. If the "
            "driver itself stops the robot when commands cease, set safety.driver_timeout."
        )
        return Finding("stop_action", "fail", detail, fix)
    if survey.stop_problem:
        fix = "Start or install what is missing, or correct safety.stop_action."
        return Finding("stop_action", "fail", survey.stop_problem, fix)
    return Finding("stop_action", "pass", f"{action.service} is verified; it was not called")


def _gravity(robot: Robot) -> Finding:
    """A robot at rest reports the same either way, so only the file can be checked."""
    command = robot.spec.command
    if command.kind != "effort":
        adds = "add" if robot.servo.compensation else "do not add"
        return Finding("adds_gravity", "pass", f"by the file, the servos {adds} gravity torque")
    if command.adds_gravity is None:
        fix = "Set command.adds_gravity: true if the robot floats under zero torque, else false."
        return Finding("adds_gravity", "fail", "is not set, and hardware has no default", fix)
    if command.adds_gravity and robot.has_contacts:
        fix = "Turn the robot's gravity compensation off, and set command.adds_gravity: false."
        return Finding("adds_gravity", "fail", "true, which a floating base cannot have", fix)
    if command.adds_gravity:
        return Finding("adds_gravity", "pass", "true, by the file: gravity is taken off commands")
    if _ADDS_GRAVITY.search(" ".join((robot.spec.name, *robot.joints))):
        detail = "false, but a real KUKA or Franka adds gravity, and would be driven upward"
        fix = "For the real arm set command.adds_gravity: true, as the robot iiwa_real does."
        return Finding("adds_gravity", "warn", detail, fix)
    return Finding("adds_gravity", "pass", "false, by the file: the full torque is sent")
