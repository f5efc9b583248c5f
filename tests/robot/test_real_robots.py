"""The shipped files for real arms, and their controller configurations."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.robot.description import urdf
from nextstate.robot.description.packages import Packages, package_of
from nextstate.robot.robot import SHIPPED, load_robot
from nextstate.robot.spec.robot import RobotSpec
from nextstate.runtime.preflight.switching import ListedController, Listing, switch_problem

CONFIGS = Path(__file__).parents[2] / "config" / "ros2_control"
REAL = ["iiwa_real", "fr3_real", "ur5e_real", "xarm6"]
# The joint states that each driver's hardware interface exports.
STATES = {
    "iiwa_real": ["position", "effort"],
    "fr3_real": ["position", "velocity", "effort"],
    "ur5e_real": ["position", "velocity", "effort"],
}


def spec_of(name):
    return schema.load(RobotSpec, SHIPPED / f"{name}.yaml")


def parameters(name, node):
    return yaml.safe_load((CONFIGS / f"{name}.yaml").read_text())[f"/**/{node}"]["ros__parameters"]


@pytest.fixture
def load(request, monkeypatch):
    """Loads a shipped robot, or skips the test if its vendor's package is not there."""

    def load_or_skip(name):
        package = package_of(spec_of(name).description)
        if Packages(SHIPPED).find(package) is None:
            folder = request.getfixturevalue("shared_data") / "robots"
            if not (folder / package).is_dir():
                pytest.skip(f"{package} is not installed")
            monkeypatch.setenv("ROS_PACKAGE_PATH", str(folder))
        return load_robot(name)

    return load_or_skip


@pytest.mark.parametrize("name", [*REAL, "iiwa"])
def test_the_commands_go_to_a_controller_with_the_same_joints_in_order(name):
    spec = spec_of(name)
    controller = parameters(name, spec.command.topic.removesuffix("/commands"))
    assert controller["joints"] == [joint.name for joint in spec.joints]
    assert controller.get("interface_name", "effort") == spec.command.kind


@pytest.mark.parametrize("name", STATES)
def test_the_stop_action_passes_verification_with_what_the_driver_exports(name):
    spec, hold = spec_of(name), parameters(name, "hold_controller")
    joints = [joint.name for joint in spec.joints]
    held = hold.get("joints") or hold["dof_names"]

    def interfaces(kinds, joints=held):
        return [f"{joint}/{kind}" for joint in joints for kind in kinds]

    holder = ListedController(
        hold.get("type") or parameters(name, "controller_manager")["hold_controller"]["type"],
        "inactive",
        interfaces(hold.get("command_interfaces") or [hold["command_interface"]]),
        interfaces(hold.get("state_interfaces") or hold["reference_and_state_interfaces"]),
    )
    gains = {f"gains.{joint}.p": each["p"] for joint, each in hold.get("gains", {}).items()}
    ours = ListedController("any/Forward", "active", interfaces(["effort"], joints))
    listing = Listing(
        {"effort_controller": ours, "hold_controller": holder},
        commands=interfaces(["position", "effort"], joints),
        states=interfaces(STATES[name], joints),
        commanded=[spec.command.topic.removesuffix("/commands")],
        parameters={"hold_controller": hold | gains},
    )
    assert switch_problem(spec.safety.stop_action, joints, listing) is None


@pytest.mark.parametrize("name", REAL)
def test_the_limits_are_gentle_and_within_the_descriptions(load, name):
    robot = load(name)
    limits = {
        joint.get("name"): joint.find("limit") for joint in robot.description.joint_elements()
    }
    assert robot.joints == robot.description.joints
    for joint in robot.spec.joints:
        lower, upper, effort, velocity = (
            urdf.number(limits[joint.name], key) for key in ("lower", "upper", "effort", "velocity")
        )
        assert lower <= joint.lower and joint.upper <= upper and joint.max_effort <= effort
        assert joint.max_velocity <= min(velocity, 1.5)


def test_a_vendors_package_that_is_missing_is_named(monkeypatch):
    for variable in ("AMENT_PREFIX_PATH", "ROS_PACKAGE_PATH"):
        monkeypatch.delenv(variable, raising=False)
    with pytest.raises(InputError, match="'franka_description' was not found"):
        load_robot("fr3_real")


def test_the_real_iiwas_joints_turn_as_its_drivers_do():
    """The axes in kuka_lbr_iiwa_support's description, with the arm upright."""
    axes = load_robot("iiwa_real").dynamics.joint_frames(np.zeros(7))[:, :3, 2]
    y, z = np.eye(3)[1:]
    np.testing.assert_allclose(axes, [z, y, z, -y, z, y, z], atol=1e-9)


@pytest.mark.parametrize(
    "pose", [np.zeros(7), [0, 1.5, 0, 0, 0, 0, 0], [0, 0.4, 0, -1, 0, 0.5, 0]], ids=str
)
def test_the_real_iiwas_holding_gains_stop_it_from_full_speed(pose):
    """A PD law on differenced positions, a cycle late, on a frictionless arm without weight."""
    robot, gains = load_robot("iiwa_real"), parameters("iiwa_real", "hold_controller")["gains"]
    p, d = (np.array([gains[joint][key] for joint in robot.joints]) for key in "pd")
    cycle, substeps, dynamics = 0.005, 2, robot.dynamics
    offset, velocity, zero = np.zeros(7), robot.max_velocity.copy(), np.zeros(7)
    last, next_effort, travel = zero, zero, 0.0
    for _ in range(round(4.0 / cycle)):
        effort, next_effort, last = next_effort, -p * offset - d * (offset - last) / cycle, offset
        for _ in range(substeps):
            here = pose + offset
            bias = dynamics.inverse(here, velocity, zero) - dynamics.gravity(here)
            velocity += (
                cycle / substeps * np.linalg.solve(dynamics.mass_matrix(here), effort - bias)
            )
            offset = offset + cycle / substeps * velocity
        travel = max(travel, np.abs(offset).max())
    assert travel < 0.3 and np.abs(velocity).max() < 0.02
