"""A gantry whose path lies under a table that it may touch."""

from contextlib import closing

import numpy as np
import pytest

from nextstate.core.ticks import EpisodePlan, Mode
from nextstate.logs.reading import read_log
from nextstate.logs.recorder import BagRecorder
from nextstate.logs.segments import to_segments
from nextstate.policy.motion.path import Points
from nextstate.policy.motion.planning import Present, TrajectoryPlanner
from nextstate.policy.motion.profiles import at_rest
from nextstate.runtime.in_process import InProcessRig
from nextstate.runtime.lockstep import as_log
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites.safety.rig import Driver, HardwareRig

TOP = 0.1  # m; the tool's underside is 0.09 m above it at home
WORN = Gap().plus(fx.Friction(dry=1.0), fx.SensorNoise(position=2e-5, velocity=2e-3))
TIME = np.arange(0.0, 7.0, 0.1)
DOWN = np.sin(np.pi / 2 * np.minimum(TIME / 2.5, 1.0)) ** 2
PATH = DOWN[:, None] * np.column_stack(
    [0.04 * np.sin(2 * TIME), 0.04 * np.cos(2 * TIME), -0.11 + 0 * TIME]
)


@pytest.fixture(scope="module")
def gantry(write_gantry):
    table = {"name": "table", "box": [1, 1, 0.1], "position": [0.5, 0, TOP - 0.05], "touch": True}
    tool = {"link": "z_link", "sphere": 0.01, "mass": 0.1}
    scene = {"tool": tool, "objects": [table | {"friction": 0.2, "tolerance": 0.025}]}
    return write_gantry(
        scene, simulation={"engine": "mujoco"}, compliance={"stiffness": [None, None, 600]}
    )


def press(rig, robot, seconds=4.5):
    rig.reset(0)
    rig.planner.begin(EpisodePlan(0))
    rig.planner.hold()
    steps = [rig.tick(), rig.tick()]
    start = Present(0.1, at_rest(robot.home))
    rig.planner.commander.submit(TrajectoryPlanner(robot).play(Points(TIME, PATH), start))
    return steps + [rig.tick() for _ in range(round(100 * seconds))]


def test_it_raises_no_alarm_teaches_nothing_and_ends_with_a_stop(gantry, tmp_path):
    with closing(InProcessRig(gantry, WORN)) as rig:
        steps = press(rig, gantry)
        pressed, known = rig.target.tool_wrench()[2], rig.identifier.estimate(0).values
        steps += [rig.tick() for _ in range(100)]
        assert pressed > 5 and steps[-1].external.wrench[2] == pytest.approx(pressed, rel=0.25)
        assert steps[-1].mode is Mode.RUNNING and not rig.monitor.take_alarms()
        np.testing.assert_array_equal(rig.identifier.estimate(0).values, known)
        rig.monitor.stop(0.0)
        fallback = [rig.tick() for _ in range(50)]
        assert rig.target.tool_wrench()[2] < 0.3 * pressed and fallback[-1].external
    with BagRecorder(tmp_path / "bag", gantry) as recorder:
        for step in steps:
            recorder.write(step)
    met = next(step.measurement.stamp for step in steps if step.touch)
    for log in (read_log(tmp_path / "bag", gantry), as_log(gantry, steps)):
        assert [round(met - each.time[-1], 1) for each in to_segments(log, gantry)] == [0.5]


def test_a_push_from_the_side_stops_it(gantry):
    with closing(InProcessRig(gantry, WORN.plus(fx.Push(force=(60.0, 0, 0), start=4.0)))) as rig:
        steps = press(rig, gantry, 4.2)
        assert steps[399].mode is Mode.RUNNING and steps[399].touch
        assert steps[-1].mode is Mode.FALLBACK and "collision" in rig.monitor.reason


def test_the_arming_test_is_gentle_at_a_surface_and_not_repeated_there(gantry, monkeypatch):
    monkeypatch.setattr(type(gantry), "without_collisions", lambda robot: robot)  # for the rig
    pose = np.array([0.0, 0.0, -0.09])
    with closing(HardwareRig(gantry, WORN, Driver.of(gantry), 0, pose)) as rig:
        forces = []
        rig.run(0.4)
        rig.monitor.test_and_arm(rig.now)
        rig.run(
            10.0, lambda: forces.append(rig.target.tool_wrench()[2]) or not rig.monitor.is_testing
        )
        assert rig.monitor.verdict.ok and 0 < max(forces) < 30, rig.monitor.verdict
        rig.monitor.stop(rig.now)
        rig.monitor.reset(rig.now)
        rig.run(0.2)
        rig.monitor.test_and_arm(rig.now)
        assert rig.monitor.mode is Mode.RUNNING
