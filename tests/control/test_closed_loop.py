from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from nextstate.control.model import Model
from nextstate.control.physics import PhysicsLayer
from nextstate.core.ticks import DIRECT, EpisodePlan, Layers, Outcome, Timing
from nextstate.learning.scoring import rms, tracking_errors
from nextstate.robot.robot import Robot
from nextstate.robot.spec.robot import RobotSpec
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap, demo_gap

LOADED = Gap(effects=[fx.Payload(mass=2.0), fx.MotorGain(gain=0.85), fx.Friction(dry=0.3)])


def error(robot, gap, layers, model=None, duration=4.0):
    with closing(InProcessRig(robot, gap)) as rig:
        rig.use_model(model)
        episode = rig.run_episode(EpisodePlan(4, duration, layers=layers))
    assert episode.outcome is Outcome.COMPLETED
    return rms(tracking_errors(episode.log, duration - 2.0))


def test_without_a_gap_the_layers_do_no_harm(iiwa):
    assert error(iiwa, Gap(), DIRECT) < 1e-3
    assert error(iiwa, Gap(), Layers()) < 1e-3


def test_with_every_layer_off_the_command_is_the_policys_action(iiwa):
    with closing(InProcessRig(iiwa, demo_gap(iiwa, 0))) as rig:
        *_, last = rig.steps(EpisodePlan(0, 0.5, layers=DIRECT))
        desired = rig.planner.desire(replace(last.measurement, tick=99, stamp=0.99))
        np.testing.assert_array_equal(rig.controller.propose(desired).command, desired.action)


def test_physics_and_observer_each_close_a_gap_with_no_model(iiwa):
    direct = error(iiwa, LOADED, DIRECT)
    assert error(iiwa, LOADED, replace(DIRECT, physics=True), duration=6.0) < direct / 5
    assert error(iiwa, LOADED, replace(DIRECT, observer=True)) < direct / 5
    assert error(iiwa, LOADED, Layers()) < direct / 30


def test_prediction_makes_a_long_delay_harmless(iiwa):
    gap = Gap(effects=[fx.Delay(seconds=0.04)])
    blank = Model.untrained(iiwa)
    model = replace(blank, id="late", timing=Timing(4), covariance=1e-8 * blank.covariance)
    predicted = error(iiwa, gap, replace(DIRECT, delay=True), model)
    assert predicted < error(iiwa, gap, DIRECT) / 5


@pytest.mark.parametrize(
    ("kind", "gains"),
    [("position", {"stiffness": 150, "damping": 8}), ("velocity", {"damping": 100})],
)
def test_servo_driven_robots_are_corrected_too(iiwa, kind, gains):
    spec = iiwa.spec.model_dump()
    spec["command"]["kind"] = kind
    spec["joints"] = [joint | gains for joint in spec["joints"]]
    robot = Robot(RobotSpec.model_validate(spec), iiwa.description, iiwa.path)
    gap = LOADED.plus(fx.Delay(seconds=0.02))
    assert error(robot, gap, Layers(), duration=6.0) < error(robot, gap, DIRECT) / 8


def test_a_swap_neither_jumps_nor_is_ignored(iiwa):
    blank, physics = Model.untrained(iiwa), PhysicsLayer(iiwa)
    values = blank.values.copy()
    values[physics.offset] = [0, 10, 0, 0, 0, 0, 0]
    frozen = replace(blank, id="old", covariance=1e-10 * blank.covariance)
    layers = Layers(observer=False, delay=False, backoff=False)
    with closing(InProcessRig(iiwa, Gap())) as rig:
        rig.use_model(frozen)
        steps = []
        for step in rig.steps(EpisodePlan(0, 2.0, layers=layers)):
            steps.append(step)
            if step.measurement.tick == 99:
                rig.controller.load_model(replace(frozen, id="new", values=values))
    change = np.diff([step.proposed[1] for step in steps])
    assert abs(change[99]) < 1.5 * np.abs(change[90:99]).max() < 1
    errors = [(s.measurement.state.position - s.reference.position)[1] for s in steps]
    assert abs(errors[99]) < 1e-3 < 0.02 < errors[-1]
