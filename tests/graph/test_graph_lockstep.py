"""The graph, every node a process, against the in-process loop."""

import os
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
from graph_tools import Probe, is_gone, write_model

from nextstate.core.errors import InputError
from nextstate.core.ticks import DIRECT, EpisodePlan, Outcome
from nextstate.runtime.in_process import InProcessRig
from nextstate.runtime.ros_support import start_simulated_rig
from nextstate.sim.gaps.gap import demo_gap


@pytest.fixture(scope="module")
def rigs(iiwa, domain, tmp_path_factory):
    gap = demo_gap(iiwa, 3)
    gap_file = tmp_path_factory.mktemp("a gap") / "1e3: #é.yaml"
    gap_file.write_text(gap.to_yaml())
    over_ros, in_process = (
        start_simulated_rig(iiwa.path, gap_file, "pybullet"),
        InProcessRig(iiwa, gap),
    )
    yield over_ros, in_process
    over_ros.close()
    in_process.close()


def run_on_both(rigs, plan, folder):
    ours, theirs = (rig.run_episode(plan, folder / rig.transport) for rig in rigs)
    assert ours.outcome is theirs.outcome
    for signal in ("time", "position", "velocity", "command", "reference"):
        np.testing.assert_array_equal(getattr(ours.log, signal), getattr(theirs.log, signal))
    return ours


@pytest.mark.parametrize(
    "plan",
    [
        EpisodePlan(seed=1, duration=1.48, exploration=1.0),  # ends on a tick with an Estimate
        EpisodePlan(seed=2, duration=0.5, layers=DIRECT),
    ],
)
def test_an_episode_is_the_same_bit_for_bit(rigs, plan, tmp_path):
    episode = run_on_both(rigs, plan, tmp_path)
    assert episode.outcome is Outcome.COMPLETED
    assert episode.log.time[-1] == pytest.approx(plan.duration, abs=0.02)


def test_a_model_has_the_same_effect_and_can_be_taken_out(rigs, iiwa, tmp_path):
    write_model(tmp_path / "model", iiwa)
    commands = {}
    for name, folder in (("with", tmp_path / "model"), ("without", None)):
        for rig in rigs:
            rig.load_model(folder)
        commands[name] = run_on_both(rigs, EpisodePlan(duration=0.3), tmp_path / name).log.command
    assert np.abs(commands["with"] - commands["without"]).max() > 1e-3


def test_a_stopped_node_only_delays_the_result(rigs, tmp_path):
    sysid = next(p for p in map(psutil.Process, rigs[0].pids) if "sysid" in p.cmdline()[1])
    sysid.suspend()
    threading.Timer(1.0, sysid.resume).start()
    assert run_on_both(rigs, EpisodePlan(duration=0.4), tmp_path).outcome is Outcome.COMPLETED


def test_ctrl_c_cancels_the_episode_and_the_next_one_is_unharmed(rigs, tmp_path, monkeypatch):
    rig = rigs[0]

    def interrupt(request):
        while not rig._ask("recorder", request).ticks:
            rig._client.pause(0.02)
        requests.append(request)
        raise KeyboardInterrupt

    requests = []
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(rig, "_follow", interrupt)
        rig.run_episode(EpisodePlan(duration=60.0), tmp_path / "cancelled")
    assert rig._follow(requests[0]) is Outcome.INTERRUPTED
    assert run_on_both(rigs, EpisodePlan(duration=0.3), tmp_path).outcome is Outcome.COMPLETED


def test_an_existing_bag_is_not_overwritten(rigs, tmp_path):
    (tmp_path / "mine").write_text("data")
    with pytest.raises(InputError, match="already exists"):
        rigs[0].run_episode(EpisodePlan(duration=0.1), tmp_path)


def test_the_graph_keeps_out_of_the_environments_domain(rigs):
    for pid in rigs[0].pids:
        variables = psutil.Process(pid).environ()
        assert variables["ROS_DOMAIN_ID"] != os.environ["ROS_DOMAIN_ID"]
        assert variables["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
    with Probe() as probe:
        assert not probe.wait_until(lambda: len(probe.node.get_node_names()) > 1, 1.0)


def test_the_nodes_use_only_loopback_sockets_and_no_shared_memory(rigs):
    for node in map(psutil.Process, rigs[0].pids):
        assert {socket.laddr.ip for socket in node.net_connections("udp")} == {"127.0.0.1"}
        assert "/dev/shm/fast" not in Path(f"/proc/{node.pid}/maps").read_text()


def test_no_node_has_loaded_torch(rigs):
    assert len(rigs[0].pids) == 7
    for pid in rigs[0].pids:
        libraries = Path(f"/proc/{pid}/maps").read_text()
        assert "librcl" in libraries
        assert "libtorch" not in libraries


def test_a_dead_node_is_reported_and_closing_ends_the_rest(rigs, tmp_path):
    rig = rigs[0]
    nodes = [psutil.Process(pid) for pid in rig.pids]
    next(node for node in nodes if "sysid" in node.cmdline()[1]).kill()
    with pytest.raises(InputError, match="sysid_node was killed"):
        rig.run_episode(EpisodePlan(duration=1.0), tmp_path / "bag")
    rig.close()
    assert all(map(is_gone, nodes))
    assert rig.peak_memory_bytes > 0
