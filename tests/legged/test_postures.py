"""Standing up, walking, switching policy and lying down, in process."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from nextstate.core.errors import InputError
from nextstate.core.ticks import EpisodePlan, Gains, Imu, Measurement, Mode, State
from nextstate.policy.gamepad import Gamepad
from nextstate.policy.learned_runner import LearnedRunner
from nextstate.robot.drives import joint_command
from nextstate.robot.robot import load_robot
from nextstate.robot.spec.legged import GamepadSpec
from nextstate.runtime.in_process import InProcessRig
from nextstate.safety.watchdog import Watchdog
from nextstate.sim.gaps.effects import Delay, MotorGain, Payload, Push, SensorNoise
from nextstate.sim.gaps.gap import Gap

LATE = Gap(effects=[Delay(seconds=0.02), SensorNoise(position=1e-4, velocity=1e-3)])
POSITIONS_ONLY = {"command": {"kind": "position"}, "policies": {}}


def torque(drive, state):
    gains = drive.gains
    spring = gains.stiffness * (drive.position - state.position)
    return spring + gains.damping * (drive.velocity - state.velocity) + drive.effort


class Session:
    def __init__(self, robot, gap=LATE, engine=None):
        self.rig, self.steps = InProcessRig(robot, gap, engine, passive=True), []
        self.monitor, self.robot = self.rig.monitor, robot
        self.rig.planner.begin(EpisodePlan())
        self.run(0.1)

    def run(self, seconds):
        self.steps += [self.rig.tick() for _ in range(round(seconds / self.robot.period))]
        return self.steps[-1]

    def ask(self, request, seconds=0.0):
        verdict = getattr(self.monitor, request)(self.steps[-1].measurement.stamp)
        self.run(seconds)
        return verdict

    @property
    def height(self):
        return self.robot.scene.trunk_height(self.rig.target.true_state().base)

    def largest_torque_step(self):
        torques = [torque(s.drive, s.measurement.state) for s in self.steps if s.drive]
        return np.abs(np.diff(torques, axis=0)).max()


@pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
def test_from_the_floor_to_two_policies_and_back_without_a_jerk(dog, engine):
    run = Session(dog, engine=engine)
    assert (run.steps[-1].drive, run.height < 0.12) == (None, True)
    assert "stand it up first" in run.ask("arm").message
    assert run.ask("stand", 1.0).ok
    assert "standing up" in run.ask("arm").message
    run.run(2.5)
    assert (run.monitor.reason, run.height) == ("standing", pytest.approx(0.28, abs=0.025))
    assert run.ask("arm", 1.0).ok
    assert run.steps[-1].drive.gains.stiffness.tolist() == [30] * 12

    run.rig.planner.runner.repertoire.select("squat")
    squatting = run.run(1.0)
    assert squatting.mode is Mode.RUNNING
    assert squatting.command is None, "nothing may be learned under other gains"
    np.testing.assert_allclose(squatting.drive.position, [0.0, 1.0, -2.0] * 4, atol=1e-9)
    np.testing.assert_allclose(squatting.drive.gains.stiffness, 45)

    assert run.ask("lie", 0.02).ok
    assert run.steps[-1].halts
    run.run(5.5)
    assert (run.monitor.mode, run.monitor.reason, run.height < 0.13) == (
        Mode.DISARMED,
        "passive",
        True,
    )
    assert not run.steps[-1].drive.gains.stiffness.any()
    assert run.rig.planner.runner.repertoire.selected == "default"
    # Switching at once would step a calf's torque by 18 N m.
    assert run.largest_torque_step() < 5.0


def test_a_robot_without_gain_interfaces_stands_under_its_own_gains(write_dog):
    run = Session(write_dog(**POSITIONS_ONLY))
    assert run.ask("stand", 3.5).ok
    assert (run.steps[-1].drive, run.height > 0.24) == (None, True)
    np.testing.assert_allclose(run.steps[-1].command, run.robot.home, atol=1e-9)


def test_a_stop_damps_at_once_and_only_a_persons_stop_needs_no_reset(dog):
    run = Session(dog, Gap(effects=[Push(force=(0, 400, 0), start=7.0)]))
    run.ask("stand", 2.0)
    run.ask("stop", 0.02)
    drive = run.steps[-1].drive
    assert not (drive.gains.stiffness.any() or drive.effort.any() or drive.velocity.any())
    assert drive.gains.damping.min() > 1.0
    run.run(1.0)
    assert run.ask("stand", 4.5).ok
    assert "fallen" in run.monitor.reason
    assert "reset first" in run.ask("stand").message


def test_a_posture_ends_when_the_drives_let_the_robot_sink(dog):
    run = Session(dog, Gap(effects=[MotorGain(gain=0.02, start=4.0)]))
    run.ask("stand", 3.5)
    assert run.monitor.reason == "standing"
    assert not run.run(1.5).drive.gains.stiffness.any()
    assert "does not follow" in run.monitor.reason


def test_a_frozen_imu_stops_the_policy(dog):
    run = Session(dog)
    run.ask("stand", 3.5)
    run.ask("arm", 0.5)
    run.rig.target.imu = lambda reading=run.rig.target.imu(): reading  # noqa: B008
    assert run.run(0.5).mode is Mode.RUNNING, "while nothing moves, nothing shows"
    run.rig.planner.runner.repertoire.select("squat")
    run.run(0.5)
    assert "IMU is frozen" in run.monitor.reason


def test_the_watchdog_damps_without_any_state(dog):
    watchdog = Watchdog(dog)
    watchdog.on_measurement(Measurement(0, 0.0, State(dog.home, np.ones(12))), 0.0)
    watchdog.on_heartbeat(Mode.POSTURE, dog.home, 0.0)
    drive = watchdog.drive(watchdog.on_timer(5.0))
    assert not (drive.gains.stiffness.any() or drive.effort.any())


@pytest.mark.parametrize(
    ("axis", "angle", "answer"),
    [("z", 0.0, "armed"), ("z", 1.57, "turned by 1.5"), ("y", 0.3, "tilted by 0.")],
)
def test_standing_up_finds_a_turned_imu_even_if_it_is_interrupted(dog, axis, angle, answer):
    run, turn = Session(dog), Rotation.from_euler(axis, angle)
    true_imu = run.rig.target.imu

    def turned():
        imu = true_imu()
        orientation = (Rotation.from_quat(imu.orientation) * turn).as_quat()
        return Imu(orientation, *turn.inv().apply([imu.angular_velocity, imu.acceleration]))

    run.rig.target.imu = turned
    run.ask("stand", 2.7)
    run.ask("stop", 0.02)
    run.ask("stand", 3.5)
    assert answer in run.ask("arm").message
    assert run.monitor.mode.moves, "it stays on its feet"


def test_a_biped_hangs_until_it_walks_and_is_never_laid_down():
    robot = load_robot("humanoid")
    command = robot.spec.command.model_copy(update={"interface": "impedance"})
    spec = robot.spec.model_copy(update={"command": command})
    run = Session(type(robot)(spec, robot.description, robot.path), Gap())
    assert (run.robot.legs.count, run.robot.legs.is_stable) == (2, False)
    assert run.ask("stand", 4.0).ok
    assert np.abs(run.steps[-1].measurement.state.position - robot.home).max() < 0.2
    assert "Hang it up" in run.ask("lie").message
    assert run.ask("arm", 2.0).ok
    assert run.monitor.mode.in_control
    assert run.steps[-1].measurement.state.base.velocity[0] > 0.5
    assert "Hang it up" in run.ask("stand").message


def test_falls_are_judged_by_the_trunk_when_the_root_frame_is_on_the_floor(write_dog):
    run = Session(write_dog(z=0.3))
    assert abs(run.robot.scene.height) < 0.01
    run.ask("stand", 3.5)
    assert run.ask("arm", 1.0).ok
    assert run.monitor.mode is Mode.RUNNING
    base = run.robot.at_rest().base
    assert run.robot.scene.has_fallen(replace(base, position=base.position - [0, 0, 0.2]))


def test_the_correction_goes_as_feed_forward_and_changes_no_torque(write_dog):
    gap, torques = Gap(effects=[Payload(mass=4.0)]), []
    for robot in (write_dog(policies={}), write_dog(**POSITIONS_ONLY)):
        steps = list(InProcessRig(robot, gap).steps(EpisodePlan(duration=1.5, velocity=(0, 0, 0))))
        torques.append([robot.servo.effort(s.command, s.measurement.state) for s in steps[1:]])
        if drive := steps[-1].drive:
            np.testing.assert_array_equal(drive.position, robot.home)
            assert np.abs(drive.effort).max() > 0.1
    np.testing.assert_allclose(*torques, atol=1e-5)


@pytest.mark.parametrize("kind", ["position", "velocity", "effort"])
@pytest.mark.parametrize("gains", [None, Gains(np.full(4, 70.0), np.full(4, 3.0))])
def test_a_command_keeps_its_torque_under_any_gains(write_stool, kind, gains):
    robot = write_stool(kind)
    command, action, *state = np.random.default_rng(0).uniform(-0.1, 0.1, (4, 4))
    drive = joint_command(robot, command, State(*state), gains, action)
    np.testing.assert_allclose(
        torque(drive, State(*state)), robot.servo.effort(command, State(*state))
    )


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"command": {"kind": "position"}}, "other gains"),
        ({"rate": 100}, "rate: got 50"),
        ({"policies": {"lost": "nowhere"}}, "policies.lost"),
        ({"postures": {"crouch": [0.0] * 12}}, "beyond the limits of FR_calf"),
        ({"postures": {"stiffness": 7000}}, "up to 250"),
        ({"gamepad": {"damp": 0}}, "five different"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(write_dog, changes, named):
    with pytest.raises(InputError, match=named):
        LearnedRunner(write_dog(**changes))


def test_a_button_counts_once_and_pads_do_not_disturb_each_other():
    pad = Gamepad(GamepadSpec())
    assert pad.presses([1, 0, 1]) == set(), "held since before the start"
    assert [pad.presses(down) for down in ([0, 0], [1, 0], [1, 0], [0, 1])] == [
        set(),
        {"stand"},
        set(),
        {"damp"},
    ]
    pad.presses([1, 0], "usb"), pad.presses([0, 0], "remote")
    assert pad.presses([1, 0], "usb") == set()
    pad.presses([0], "small")
    assert pad.presses([1], "small") == set(), "it could not stop the robot"
    assert Gamepad(GamepadSpec()).presses([0, 1]) == {"damp"}


def test_sticks_reach_the_tasks_ranges_beyond_a_dead_zone():
    pad, ranges = Gamepad(GamepadSpec()), np.array([[-0.5, -0.3, -1.0], [1.0, 0.3, 1.0]])
    np.testing.assert_allclose(pad.velocity([0.05, -1.0, 1.0, 0.55], ranges), [-0.5, 0.0, 0.5])
    assert not pad.velocity([np.nan, 1.0], ranges).any()
