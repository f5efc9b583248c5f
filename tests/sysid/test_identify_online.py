"""The estimate that the ROS graph publishes when a load is picked up."""

import numpy as np
import pytest

from nextstate.core.ticks import EpisodePlan
from nextstate.runtime.ros_support import ros_unavailable_reason, start_simulated_rig
from nextstate_benchmarks.suites.identify import payload

MASS = 2.0


@pytest.mark.skipif(bool(ros_unavailable_reason()), reason=str(ros_unavailable_reason()))
def test_the_graph_weighs_a_load_in_about_a_second(iiwa, tmp_path, monkeypatch):
    from nextstate_ros import topics

    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    gap, heard = tmp_path / "gap.yaml", []
    gap.write_text(payload.pick_up_gap(iiwa, 0, MASS, delayed=False).to_yaml())
    rig = start_simulated_rig(iiwa.path, gap, "pybullet")
    try:
        rig._client.listen(topics.ESTIMATE, heard.append)
        rig.run_episode(EpisodePlan(seed=0, duration=9.5), tmp_path / "bag")
    finally:
        rig.close()
    time = iiwa.period * np.array([message.tick for message in heard])
    mass = np.array([message.values[message.names.index("payload.m")] for message in heard])
    seconds, *errors = payload.settling(time, mass, MASS)
    assert seconds < 1.2, errors
