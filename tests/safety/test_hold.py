"""The hold must stop an arm that differs from its file, and keep its load up."""

import numpy as np
import pytest

from nextstate.core.ticks import EpisodePlan, Measurement, Mode, Proposal, State
from nextstate.policy.tracking.task import random_sines
from nextstate.robot.robot import Robot
from nextstate.robot.spec.robot import CommandSpec
from nextstate.runtime.in_process import InProcessRig
from nextstate.safety.monitor import Monitor
from nextstate.safety.watchdog import Watchdog
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.target import Target

FRICTION = np.array([2.0, 2.0, 1.2, 1.2, 0.5, 0.4, 0.3])


class Arm:
    """An iiwa at a corner of the range of gaps, and a driver that knows the gap."""

    def __init__(self, robot, engine, seed):
        rng = np.random.default_rng(seed)
        self.robot, self.engine = robot, engine
        self.rotors = [np.full(7, 0.03), np.full(7, 0.3), rng.choice([0.03, 0.1, 0.3], 7)][seed % 3]
        self.mass, self.gain = rng.choice([1.0, 2.5]), rng.choice([0.75, 0.95])
        self.lever = rng.choice([0.01, 0.1])
        self.friction = rng.choice([0.0, 0.3, 1.0]) * FRICTION
        effects = [
            fx.Payload(mass=self.mass, offset=(0, 0, self.lever)),
            fx.MotorGain(gain=self.gain),
            fx.Friction(dry=self.friction.tolist()),
            fx.Delay(seconds=rng.choice([0.01, 0.025])),
            fx.Lag(time_constant=rng.choice([0.0, 0.015])),
            fx.RotorInertia(inertia=self.rotors.tolist()),
            fx.SensorNoise(position=1e-4, velocity=5e-3),
        ]
        self.target = Target(engine, Gap(effects=effects))
        self.task = random_sines(robot, seed)
        self.fastest = max(
            np.arange(0, 20, 0.05), key=lambda t: abs(self.task.at(t).velocity).max()
        )

    def drive(self, time):
        """The torque that follows the task, ``time`` s from its fastest moment."""
        goal, dynamics = self.task.at(self.fastest + time), self.robot.dynamics
        motion = (goal.position, goal.velocity, goal.acceleration)
        z = self.lever
        payload = self.mass * np.array([1, 0, 0, z, z * z, 0, z * z, 0, 0, 0])
        torque = dynamics.inverse(*motion) + dynamics.regressor(*motion)[:, -10:] @ payload
        torque += (self.rotors - self.robot.rotor_inertia) * goal.acceleration
        return (torque + self.friction * np.sign(goal.velocity)) / self.gain

    def lose(self, guard_name):
        """Run at full speed, lose a node, and return the true states of the next 3.5 s."""
        monitor, watchdog = Monitor(self.robot, auto_arm=True), Watchdog(self.robot)
        self.target.step(self.drive(-0.3))
        self.engine.set_state(self.task.at(self.fastest - 0.3).state)
        states = []
        for tick in range(380):
            now, command = tick / 100, None
            measurement = Measurement(tick, now, self.target.measure())
            watchdog.on_measurement(measurement, now)
            if tick < 30 or guard_name == "monitor":
                monitor.on_measurement(measurement, now)
                proposal = Proposal(measurement, measurement.state, self.drive(now - 0.3))
                step = monitor.on_proposal(proposal, now) if tick < 30 else monitor.on_timer(now)
                if step is not None:
                    command = step.command
                    watchdog.on_heartbeat(step.mode, command, now)
            rescue = watchdog.on_timer(now)
            self.target.step(command if rescue is None else rescue)
            states.append(self.target.true_state())
        assert watchdog.active == (guard_name == "watchdog")
        assert (monitor.mode is Mode.FALLBACK) == (guard_name == "monitor")
        return State(*(np.array([vars(s)[key] for s in states[29:]]) for key in vars(states[0])))


@pytest.fixture(scope="module")
def engine(iiwa):
    engine = make_engine("pybullet", iiwa)
    yield engine
    engine.close()


@pytest.mark.parametrize("seed", range(6))
def test_hold_stops_the_arm_from_full_speed(iiwa, engine, seed):
    motion = Arm(iiwa, engine, seed).lose(["monitor", "watchdog"][seed % 2])
    assert abs(motion.velocity[0]).max() > 0.7
    assert abs(motion.position - motion.position[0]).max() < 0.3
    assert abs(motion.velocity[300:]).max() < 0.05


@pytest.mark.parametrize("kind", ["effort", "velocity", "position"])
def test_arm_run_stop_and_arm_again_without_a_model(iiwa, kind):
    gains = {"stiffness": 2000.0, "damping": 30.0}
    joints = [joint.model_copy(update=gains) for joint in iiwa.spec.joints]
    spec = iiwa.spec.model_copy(update={"command": CommandSpec(kind=kind), "joints": joints})
    robot = Robot(spec, iiwa.description, iiwa.path)
    rig = InProcessRig(robot, Gap(effects=[fx.Payload(mass=2.0), fx.Friction(dry=0.5)]))
    rig.monitor = monitor = Monitor(robot)
    requests = {5: monitor.arm, 155: monitor.stop, 260: monitor.reset, 280: monitor.arm}
    steps = []
    for tick, step in zip(range(320), rig.steps(EpisodePlan(1)), strict=False):
        steps.append(step)
        assert tick not in requests or requests[tick](step.measurement.stamp).ok
    rig.close()
    position = np.array([step.measurement.state.position for step in steps])
    assert monitor.mode is Mode.RUNNING and all(step.command is None for step in steps[:6])
    assert abs(position[:40] - position[0]).max() < 0.3  # the load is not known yet
    assert abs(position[155:] - position[155]).max() < 0.2
    assert abs(position[250:280] - position[250]).max() < 0.01
    assert abs(position[280:300] - position[280]).max() < 0.05
