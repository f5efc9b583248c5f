"""The preflight's checks of the joint states, read as the monitor reads them."""

from itertools import pairwise

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Measurement
from nextstate.robot.robot import Robot
from nextstate.runtime.preflight.survey import Finding, Survey
from nextstate.safety.inputs.joint_states import JointStateAssembler
from nextstate.safety.legged import make_limits
from nextstate.safety.limits import Limits

_RATE_TOLERANCE = 0.9
_SIMULATED = 1e8  # s behind the wall clock: time that counts from a simulator's start
_UNEVEN = 2.0  # periods between two states, at which a tick is lost


def check_states(robot: Robot, survey: Survey) -> list[Finding]:
    """Names and clock, and with complete states their rate, jitter and limits."""
    assembler, states, arrivals = JointStateAssembler(robot), [], []
    for each in survey.samples:
        fields = each.names, each.position, each.velocity, each.effort
        if assembler.add(each.stamp, *fields, each.received) and (state := assembler.take(0)):
            states.append(state)
            arrivals.append(each.received)
    findings = [_names(robot, survey), _clock(robot, survey)]
    if findings[0].status == "fail":
        return findings
    if len(states) < 2:
        fix = "Check that the driver reads the robot, and that its stamps advance."
        return [*findings, Finding("rate", "fail", f"only {len(states)} new state came", fix)]
    times = np.array(arrivals)
    timing = [_rate(robot, times), _jitter(robot, times, survey.ended)]
    return [*findings, *timing, _limits(robot, states)]


def _names(robot: Robot, survey: Survey) -> Finding:
    named = dict.fromkeys(name for sample in survey.samples for name in sample.names)
    extra = [name for name in named if name not in robot.joints + robot.gripper_joints]
    if missing := [joint for joint in robot.joints if joint not in named]:
        detail = f"the states lack {', '.join(missing)}"
        detail += f", and have {', '.join(extra[:20])}" if extra else ""
        fix = "Run `nextstate init` on the driver's own description, so that the names agree."
        return Finding("joint_names", "fail", detail, fix)
    if blank := _never_finite(robot, survey, "position"):
        fix = "Give each joint a position state interface, and check that the driver is connected."
        return Finding("joint_names", "fail", f"no finite position for {', '.join(blank)}", fix)
    detail = f"all {len(robot.joints)} are reported"
    detail += f"; {len(extra)} more are ignored" if extra else ""
    if _never_finite(robot, survey, "velocity"):
        fix = "Add a velocity state interface if there is one. Differences are later and noisier."
        return Finding("joint_names", "warn", f"{detail}; velocities will be differenced", fix)
    return Finding("joint_names", "pass", detail)


def _never_finite(robot: Robot, survey: Survey, field: str) -> list[str]:
    seen = {
        name
        for sample in survey.samples
        if len(values := getattr(sample, field)) == len(sample.names)
        for name, finite in zip(sample.names, np.isfinite(values), strict=True)
        if finite
    }
    return [joint for joint in robot.joints if joint not in seen]


def _rate(robot: Robot, arrivals: Array) -> Finding:
    rate = (len(arrivals) - 1) / max(arrivals[-1] - arrivals[0], 1e-6)
    detail = f"{rate:.0f} states a second, for control at {robot.spec.rate:g} Hz"
    if rate >= _RATE_TOLERANCE * robot.spec.rate:
        return Finding("rate", "pass", detail)
    fix = "Raise the controller manager's update_rate, or lower the file's rate."
    return Finding("rate", "fail", detail, fix)


def _jitter(robot: Robot, arrivals: Array, ended: float) -> Finding:
    gaps, allowed = np.diff(arrivals), Limits(robot).max_age
    longest, often = max(gaps.max(), ended - arrivals[-1]), np.quantile(gaps, 0.99)
    detail = (
        f"99 % of gaps are under {1e3 * often:.1f} ms, and the longest is {1e3 * longest:.1f} ms"
    )
    fix = "Use a wired link, and take other load off both computers."
    if longest > allowed:
        detail += f"; over {1e3 * allowed:.0f} ms latches the fallback"
        return Finding("jitter", "fail", detail, f"{fix} The bound is safety.max_input_age.")
    if often > _UNEVEN * robot.period:
        return Finding("jitter", "warn", f"{detail}; ticks will be missed", fix)
    return Finding("jitter", "pass", detail)


def _clock(robot: Robot, survey: Survey) -> Finding:
    ours = [sample for sample in survey.samples if set(sample.names) & set(robot.joints)]
    lags = [sample.received - sample.stamp for sample in ours or survey.samples if sample.stamp]
    if not lags:
        fix = "Have the driver stamp them. Times of arrival make the estimates noisier."
        return Finding("clock_offset", "warn", "the states have no stamps", fix)
    if survey.own("sim_bridge") in (each.node for each in survey.state_publishers):
        return Finding("clock_offset", "pass", "this is a simulation, on its own clock")
    lag = float(np.median(lags))
    detail = f"the stamps are {abs(lag):.4f} s {'behind' if lag >= 0 else 'ahead of'} this machine"
    if abs(lag) <= Limits(robot).max_age:
        return Finding("clock_offset", "pass", detail)
    if "/clock" in survey.topics and lag > _SIMULATED:
        return Finding("clock_offset", "pass", "the stamps are in simulated time")
    fix = (
        "Synchronise both computers with chrony or PTP, and turn use_sim_time off in the driver. "
        "If they agree already, the states really are this late."
    )
    return Finding("clock_offset", "fail", detail, fix)


def _limits(robot: Robot, states: list[Measurement]) -> Finding:
    limits = make_limits(robot)
    if jump := next(filter(None, (limits.jump(*pair) for pair in pairwise(states))), None):
        return Finding("limits", "fail", jump, "Stop the second publisher, or check the encoder.")
    # A joint that has since come to rest is no bar, nor is one differenced step of an encoder.
    if beyond := limits.violation(states[-1].state):
        fix = "Bring the robot to rest within its limits, or correct the file's (in rad and m)."
        return Finding("limits", "fail", beyond, fix)
    if refusal := limits.refusal(states[-1].state):
        return Finding(
            "limits", "warn", refusal, "Arming is refused now: `nextstate stand` comes first."
        )
    return Finding("limits", "pass", "the robot is within them")
