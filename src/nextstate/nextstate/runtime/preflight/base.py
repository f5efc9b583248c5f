"""The preflight's checks of a floating base: its IMU, its odometry and its fallback."""

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Base, Imu
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import angle_between, rotation_matrix
from nextstate.runtime.preflight.imu import check_imu, with_imu_at_base
from nextstate.runtime.preflight.survey import Finding, Sensor, Survey
from nextstate.safety.legged import LeggedLimits

IMU_TYPE, ODOMETRY_TYPE = "sensor_msgs/msg/Imu", "nav_msgs/msg/Odometry"
_RATE_TOLERANCE = 0.9
_TILT_TOLERANCE = 0.15  # rad between the odometry's and the IMU's idea of up


def check_base(robot: Robot, survey: Survey) -> list[Finding]:
    """Nothing for a fixed base."""
    if not robot.spec.floating_base:
        return []
    if not robot.has_free_base:
        return [_stand(robot)]
    survey = with_imu_at_base(robot, survey)
    findings = [_stream("imu", IMU_TYPE, robot, survey, survey.imu)]
    imu = Imu.of(np.array(survey.imu.rows)) if len(survey.imu.rows) else None
    findings += check_imu(robot, survey)
    if robot.spec.base.state == "odom":
        findings.append(_stream("odom", ODOMETRY_TYPE, robot, survey, survey.odom))
        if len(survey.odom.rows):
            findings.append(_pose(robot, Base.of(np.array(survey.odom.rows)), imu))
    return [*findings, _fallback(robot)]


def _stand(robot: Robot) -> Finding:
    if robot.spec.base.on_stand:
        detail = "the robot file is for a test stand: on the floor, the robot would be thrown over"
        return Finding("base", "warn", detail, "Fix the trunk, with the feet clear of everything.")
    fix = "Give the robot a learned policy, or fix its trunk and set base.on_stand: true."
    return Finding("base", "fail", "the tracker cannot balance a floating base", fix)


def _stream(name: str, kind: str, robot: Robot, survey: Survey, sensor: Sensor) -> Finding:
    if sensor.unusable:
        detail = f"{sensor.unusable} messages on {sensor.topic} lack an orientation or a gyro"
        fix = "Fill in a unit quaternion; a bare IMU needs a filter such as imu_filter_madgwick."
        return Finding(name, "fail", detail, fix)
    if len(sensor.received) < 2:
        others = survey.others_of_type(kind, sensor.topic)
        fix = f"Start its driver, or correct base.{name}_topic.{others}"
        return Finding(name, "fail", f"no {kind} with advancing stamps on {sensor.topic}", fix)
    times = np.array(sensor.received)
    rate = (len(times) - 1) / max(times[-1] - times[0], 1e-6)
    longest = max(np.diff(times).max(), survey.ended - times[-1])
    detail = f"{sensor.topic} at {rate:.0f} Hz, with gaps of up to {1e3 * longest:.0f} ms"
    if rate < _RATE_TOLERANCE * robot.spec.rate or longest > LeggedLimits(robot).max_age:
        fix = f"Publish it at {robot.spec.rate:g} Hz or more, within safety.max_input_age."
        return Finding(name, "fail", detail, fix)
    return Finding(name, "pass", detail)


def _pose(robot: Robot, base: Base, imu: Imu | None) -> Finding:
    height = float(base.position[-1, 2])
    detail = f"the base is {height:.2f} m high; standing, it is {robot.scene.height:.2f}"
    if robot.scene.has_fallen(Base.upright(height)):
        fix = "Stand the robot up, and count z from the floor; or set base.state: estimate."
        may_lie = robot.legs.is_stable and height > 0  # planar odometry says 0
        return Finding("odom_pose", "warn" if may_lie else "fail", detail, fix)
    if (
        imu
        and (apart := angle_between(_up(base.orientation), _up(imu.orientation))) > _TILT_TOLERANCE
    ):
        detail = f"its tilt and the IMU's differ by {apart:.2f} rad"
        return Finding("odom_pose", "fail", detail, "Make both describe the base link.")
    return Finding("odom_pose", "pass", detail)


def _fallback(robot: Robot) -> Finding:
    detail = f"'{robot.fallback}' does not balance: on any stop the robot sinks or falls"
    if robot.spec.safety.fallback == "hold":
        detail += "; 'hold' means 'damp' on a floating base"
    return Finding("fallback", "warn", detail, "Keep it on a slack tether, with room to fall.")


def _up(orientations: Array) -> Array:
    """The world's mean upward direction, in the base's frame."""
    return np.asarray(rotation_matrix(orientations)[:, 2].mean(axis=0))
