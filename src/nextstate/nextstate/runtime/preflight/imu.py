"""The preflight's checks of an IMU's readings, which come with the base's axes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from nextstate.core.arrays import Array
from nextstate.core.ticks import Imu, State
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import angle_between, rotation_matrix
from nextstate.runtime.preflight.survey import Finding, StateSample, Status, Survey
from nextstate.safety.inputs.imu_turn import MOST_TILT, MOST_TURN, describe_turn, heading_error

_GRAVITY, _GRAVITY_TOLERANCE = 9.81, 2.0  # m/s^2
_UP = np.array([0.0, 0.0, 1.0])
_POSES = 40  # that are compared, since the monitor does this between two ticks
_SPAN = 0.1  # s over which the gyro is compared with the orientation
_LEAST_SPIN = 0.15  # rad/s RMS; below it, noise and bias are all there is
_MOUNTING = "Say how it is mounted in base.imu, and publish its quaternion as xyzw."


def with_imu_at_base(robot: Robot, survey: Survey) -> Survey:
    """For an IMU on a moving link, by the joint state that came nearest to each reading."""
    from nextstate.robot.imu_link import ImuLink  # fixed bases need no MuJoCo

    link, sensor = ImuLink.of(robot), survey.imu
    if link is None:
        return survey
    heard = [(each.received, _state(robot, each)) for each in survey.samples]
    if not (whole := [(at, state) for at, state in heard if state]):
        return survey
    times = np.array([at for at, _ in whole])
    rows = [
        link.at_base(Imu.of(row), whole[int(np.abs(times - at).argmin())][1], at).row()
        for row, at in zip(sensor.rows, sensor.received, strict=True)
    ]
    return replace(survey, imu=replace(sensor, rows=rows))


def check_imu(robot: Robot, survey: Survey) -> list[Finding]:
    """Nothing without readings."""
    if len(survey.imu.rows) < 2:
        return []
    imu, times = Imu.of(np.array(survey.imu.rows)), np.array(survey.imu.received)
    by_legs, by_imu = _upward(robot, survey, imu, times)
    return [
        _orientation(robot, imu, by_legs),
        _gyro(imu, times),
        _acceleration(imu),
        _heading(robot, by_legs, by_imu),
    ]


def _upward(robot: Robot, survey: Survey, imu: Imu, times: Array) -> tuple[Array, Array]:
    """In the base's frame at some moments, by the legs and by the IMU. Each has shape (N, 3)."""
    picked = survey.samples[:: max(len(survey.samples) // _POSES, 1)]
    chosen = [(each.received, state) for each in picked if (state := _state(robot, each))]
    by_legs = [robot.legs.up(state.position) for _, state in chosen]
    rows = np.searchsorted(times, [at for at, _ in chosen]).clip(max=len(times) - 1)
    return np.reshape(by_legs, (-1, 3)), rotation_matrix(imu.orientation[rows])[:, 2]


def _state(robot: Robot, sample: StateSample) -> State | None:
    """None without every position. A missing velocity is zero."""
    at, speeds = (_reported(sample.names, each) for each in (sample.position, sample.velocity))
    if not set(robot.joints) <= set(at):
        return None
    return State(*np.transpose([(at[name], speeds.get(name, 0.0)) for name in robot.joints]))


def _reported(names: Sequence[str], positions: Sequence[float]) -> dict[str, float]:
    return {name: at for name, at in zip(names, positions, strict=False) if abs(at) < np.inf}


def _is_unfilled(values: Array, *others: Array) -> bool:
    """A real sensor's noise shows in all of its fields."""
    return not np.ptp(values, axis=0).any() and any(np.ptp(each, axis=0).any() for each in others)


def _orientation(robot: Robot, imu: Imu, by_legs: Array) -> Finding:
    if _is_unfilled(imu.orientation, imu.angular_velocity):
        fix = "Fill it in; a bare IMU needs a filter such as imu_filter_madgwick."
        return Finding("imu_orientation", "fail", "it never changes, though the gyro does", fix)
    up = rotation_matrix(imu.orientation[-1])[2]
    tilt = angle_between(up, _UP)
    detail = f"the base is tilted by {tilt:.2f} rad, with the IMU at {robot.imu_mount.source}"
    if tilt > robot.spec.base.max_tilt:
        return Finding("imu_orientation", "fail", detail, f"Set the robot upright. {_MOUNTING}")
    unexplained = min(tilt, angle_between(up, by_legs[-1])) if len(by_legs) else 0.0
    if unexplained > MOST_TILT:
        status: Status = "fail" if unexplained > 2 * MOST_TILT else "warn"  # it may hang askew
        detail += ", and its legs show no such tilt"
        return Finding("imu_orientation", status, detail, f"Put it on level ground. {_MOUNTING}")
    return Finding("imu_orientation", "pass", detail)


def _gyro(imu: Imu, times: Array) -> Finding:
    if _is_unfilled(imu.angular_velocity, imu.orientation, imu.acceleration[:, 2:]):
        return Finding("imu_gyro", "fail", "it never changes", "Fill in angular_velocity.")
    ends = np.unique(np.searchsorted(times, np.arange(times[0], times[-1], _SPAN)))
    if len(ends) > 2:
        turns = Rotation.from_quat(imu.orientation[ends])
        shown = (turns[:-1].inv() * turns[1:]).as_rotvec() / np.diff(times[ends])[:, None]
        read = np.add.reduceat(imu.angular_velocity, ends)[:-1] / np.diff(ends)[:, None]
        spin, miss = (np.linalg.norm(each) / np.sqrt(len(shown)) for each in (shown, read - shown))
        if miss > _LEAST_SPIN + 0.7 * spin:
            detail = f"it is {miss:.2f} rad/s RMS from the orientation's own rate of {spin:.2f}"
            return Finding("imu_gyro", "fail", detail, "Publish it in rad/s, with the IMU's axes.")
    return Finding("imu_gyro", "pass", "it agrees with the orientation")


def _acceleration(imu: Imu) -> Finding:
    """Averaged in the world's frame, so that a robot may be stepping."""
    mean = (rotation_matrix(imu.orientation) @ imu.acceleration[..., None]).mean(axis=0)[:, 0]
    detail = "on average ({:.1f}, {:.1f}, {:.1f}) m/s^2 in the world's frame".format(*mean)
    if np.linalg.norm(mean - _GRAVITY * _UP) <= _GRAVITY_TOLERANCE:
        return Finding("imu_acceleration", "pass", detail)
    fix = f"At rest it must read +{_GRAVITY} m/s^2 upward, gravity included (REP 145). {_MOUNTING}"
    return Finding("imu_acceleration", "fail", detail, fix)


def _heading(robot: Robot, by_legs: Array, by_imu: Array) -> Finding:
    """Gravity says nothing of it while the robot is level and still."""
    yaw = heading_error(by_legs, by_imu) if len(by_legs) else None
    if yaw is None:
        fix = "To test it, rock the trunk during the check, with the feet flat on the floor."
        fix += " Standing up tests it too." * robot.legs.is_stable
        return Finding("imu_heading", "warn", "how the IMU is turned about z is not tested", fix)
    if abs(yaw) > MOST_TURN:
        return Finding("imu_heading", "fail", describe_turn(yaw), _MOUNTING)
    return Finding("imu_heading", "pass", f"within {abs(yaw):.2f} rad of what the legs show")
