"""The robot file's mounting, torque constants and gravity compensation take effect everywhere."""

import importlib.util
from contextlib import closing

import mujoco
import numpy as np
import pytest
from audit_tools import NAMES, record, save_table, write_arm

from nextstate.core.errors import InputError
from nextstate.core.ticks import Measurement
from nextstate.logs.log import Log
from nextstate.logs.reading import read_log
from nextstate.logs.segments import to_segments
from nextstate.robot.description.description import load_description
from nextstate.robot.drafting.robot_file import draft_robot_file
from nextstate.robot.dynamics import Dynamics
from nextstate.robot.robot import load_robot
from nextstate.safety.fallback.laws import Fallback
from nextstate.safety.inputs.joint_states import JointStateAssembler
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target
from nextstate.sysid.offline.identification import identify
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.results.export_mjcf import identified_mjcf
from nextstate.sysid.results.export_urdf import identified_urdf

WALL = {"rpy": [0.0, np.pi / 2, 0.0]}
CONSTANTS = [9.0, 12.5, 7.0, 4.0]
LEVER = """<mujoco><worldbody><body gravcomp="{}"><joint name="j" axis="0 1 0"/>
  <inertial pos="0 0 0.5" mass="2" diaginertia="0.1 0.1 0.1"/></body></worldbody></mujoco>"""


def drift(robot, command, engine="mujoco"):
    """How far a target moves from home in a fifth of a second."""
    with closing(Target(make_engine(engine, robot), Gap())) as target:
        for _ in range(20):
            target.step(command)
        return np.abs(target.true_state().position - robot.home).max()


def lever(folder, gravcomp=0, kind="effort", more=""):
    (folder / "lever.xml").write_text(LEVER.format(gravcomp))
    draft = draft_robot_file(str(folder / "lever.xml"), folder / "lever.yaml", kind=kind)
    (folder / "lever.yaml").write_text(draft.text() + more)
    return load_robot(folder / "lever.yaml")


def test_a_mounted_lever_and_its_exports_weigh_what_statics_says(tmp_path):
    robot, level = lever(tmp_path, more="mounting: {rpy: [0, 1.5707963, 0]}"), np.zeros(1)
    assert robot.dynamics.gravity(level) == pytest.approx(-2 * 9.81 * 0.5)
    described = Parameters.described(robot)
    model = mujoco.MjModel.from_xml_string(identified_mjcf(robot, described, described))
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    assert data.qfrc_bias == pytest.approx(-9.81)
    for mounted, expected in ((True, -9.81), (False, 0.0)):
        (tmp_path / "out.urdf").write_text(identified_urdf(robot, described, mounted))
        urdf = load_description(tmp_path / "out.urdf").simulation_urdf(["j"])
        assert Dynamics(urdf, ["j"], level).gravity(level) == pytest.approx(expected)


@pytest.mark.parametrize("engine", ["pybullet", "mujoco", "gazebo"])
def test_every_engine_follows_the_mounting_and_the_servos_compensation(tmp_path, engine):
    if engine == "gazebo" and importlib.util.find_spec("sdformat14") is None:
        pytest.skip("Gazebo is not installed: ./run setup gazebo")
    upright, on_wall = write_arm(tmp_path), write_arm(tmp_path, mounting=WALL)
    assert drift(on_wall, on_wall.dynamics.gravity(on_wall.home), engine) < 1e-3
    assert drift(on_wall, upright.dynamics.gravity(upright.home), engine) > 0.05
    compensated = write_arm(tmp_path, "position", adds_gravity=True, mounting=WALL)
    assert drift(compensated, compensated.home, engine) < 1e-3


def test_a_mounting_in_degrees_or_on_a_floating_base_is_refused(tmp_path, write_stool):
    with pytest.raises(InputError, match=r"mounting: rpy: .* Accepted: radians"):
        write_arm(tmp_path, mounting={"rpy": [0, 90, 0]})
    with pytest.raises(InputError, match="mounting: a floating base has none"):
        write_stool(mounting=WALL)


def test_the_wire_carries_amperes(tmp_path):
    robot = write_arm(tmp_path, constants=CONSTANTS)
    holding = robot.dynamics.gravity(robot.home)
    sent = robot.to_wire(holding, robot.at_rest())
    np.testing.assert_allclose(sent * CONSTANTS, holding)
    assert drift(robot, sent) < 1e-3


def test_reported_currents_become_torques(tmp_path):

    states = JointStateAssembler(write_arm(tmp_path, constants=CONSTANTS))
    assert states.add(0.0, NAMES, [0] * 4, [0] * 4, [2] * 4, 0.0)
    np.testing.assert_allclose(states.take(0).effort, 2 * np.array(CONSTANTS))


@pytest.mark.parametrize(
    ("unit", "mapping", "factor"),
    [
        ("", "{}", CONSTANTS),
        (" [mA]", "{}", np.divide(CONSTANTS, 1000)),
        (" [Nm]", "{}", 1),
        ("", "command: {unit: A, scale: 3}", 3),
        ("", "command: {scale: -1}", np.negative(CONSTANTS)),
    ],
)
def test_a_log_is_read_as_amperes_unless_it_states_a_torque(tmp_path, unit, mapping, factor):
    robot, ones = write_arm(tmp_path, constants=CONSTANTS), np.ones((5, 4))
    path = save_table(
        Log("", robot.joints, np.arange(5) / 100, ones, command=ones), tmp_path / "l.csv"
    )
    path.write_text(path.read_text().replace(".command", f".command{unit}"))
    (tmp_path / "mapping.yaml").write_text(mapping)
    np.testing.assert_allclose(
        read_log(path, robot, tmp_path / "mapping.yaml").command, factor * ones
    )


@pytest.mark.parametrize("kind", ["position", "velocity"])
def test_the_fallback_does_not_lift_a_servo_that_carries_itself(tmp_path, kind):
    robot = write_arm(tmp_path, kind, adds_gravity=True)
    state = robot.at_rest()
    command = Fallback(robot, state, np.zeros(4)).command(Measurement(0, 0.0, state))
    np.testing.assert_allclose(command, robot.home * (kind == "position"), atol=1e-9)
    np.testing.assert_allclose(
        robot.servo.effort(command, state), robot.dynamics.gravity(robot.home)
    )


def test_identify_finds_the_stiffness_of_servos_that_compensate_gravity(tmp_path):
    robot = write_arm(tmp_path, "position", adds_gravity=True)
    log = record(robot, [{"kind": "servo", "stiffness": 90}, {"kind": "payload", "mass": 0.5}], 6.0)
    np.testing.assert_allclose(identify(robot, [log]).full.parameters.stiffness, 90, rtol=0.1)


@pytest.mark.parametrize(("gravcomp", "adds"), [(1, True), (0.4, None), (0, None)])
def test_init_carries_gravcomp_over(tmp_path, gravcomp, adds):
    robot = lever(tmp_path, gravcomp, "position")
    assert robot.spec.command.adds_gravity is adds
    assert ("gravcomp" in robot.path.read_text()) == bool(gravcomp)


def test_commands_that_are_whole_turns_off_are_read_right(tmp_path):
    robot, time = write_arm(tmp_path, "position"), np.arange(600) / 100
    position = np.column_stack([4.3 + np.sin(time), 2 * time, np.sin(time), 1.2 * time])
    command = position + 0.05
    command[:, 3] = 7.2  # a true step of over a turn

    def wrapped(angles):
        return (angles + np.pi) % (2 * np.pi) - np.pi

    log = Log("", robot.joints, time, position.copy(), command=command.copy())
    log.position[:, 0], log.command[:, 1] = wrapped(position[:, 0]), wrapped(command[:, 1])
    log.command[:, 2] -= 4 * np.pi
    (segment,) = to_segments(log, robot)
    np.testing.assert_allclose(segment.command - segment.position, command - position, atol=1e-9)
