"""Nothing moves unasked: what a tracker wants of a robot that stays where it is."""

from contextlib import closing

import numpy as np
import pytest

from nextstate.core.ticks import EpisodePlan, Layers, Measurement, Mode, State, Step
from nextstate.policy.planner import Planner
from nextstate.sim.engine import make_engine
from nextstate_bringup import arguments
from nextstate_policy.episodes import Episodes
from nextstate_ros.settings import Settings

HERE, THERE = np.full(7, 0.5), np.full(7, -0.4)


class Loop:
    def __init__(self, source):
        self.planner = Planner(source)
        self.episodes = Episodes(self.planner, resettable=False, allowed=Layers())
        self._period, self._tick = source.robot.period, 0

    def references(self, pose, mode, ticks):
        wanted = []
        for _ in range(ticks):
            self._tick += 1
            state = State(pose, np.zeros(7))
            measurement = Measurement(self._tick, self._period * self._tick, state)
            wanted.append(self.planner.desire(measurement).reference.position)
            self.planner.on_step(Step(measurement, mode, None))
        return np.array(wanted)

    def travel_when_armed_at(self, pose):
        self.references(pose, Mode.DISARMED, 3)
        return np.abs(self.references(pose, Mode.RUNNING, 100) - pose).max()


@pytest.fixture
def loop(iiwa):
    with closing(make_engine("pybullet", iiwa)) as source:
        yield Loop(source)


def test_only_a_simulation_exercises_by_default():
    def exercises(target, **given):
        return arguments.resolve(target, {"robot": "iiwa", **given})[0].exercises

    assert exercises("sim") and not exercises("sim", task="hold")
    assert exercises("hardware", task="exercise") and not exercises("hardware")
    assert Settings(simulated=True).exercises and not Settings().exercises  # a node on its own


def test_holding_keeps_the_very_pose_of_each_arming(loop):
    loop.planner.hold()
    assert loop.travel_when_armed_at(HERE) == 0
    assert np.all(loop.references(HERE + 0.05, Mode.RUNNING, 20) == HERE)  # when pushed, too
    assert loop.travel_when_armed_at(THERE) == 0


@pytest.mark.parametrize("ending", ["completed", "interrupted", "cancelled", "crashed"])
def test_a_client_gets_its_motion_and_leaves_none_behind(loop, ending, monkeypatch):
    loop.planner.hold()
    loop.references(HERE, Mode.RUNNING, 3)
    loop.episodes.request(7, EpisodePlan(duration=3.0 if ending == "completed" else 60.0))
    assert np.abs(loop.references(HERE, Mode.RUNNING, 300) - HERE).max() > 0.1
    if ending == "cancelled":
        loop.episodes.cancel(7)
    if ending == "crashed":
        monkeypatch.setattr("nextstate_ros.claim.LEASE", 0.0)
        assert loop.episodes.abandon_if_orphaned()
    if ending != "interrupted":
        coasting = loop.references(HERE, Mode.RUNNING, 150)
        assert np.abs(np.diff(coasting, axis=0)).max() < 0.02
        assert np.ptp(coasting[-20:], axis=0).max() < 1e-3
    assert loop.travel_when_armed_at(THERE) == 0


def test_a_client_that_attaches_before_arming_ends_the_exercise(loop):
    loop.episodes.request(0, EpisodePlan())
    assert loop.travel_when_armed_at(HERE) == 0
