"""``nextstate identify`` on a simulated arm, and its files in other programs."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pinocchio
import pytest
import yaml
from typer.testing import CliRunner

from nextstate.cli.app import build_app
from nextstate.control.model_files import load_model
from nextstate.core.errors import InputError
from nextstate.learning import from_identification as inverse_model
from nextstate.logs.reading import read_log
from nextstate.robot.robot import Robot, load_robot
from nextstate.robot.spec.robot import AdaptationSpec
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target
from nextstate.sysid.offline import inertias
from nextstate.sysid.offline.holdout import fingerprint
from nextstate.sysid.offline.parameters import Parameters
from nextstate.sysid.offline.replay import replay, replay_changes
from nextstate.sysid.offline.rigid_body import RigidBody
from nextstate.sysid.offline.runs import to_runs
from nextstate.sysid.offline.windows import cut_windows, margins
from nextstate.sysid.results.export_mjcf import identified_mjcf
from nextstate.sysid.results.parameter_file import fitted_logs, load_parameters
from nextstate_benchmarks.suites.identify.payload import GearedArm

INERTIA = '<inertia ixx="0.01" iyy="0.01" izz="0.002" ixy="0" ixz="0" iyz="0"/>'
LIMIT = '<limit lower="-6" upper="6" effort="30" velocity="20"/>'
# The joints are listed outer first, one turns freely, and one has a name that looks like markup.
ARM = f"""<robot name="arm"><link name="base"/><link name="flange"/>
<link name="upper"><inertial><origin xyz="0 0 -0.15"/><mass value="2"/>{INERTIA}</inertial></link>
<link name="fore"><inertial><origin xyz="0 0 -0.1"/><mass value="1"/>{INERTIA}</inertial></link>
<link name="tool"><inertial><mass value="0.3"/>{INERTIA}</inertial></link>
<joint name="&lt;b&gt;elbow" type="continuous"><parent link="upper"/><child link="fore"/>
  <origin xyz="0 0 -0.3" rpy="0 0 0.4"/><axis xyz="0 1 0"/></joint>
<joint name="mount" type="fixed"><parent link="fore"/><child link="tool"/>
  <origin xyz="0 0 -0.25" rpy="0.3 0 0"/></joint>
<joint name="tip" type="fixed"><parent link="tool"/><child link="flange"/></joint>
<joint name="shoulder" type="revolute"><parent link="base"/><child link="upper"/>
  <axis xyz="0 1 0"/>{LIMIT}</joint></robot>"""
GAP = Gap(
    effects=[
        fx.Payload(mass=0.4, link="tool", offset=(0.02, 0, -0.05)),
        fx.Friction(dry=[0.2, 0.5], viscous=[0.1, 0.3]),
        fx.RotorInertia(inertia=[0.02, 0.05]),
        fx.MotorGain(gain=[0.75, 1.0]),
        fx.Delay(seconds=0.02),
        fx.SensorNoise(position=1e-4),
    ]
)
NO_MODEL = {"model": None, "why_no_model": "weighing needs none"}


def run(*words):
    return CliRunner().invoke(build_app(), [str(word) for word in words], catch_exceptions=False)


def write_table(path, robot, time, **signals):
    header = ["time", *(f"{joint}.{name}" for name in signals for joint in robot.joints)]
    table = np.column_stack([time, *signals.values()])
    np.savetxt(path, table, delimiter=",", header=",".join(header), comments="")
    return path


def record(path, robot, seed):
    rng, target = np.random.default_rng(seed), Target(make_engine("pybullet", robot), GAP)
    time = np.arange(1000) / 100
    phases = time[:, None, None] * rng.uniform(0.5, 12, (8, 2)) + rng.uniform(0, 7, (8, 2))
    commands, positions = np.sin(phases).sum(axis=1) * [0.5, 1.5], []
    for command in commands:
        positions.append(target.measure().position)
        target.step(command)
    target.close()
    return write_table(path, robot, time, position=positions, command=commands)


def write_robot_file(folder):
    """With the outer joint first, as a user may list them."""
    run("init", folder / "arm.urdf", "--out", folder / "arm.yaml")
    spec = yaml.safe_load((folder / "arm.yaml").read_text())
    assert spec["joints"][0]["name"] == "shoulder"  # init goes from the base to the tip
    (folder / "arm.yaml").write_text(yaml.safe_dump(spec | {"joints": spec["joints"][::-1]}))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("identify")
    (folder / "arm.urdf").write_text(ARM)
    write_robot_file(folder)
    return folder


@pytest.fixture(scope="module")
def arm(folder):
    return load_robot(folder / "arm.yaml")


@pytest.fixture(scope="module")
def summary(folder, arm):
    logs = [record(folder / f"{seed}.csv", arm, seed) for seed in (0, 1)]
    result = run("identify", *logs, "--robot", arm.path, "--out", folder / "made", "--json")
    (folder / "made").rename(folder / "out")  # nothing in it may depend on where it was written
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def unseen(folder, arm):
    log = read_log(record(folder / "unseen.csv", arm, 2), arm)
    return cut_windows(to_runs([log], arm, "effort"), 0.2, 0.5)[1:]


def test_the_folder_is_a_model_for_the_given_robot_file(folder, arm, summary):
    model, told = load_model(folder / "out", arm), summary["model"]
    assert model.timing.seconds(arm.period) == pytest.approx(told["delay_s"] + told["lag_s"])
    errors = told["expected_tracking_rms"]
    assert errors["model"] < errors["direct"] / 3
    assert f"<td>{1e3 * errors['model']:.2f}</td>" in (folder / "out/report.html").read_text()


def test_that_model_has_the_true_delay(summary):
    assert summary["model"]["delay_s"] + summary["model"]["lag_s"] == pytest.approx(0.02, abs=0.005)


def miss(positions, windows):
    return np.sqrt(np.mean((positions - windows.position[:, -1]) ** 2))


def replayed(robot, parameters, windows):
    return replay(RigidBody(robot), parameters, windows).position[:, -1]


def in_mujoco(model, joints, windows):
    """Actuators, where there are any, first see the commands before each window."""
    mujoco = pytest.importorskip("mujoco")
    model.opt.timestep, past = 0.001, margins(windows.step)[0]
    dofs, ends = [model.joint(name).dofadr[0] for name in joints], []
    for index in range(len(windows)):
        data = mujoco.MjData(model)
        for step in range(past - 20, past + windows.steps):
            if step == past:
                data.qpos[dofs], data.qvel[dofs] = (
                    windows.position[index, 0],
                    windows.velocity[index, 0],
                )
            if model.nu:
                data.ctrl[:] = windows.command[index, step]
            else:
                data.qfrc_applied[dofs] = windows.command[index, step]
            mujoco.mj_step(model, data, round(windows.step / 0.001))
        ends.append(data.qpos[dofs])
    return np.array(ends)


def test_the_gap_is_named(folder, arm, summary):
    found = load_parameters(folder / "out", arm)
    assert found.delay[0] + found.lag == pytest.approx([0.02, 0.02], abs=0.004)
    assert found.gain[0] / found.gain[1] == pytest.approx(0.75, rel=0.03)
    assert found.coulomb / found.gain[1] == pytest.approx([0.2, 0.5], rel=0.1)
    assert summary == json.loads((folder / "out/summary.json").read_text())
    assert not summary["poorly_excited"]


def test_the_urdf_keeps_its_joints_and_holds_possible_bodies(folder, summary):
    written = ElementTree.parse(folder / "out/identified.urdf").getroot()

    def joints(robot):
        return [(joint.get("name"), joint.get("type")) for joint in robot.findall("joint")]

    assert joints(written) == joints(ElementTree.fromstring(ARM))
    model = pinocchio.buildModelFromUrdf(str(folder / "out/identified.urdf"))  # by ROS's urdfdom
    assert all(inertias.is_physical(body.toDynamicParameters()) for body in model.inertias[1:])
    assert min(model.friction) > 0.1


def test_each_file_predicts_a_new_log_in_mujoco(folder, arm, summary, unseen):
    mujoco = pytest.importorskip("mujoco")
    errors = {
        name: miss(
            in_mujoco(mujoco.MjModel.from_xml_path(str(folder / name)), arm.joints, unseen), unseen
        )
        for name in ("arm.urdf", "out/identified.urdf", "out/identified.xml")
    }
    assert errors["out/identified.urdf"] < errors["arm.urdf"] / 4
    assert errors["out/identified.xml"] < errors["out/identified.urdf"] / 3


def test_the_robot_file_is_a_better_source(folder, arm, summary, unseen):
    better = load_robot(folder / "out/robot.yaml")
    before, after = (
        miss(replayed(r, Parameters.described(r), unseen), unseen) for r in (arm, better)
    )
    assert after < before / 4
    assert better.spec.safety == arm.spec.safety
    assert better.max_effort == pytest.approx(arm.max_effort)


def test_the_parameters_know_their_logs_and_suit_the_written_robot_file(folder, arm, summary):
    logs = [fingerprint(read_log(folder / f"{seed}.csv", arm)) for seed in (0, 1)]
    assert fitted_logs(folder / "out") == logs
    found = load_parameters(folder / "out", load_robot(folder / "out/robot.yaml"))
    np.testing.assert_array_equal(found.bodies, load_parameters(folder / "out", arm).bodies)


@pytest.mark.parametrize(
    ("old", "new"),
    [("0 0 -0.3", "0 0 -0.6"), ("0 0 0.4", "0 0 0.5"), ('"0 1 0"/></joint>', '"1 0 0"/></joint>')],
)
def test_another_robot_with_the_same_joint_names_is_refused(folder, summary, tmp_path, old, new):
    (tmp_path / "arm.urdf").write_text(ARM.replace(old, new))
    write_robot_file(tmp_path)
    with pytest.raises(InputError, match="another place or axis of <b>elbow than"):
        load_parameters(folder / "out", load_robot(tmp_path / "arm.yaml"))


def test_names_stay_text_in_the_report(folder, summary):
    page = (folder / "out/report.html").read_text()
    assert "&lt;b&gt;elbow" in page
    assert "<b>" not in page


@pytest.mark.parametrize("drive", ["effort", "velocity", "position"])
def test_replay_agrees_with_the_mjcf(arm, unseen, drive):
    mujoco = pytest.importorskip("mujoco")
    one = np.ones(2)
    model = replace(
        Parameters.described(arm, "effort").coupled(np.array([[1.0, -0.5]])),
        drive=drive,
        rotor_inertia=np.array([0.01, 0.02, 0.03]),
        coulomb=np.array([0.3, 0.8, 0.2]),
        viscous=np.array([0.1, 0.2, 0.1]),
        stiffness=5 * one * (drive == "position"),
        damping=0.7 * one * (drive != "effort"),
        offset=0.2 * one,
        lag=0.02 * one,
        delay=np.array([0.015]),
        saturation=np.array([1.0, 1e9]),
    )
    theirs = in_mujoco(
        mujoco.MjModel.from_xml_string(identified_mjcf(arm, model, model)), arm.joints, unseen
    )
    assert np.abs(replayed(arm, model, unseen) - theirs).max() < 0.012
    assert np.abs(theirs - unseen.position[:, 0]).max() > 0.3


def test_linearised_copies_match_whole_replays(arm, unseen):
    one = np.ones(2)
    model = replace(
        Parameters.described(arm), coulomb=0.3 * one, lag=0.01 * one, backlash=0.01 * one
    )
    places, vector = model.slices(), model.vector()
    terms = (
        "bodies",
        "rotor_inertia",
        "coulomb",
        "viscous",
        "stribeck",
        "lag",
        "delay",
        "backlash",
    )
    changes = 1e-7 * np.eye(len(vector))[:, [places[term].start for term in terms]]
    ends, moves = replay_changes(RigidBody(arm), model, changes, unseen, [unseen.steps])
    for change, move in zip(changes.T, np.moveaxis(moves[:, 0], -1, 0), strict=True):
        whole = replayed(arm, model.with_vector(vector + change), unseen) - ends[:, 0]
        assert np.linalg.norm(move - whole) < 0.02 * np.linalg.norm(whole)


def test_any_coordinates_give_a_possible_body():
    for coordinates in np.random.default_rng(0).normal(0, 2, (200, 10)):
        body = inertias.to_bodies(coordinates)
        assert inertias.is_physical(body)
        assert inertias.to_bodies(inertias.to_coordinates(body)) == pytest.approx(
            body, rel=0.01, abs=1e-3 * body.max()
        )
    assert not inertias.is_physical(np.array([1.0, 0, 0, 0, 1, 0, 1, 0, 0, 3]))


def test_a_payload_is_weighed(tmp_path, arm, monkeypatch):
    monkeypatch.setattr(inverse_model, "write_inverse_model", lambda *_: (None, NO_MODEL))
    carrying = arm.spec.model_copy(update={"adaptation": AdaptationSpec(payload_link="flange")})
    arm = Robot(carrying, arm.description, arm.path)
    truth, logs = GearedArm(arm, np.random.default_rng(0)), []
    for mass in (0.0, 0.8):
        log = truth.record(mass, 15.0)
        signals = {"position": log.position, "effort": log.effort}
        logs.append(write_table(tmp_path / f"{mass}.csv", arm, log.time, **signals))
    options = ["--baseline", logs[0], "--payload", "flange", "--out", tmp_path / "out", "--json"]
    found = json.loads(run("identify", logs[1], "--robot", arm.path, *options).stdout)
    assert found["payload_kg"] == pytest.approx(0.8, rel=0.05)
    assert found["payload"]["interval_kg"][0] < 0.8 < found["payload"]["interval_kg"][1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "out"], "already exists"),
        (["--out", "new", "--payload", "tool"], "go together"),
        (["--out", "new", "--baseline", "1.csv", "--payload", "base"], "no moving link"),
        (["--out", "new", "--baseline", "lost.csv", "--payload", "tool"], "no such file"),
    ],
)
def test_bad_options_change_nothing(folder, summary, monkeypatch, options, message):
    monkeypatch.chdir(folder)
    before = sorted(folder.rglob("*"))
    with pytest.raises(InputError, match=message):
        run("identify", "0.csv", "--robot", "arm.yaml", *options)
    assert sorted(folder.rglob("*")) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "upgrade"),
        ({"joints": ["a", "b"]}, "made for a, b"),
        ({"kinematics": [[0.0], []]}, "needs 2 rows of 19"),
        ({"terms": {"coulomb": [1.0]}}, "needs 2 numbers"),
        ({"terms": {"coulomb": [1.0, -1.0]}}, "zero or more"),
        ({"terms": {"bodies": [-1.0] * 20}}, "no real body"),
    ],
)
def test_a_wrong_parameter_file_is_refused(folder, arm, summary, tmp_path, change, message):
    content = json.loads((folder / "out/parameters.json").read_text())
    (tmp_path / "parameters.json").write_text(json.dumps(content | change))
    with pytest.raises(InputError, match=message):
        load_parameters(tmp_path, arm)
