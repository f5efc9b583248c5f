"""An IMU away from the base's origin, and what ``check`` makes of a wrong one."""

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from nextstate.core.errors import InputError
from nextstate.logs.conversion import with_imu_at_base
from nextstate.logs.log import Log
from nextstate.runtime.preflight import imu as preflight
from nextstate.runtime.preflight.imu import check_imu
from nextstate.runtime.preflight.survey import Sensor, StateSample, Survey

SITE = '<site name="imu_site" pos="0.15 -0.05 0.08" euler="3.0 0.2 1.5"/>'
_TUMBLER = f"""<mujoco><compiler angle="radian"/><option timestep="0.0005"/><worldbody><body>
  <freejoint/><geom type="box" size="0.3 0.1 0.05" pos="0.1 0 0"/>
  <site name="origin"/>{SITE}</body></worldbody>
  <sensor>{{}}</sensor></mujoco>"""
_SENSORS = '<framequat objtype="site" objname="{0}"/><gyro site="{0}"/><accelerometer site="{0}"/>'


def test_a_logged_imu_becomes_what_mujoco_reads_at_the_origin(write_dog):
    sensors = _SENSORS.format("origin") + _SENSORS.format("imu_site")
    model = mujoco.MjModel.from_xml_string(_TUMBLER.format(sensors))
    data, readings = mujoco.MjData(model), []
    data.qvel[3:] = 3.0, 5.0, -2.0
    for _ in range(200):
        mujoco.mj_step(model, data)
        readings.append(data.sensordata.reshape(2, 10)[:, [1, 2, 3, 0, 4, 5, 6, 7, 8, 9]])
    wanted, logged = np.swapaxes(readings, 0, 1)
    robot = write_dog(site=SITE)
    log = Log("", robot.joints, 0.0005 * np.arange(200), np.zeros((200, 12)), imu=logged)
    moved = with_imu_at_base(log, robot).imu[1:]
    moved[:, :4] *= np.sign((moved[:, :4] * wanted[1:, :4]).sum(1, keepdims=True))
    assert (
        np.abs(np.linalg.norm(logged[:, 7:], axis=1) - np.linalg.norm(wanted[:, 7:], axis=1)).max()
        > 1
    )
    np.testing.assert_allclose(moved, wanted[1:], atol=0.02)


def test_the_robot_file_overrules_the_description(write_dog):
    mount = write_dog(
        site=SITE, base={"imu": {"xyz": [0.1, 0, 0], "rpy": [0, 0, np.pi / 2]}}
    ).imu_mount
    np.testing.assert_allclose(
        [mount.position, mount.rotation[:, 0]], [[0.1, 0, 0], [0, 1, 0]], atol=1e-9
    )
    assert write_dog().imu_mount.is_at_origin
    with pytest.raises(InputError, match=r"base\.imu\.frame: 'tail' is no link or site"):
        _ = write_dog(base={"imu": {"frame": "tail"}}).imu_mount


def test_an_imu_behind_joints_gives_what_one_on_the_base_reads(write_dog):
    imu = {"frame": "FR_thigh", "xyz": [0.02, 0.03, -0.1], "rpy": [0, 0, np.pi / 2]}
    robot = write_dog(base={"imu": imu})
    spec = mujoco.MjSpec.from_file(str(robot.description.path))
    spec.body(robot.scene.base_link).add_site(name="origin")
    spec.body("FR_thigh").add_site(name="moving", pos=imu["xyz"], quat=[1, 0, 0, 1])
    for site in ("origin", "moving"):
        for kind in ("FRAMEQUAT", "GYRO", "ACCELEROMETER"):
            sensor = getattr(mujoco.mjtSensor, f"mjSENS_{kind}")
            spec.add_sensor(type=sensor, objtype=mujoco.mjtObj.mjOBJ_SITE, objname=site)
    model = spec.compile()
    model.opt.timestep, model.opt.disableflags = 2e-4, mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    data, rows = mujoco.MjData(model), []
    data.qvel[3:] = np.random.default_rng(0).uniform(-3, 3, 15)
    for _ in range(200):
        mujoco.mj_forward(model, data)
        sensed = data.sensordata.reshape(2, 10)[:, [1, 2, 3, 0, 4, 5, 6, 7, 8, 9]]
        rows.append([*sensed, data.qpos[7:].copy(), data.qvel[6:].copy()])
        mujoco.mj_step(model, data)
    wanted, logged, position, velocity = map(np.array, zip(*rows, strict=True))
    log = Log("", robot.joints, 2e-4 * np.arange(200), position, velocity=velocity, imu=logged)
    moved = with_imu_at_base(log, robot).imu[1:]
    moved[:, :4] *= np.sign((moved[:, :4] * wanted[1:, :4]).sum(1, keepdims=True))
    np.testing.assert_allclose(moved, wanted[1:], atol=0.02)

    samples = [
        StateSample(*row[:1] * 2, robot.joints, *row[1:], ())
        for row in zip(log.time, position, velocity, strict=True)
    ]
    mount = robot.imu_mount
    at_link = mount.at_origin(mount.turned(logged), np.zeros((200, 3)))
    survey = Survey("0", "/", "", "", "", samples=samples, imu=Sensor("/imu", log.time, at_link))
    surveyed = np.array(preflight.with_imu_at_base(robot, survey).imu.rows)
    np.testing.assert_allclose(surveyed[:, 4:7], wanted[:, 4:7], atol=1e-6)


def findings(robot, rocking, mounting=(0, 0, 0), spoil=lambda rows: rows):
    """By check, for a robot that pitches on its feet."""
    times, rng = np.arange(0, 2, 0.02), np.random.default_rng(0)
    pitch, turn = rocking * np.sin(5 * times), Rotation.from_euler("xyz", mounting)
    turns = Rotation.from_euler("y", pitch[:, None]) * turn
    gyro = turn.inv().apply(np.outer(rocking * 5 * np.cos(5 * times), [0, 1, 0]))
    rows = np.c_[turns.as_quat(), gyro, turns.inv().apply([0, 0, 9.81])]
    rows = spoil(rows + 1e-4 * rng.standard_normal(rows.shape))
    samples = [
        StateSample(time, time, robot.joints, robot.legs.bow(angle), (), ())
        for time, angle in zip(times[::4], pitch[::4], strict=True)
    ]
    survey = Survey("0", "/", "", "", "", samples=samples, imu=Sensor("/imu", times, list(rows)))
    return {each.check: each.status for each in check_imu(robot, survey) if each.status != "pass"}


def without(columns, value):
    def spoil(rows):
        rows[:, columns] = value(rows[:, columns]) if callable(value) else value
        return rows

    return spoil


@pytest.mark.parametrize(
    ("rocking", "mistake", "found"),
    [
        (0.08, {}, {}),
        (0.0, {}, {"imu_heading": "warn"}),
        (0.08, {"mounting": (0, 0, np.pi)}, {"imu_heading": "fail"}),
        (0.08, {"mounting": (0, 0, -np.pi / 2)}, {"imu_heading": "fail"}),
        (0.0, {"mounting": (np.pi, 0, 0)}, {"imu_orientation": "fail", "imu_heading": "warn"}),
        (0.0, {"mounting": (0, 0.6, 0)}, {"imu_orientation": "fail", "imu_heading": "warn"}),
        (
            0.0,
            {"spoil": without(slice(4), [0, 0, 0, 1])},
            {"imu_orientation": "fail", "imu_heading": "warn"},
        ),
        (0.0, {"spoil": without(slice(4, 7), 0.0)}, {"imu_gyro": "fail", "imu_heading": "warn"}),
        (0.08, {"spoil": without(slice(4, 7), np.degrees)}, {"imu_gyro": "fail"}),
        (0.08, {"spoil": without(slice(4, 7), np.negative)}, {"imu_gyro": "fail"}),
    ],
)
def test_check_names_what_is_wrong_with_an_imu(dog, rocking, mistake, found):
    assert findings(dog, rocking, **mistake) == found
