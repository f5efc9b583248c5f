"""Retrying the stop action, and cancelling an episode."""

from types import SimpleNamespace

import numpy as np
import pytest
from graph_tools import Probe, write_robot
from std_srvs.srv import Trigger

from nextstate.core.ticks import EpisodePlan, Layers
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps.gap import Gap
from nextstate_monitor.stop_action import StopCaller
from nextstate_policy.episodes import Episodes


def test_a_refused_stop_action_is_reported_and_retried_until_it_succeeds(tmp_path):
    action = {"kind": "trigger", "service": "brake"}
    calls = []

    def brake(_, answer):
        calls.append(answer)
        answer.success, answer.message = len(calls) > 1, "busy"
        return answer

    with Probe() as probe:
        node = probe.node
        node.robot = write_robot(tmp_path, safety={"stop_action": action})
        node.settings = SimpleNamespace(simulated=False)
        node.create_service(Trigger, "brake", brake)
        stop = StopCaller(node)
        probe.until(lambda: stop.call("test") or "busy" in (stop.failure or ""))
        assert stop.is_unfinished
        probe.until(lambda: stop.call("test") or not stop.is_unfinished)
        probe.pause(0.6)
        count = len(calls)
        stop.call("test")
        probe.pause(0.1)
        assert stop.failure is None and len(calls) == count
        stop.rearm()
        probe.until(lambda: stop.call("test") or len(calls) > count)


@pytest.mark.parametrize("own", [True, False])
def test_only_its_own_client_cancels_an_episode(iiwa, own):
    rig = InProcessRig(iiwa, Gap())
    rig.target.reset(0)
    episodes = Episodes(rig.planner, resettable=False, allowed=Layers())
    episodes.request(7, EpisodePlan(duration=10.0))
    for _ in range(150):
        rig.tick()
    episodes.cancel(7 if own else 8)
    episodes.request(7, EpisodePlan(duration=10.0))  # a late repeat must not start it again
    speeds = [np.abs(rig.tick().measurement.state.velocity).max() for _ in range(150)]
    rig.close()
    assert episodes.label == (7, "interrupted" if own else "")
    assert (max(speeds[100:]) < 0.05) == own
