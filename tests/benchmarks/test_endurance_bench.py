"""The benchmark's own instruments, which have to be able to find fault."""

import mmap
import os
from dataclasses import replace

import numpy as np
import pytest

from nextstate.control.model import Model
from nextstate.control.model_files import load_model
from nextstate.core.errors import InputError
from nextstate.core.ticks import Measurement, Mode, State, Step
from nextstate.logs.recorder import BagRecorder
from nextstate_benchmarks.suites.endurance.bad_models import GOOD, WILD, write_models
from nextstate_benchmarks.suites.endurance.bags import open_bags
from nextstate_benchmarks.suites.endurance.fault_run import schedule
from nextstate_benchmarks.suites.endurance.faults import FAULTS
from nextstate_benchmarks.suites.endurance.memory import MemoryWatch
from nextstate_benchmarks.suites.endurance.plant import Audit, Link


@pytest.mark.parametrize(
    ("shares", "now", "metric"),
    [
        ([0.1] * 7, 0.01, None),
        ([np.nan] + [0.0] * 6, 0.01, "commands_non_finite"),
        ([0.0] * 6 + [-1.01], 1.0, "commands_outside_limits"),
        ([0.3] * 7, 0.01, "commands_too_abrupt"),
    ],
)
def test_the_audit_counts_each_kind_of_bad_command(iiwa, shares, now, metric):
    audit = Audit(iiwa)
    audit.check(np.zeros(7), 0.0)
    audit.check(iiwa.max_effort * shares, now)
    assert +audit.counts == {"commands": 2} | ({metric: 1} if metric else {})


def test_a_link_drops_repeats_and_reorders():
    link, arrived = Link(seed=0), []
    link.delays = lambda tick, _: {0: (), 1: (2,), 2: (0, 0)}.get(tick, (0,))
    for tick in range(5):
        link.send(tick, tick)
        arrived += link.arrivals(tick)
    assert arrived == [2, 2, 1, 3, 4]


def test_every_fault_comes_and_the_nodes_then_live_long():
    assert schedule(1) == list(FAULTS)
    restarts = np.flatnonzero([fault.restarts for fault in schedule(8)])
    assert np.diff(restarts).max() > 0.7 * len(schedule(8))


def test_a_leak_shows_although_its_node_was_restarted():
    watch, leaked = MemoryWatch(), []
    for second in range(10):
        leaked.append(mmap.mmap(-1, 10**6, mmap.MAP_PRIVATE))  # no freed block can serve this
        leaked[-1].write(bytes(10**6))
        watch.sample({"node": os.getpid()}, second)
    watch.sample({"node": os.getppid()}, 10)
    assert watch.summary()["node"]["growth_mb"] > 5


def test_a_bag_that_does_not_open_is_counted(iiwa, tmp_path):
    state, remarks = State(iiwa.home, 0 * iiwa.home), []
    with BagRecorder(tmp_path / "run", iiwa) as recorder:
        for tick in range(5):
            recorder.write(
                Step(Measurement(tick, tick / 100, state), Mode.RUNNING, None, None, state)
            )
    (tmp_path / "run_alarms" / "empty").mkdir(parents=True)
    figures = open_bags(tmp_path / "run", iiwa, remarks)
    assert (figures["bags"], figures["bags_unreadable"], figures["ticks_recorded"]) == (2, 1, 5)
    assert "empty" in remarks[0]


def test_each_damaged_model_is_refused_even_for_one_wrong_digit(iiwa, tmp_path):
    write_models(replace(Model.untrained(iiwa), id=GOOD), iiwa, tmp_path)
    assert [load_model(tmp_path / name, iiwa).id for name in (GOOD, WILD)] == [GOOD, WILD]
    for name in ("cut", "zeroed", "not_a_number", "wrong_digit"):
        with pytest.raises(InputError, match=rf"{name}.model\.json"):
            load_model(tmp_path / "damaged" / name, iiwa)
