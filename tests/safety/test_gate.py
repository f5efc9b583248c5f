"""Arming, limits, the latch, and the hand-over between monitor and watchdog."""

import math

import numpy as np
import pytest

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.core.ticks import (
    DIRECT,
    EpisodePlan,
    Layers,
    Measurement,
    Mode,
    Outcome,
    Proposal,
    State,
)
from nextstate.robot.robot import Robot
from nextstate.robot.spec.robot import CommandSpec
from nextstate.robot.spec.safety import SafetySpec
from nextstate.runtime.in_process import InProcessRig
from nextstate.safety.limits import Limits
from nextstate.safety.monitor import Monitor
from nextstate.safety.watchdog import Watchdog
from nextstate.sim.gaps.gap import demo_gap

KINDS = ("effort", "velocity", "position")
ZERO = np.zeros(7)


def variant(robot, kind="effort", **safety):
    gains = {"stiffness": 2000.0, "damping": 60.0}
    changes = {
        "command": CommandSpec(kind=kind),
        "safety": SafetySpec(**safety),
        "joints": [joint.model_copy(update=gains) for joint in robot.spec.joints],
    }
    return Robot(robot.spec.model_copy(update=changes), robot.description, robot.path)


class Bench:
    """A monitor and a watchdog beside a robot that is clamped wherever the test puts it."""

    def __init__(self, robot, load=0.0):
        self.robot, self.monitor, self.watchdog = robot, Monitor(robot), Watchdog(robot)
        self.state, self.tick = State(robot.home, ZERO), 0
        self.command = robot.servo.command(robot.dynamics.gravity(robot.home) + load, self.state)

    @property
    def now(self):
        return self.tick * self.robot.period

    def run(self, ticks=1, states=True, proposals=True, monitor=True):
        """What the monitor and the watchdog sent on the last tick."""
        for _ in range(ticks):
            self.tick += 1
            measurement, step = Measurement(self.tick, self.now, self.state), None
            if states:
                self.watchdog.on_measurement(measurement, self.now)
            if monitor and states:
                self.monitor.on_measurement(measurement, self.now)
            if monitor and states and proposals:
                proposal = Proposal(measurement, self.state, self.command)
                step = self.monitor.on_proposal(proposal, self.now)
            if monitor:
                step = self.monitor.on_timer(self.now) or step
                self.watchdog.on_heartbeat(self.monitor.mode, step and step.command, self.now)
            rescue = self.watchdog.on_timer(self.now)
        return step and step.command, rescue

    def armed(self):
        self.run()
        assert self.monitor.arm(self.now).ok
        self.run(70)
        return self


def test_arming_is_refused_with_the_reason(iiwa):
    bench = Bench(iiwa)
    assert "no joint states" in bench.monitor.arm(0.0).message
    assert bench.run(proposals=False) == (None, None)
    assert "no proposal" in bench.monitor.arm(bench.now).message
    bench.state = State(iiwa.upper + 0.1, ZERO)
    assert bench.run(30) == (None, None)
    assert "joint_1 is at 3.06" in bench.monitor.arm(bench.now).message
    bench.state = State(iiwa.home, ZERO)
    bench.run(30)
    assert "stale" in bench.monitor.arm(bench.now + 1).message
    assert bench.monitor.arm(bench.now).ok


@pytest.mark.parametrize("kind", KINDS)
def test_arming_blends_in_from_holding_the_pose(iiwa, kind):
    robot = variant(iiwa, kind)
    bench = Bench(robot, load=0.5)
    # A servo's gains may be a guess, so it gets no lead for its load until one is known.
    still = {"effort": Bench(robot).command, "velocity": ZERO, "position": robot.home}[kind]
    bench.run()
    bench.monitor.arm(bench.now)
    shares = np.array([(bench.run()[0] - still) / (bench.command - still) for _ in range(55)])
    assert abs(shares[0]).max() < 0.01 and abs(np.diff(shares, axis=0)).max() < 0.05
    np.testing.assert_allclose(shares[-1], 1.0)


def test_stop_latches_and_reset_keeps_the_load_up(iiwa):
    bench = Bench(iiwa, load=5.0).armed()
    assert not bench.monitor.reset(bench.now).ok
    bench.monitor.stop(bench.now)
    carried, bench.command = bench.command, ZERO
    np.testing.assert_allclose(bench.run(30)[0], carried)
    assert "reset first" in bench.monitor.arm(bench.now).message
    assert bench.monitor.reset(bench.now).ok and bench.monitor.mode is Mode.DISARMED
    command, rescue = bench.run(30, proposals=False)
    np.testing.assert_allclose(command, carried)
    assert rescue is None
    bench.run()
    assert bench.monitor.arm(bench.now).ok
    np.testing.assert_allclose(bench.run()[0], carried, rtol=0.01)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"command": ZERO + math.nan}, "not finite"),
        ({"command": np.zeros(3)}, "not finite"),
        ({"state": State(ZERO + math.inf, ZERO)}, "not finite"),
        ({"state": State(np.array([0, 0.4, 0, -1, 0, 0.5, 0]), ZERO + 3.5)}, "velocity limit"),
        ({"state": State(ZERO, ZERO)}, "second publisher"),
    ],
)
def test_faults_latch_the_fallback(iiwa, fault, reason):
    bench = Bench(iiwa).armed()
    vars(bench).update(fault)
    assert np.isfinite(bench.run()[0]).all()
    assert bench.monitor.mode is Mode.FALLBACK and reason in bench.monitor.reason
    assert [alarm.kind for alarm in bench.monitor.take_alarms()] == ["fallback"]
    assert bench.monitor.take_alarms() == []


def test_the_position_limit_allows_for_braking(iiwa):
    near = iiwa.upper - 0.15
    assert Limits(iiwa).violation(State(near, ZERO - 1)) is None
    assert "would stop" in Limits(iiwa).violation(State(near, ZERO + 1))


def test_a_backlog_of_proposals_is_stale(iiwa):
    bench = Bench(iiwa).armed()
    old = Measurement(bench.tick, bench.now - 0.3, bench.state)
    step = bench.monitor.on_proposal(Proposal(old, bench.state, bench.command), bench.now)
    assert step.mode is Mode.FALLBACK


@pytest.mark.parametrize("kind", KINDS)
def test_lost_states_ask_for_the_stop_action(iiwa, kind):
    bench = Bench(variant(iiwa, kind)).armed()
    bench.run(20, proposals=False)
    assert "proposals are stale" in bench.monitor.reason and not bench.monitor.danger
    command, rescue = bench.run(20, states=False)
    assert bench.monitor.danger and rescue is None
    np.testing.assert_allclose(command, ZERO if kind == "velocity" else bench.command, atol=1e-9)
    assert not bench.monitor.reset(bench.now).ok


def test_hold_does_not_spring_back_after_lost_states(iiwa):
    bench = Bench(iiwa).armed()
    bench.run(50, states=False)
    bench.state = State(iiwa.home + 0.3, ZERO)
    np.testing.assert_allclose(bench.run(20)[0], iiwa.dynamics.gravity(iiwa.home + 0.3), atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_reset_settles_where_another_controller_left_the_robot(iiwa, kind):
    robot = variant(iiwa, kind)
    bench = Bench(robot).armed()
    bench.run(20, states=False)
    for share in np.linspace(0, 1, 100):
        bench.state = State(robot.home + share, ZERO)
        bench.run()
    assert bench.monitor.reset(bench.now).ok
    still = robot.servo.command(robot.dynamics.gravity(bench.state.position), bench.state)
    np.testing.assert_allclose(bench.run(20)[0], still, atol=1e-6)


@pytest.mark.parametrize("law", ["damp", "zero"])
def test_damp_and_zero_carry_no_weight(iiwa, law):
    bench = Bench(variant(iiwa, fallback=law)).armed()
    bench.monitor.stop(bench.now)
    np.testing.assert_allclose(bench.run(10)[0], ZERO)
    bench.state = State(iiwa.home, ZERO + 0.2)
    power = bench.run(10)[0] @ bench.state.velocity
    assert power < 0 if law == "damp" else power == 0


def test_the_watchdog_and_the_monitor_never_both_send(iiwa):
    bench = Bench(iiwa, load=5.0)
    assert bench.run(30, monitor=False) == (None, None)
    np.testing.assert_allclose(bench.armed().run(15, monitor=False)[1], bench.command)
    bench.monitor = Monitor(iiwa)  # restarted, and knows nothing
    assert bench.run(20)[0] is None and bench.watchdog.active
    for _ in range(20):
        command, rescue = bench.run()
        bench.monitor.watchdog_took_over(bench.now, rescue)
        assert command is None and rescue is not None
    assert bench.monitor.reset(bench.now).ok
    command, rescue = bench.run()
    np.testing.assert_allclose(command, bench.command)
    assert rescue is None and not bench.watchdog.active
    bench.run(20, states=False, monitor=False)
    assert bench.watchdog.active and bench.watchdog.danger


@pytest.mark.parametrize("auto_arm", [False, True])
def test_tick_zero_clears_a_latch_only_in_simulation(iiwa, auto_arm):
    bench = Bench(iiwa)
    bench.monitor = Monitor(iiwa, auto_arm=auto_arm)
    bench.armed().monitor.stop(bench.now)
    bench.tick = -1
    bench.run(5)
    assert bench.monitor.mode is (Mode.RUNNING if auto_arm else Mode.FALLBACK)


@pytest.mark.parametrize("layers", [DIRECT, Layers()])
def test_ordinary_running_is_left_alone(iiwa, layers):
    rig = InProcessRig(iiwa, demo_gap(iiwa, 3))
    steps = list(rig.steps(EpisodePlan(3, duration=3.0, exploration=1.0, layers=layers)))
    rig.close()
    assert rig.planner.outcome is Outcome.COMPLETED
    assert all(np.array_equal(step.command, step.proposed) for step in steps)


@pytest.mark.parametrize(
    ("action", "complaint"),
    [
        ({"kind": "switch_controller", "service": "a/b"}, "name the controller"),
        ({"kind": "trigger", "service": "a b"}, "stop_action.service"),
        ({"kind": "trigger", "service": "brake", "activate": ["x"]}, "belong to"),
    ],
)
def test_a_wrong_stop_action_is_refused(action, complaint):
    with pytest.raises(InputError, match=complaint):
        schema.validate(SafetySpec, {"stop_action": action}, "robot.yaml")


def garbled(rng, values, chance):
    if rng.random() > chance:
        return values
    values = values.copy()
    values[rng.integers(7)] = rng.choice([math.nan, math.inf, -1e300, 1e8, 40.0, -3.0])
    return values[: rng.choice([7, 7, 7, 2, 0])]


@pytest.mark.parametrize("law", ["hold", "damp", "zero"])
@pytest.mark.parametrize("kind", KINDS)
def test_whatever_comes_in_what_leaves_is_safe(iiwa, kind, law):
    robot = variant(iiwa, kind, fallback=law, blend_time=0.05)
    limits, modes = Limits(robot), set()
    for seed in range(6):
        rng, monitor, watchdog = np.random.default_rng(seed), Monitor(robot), Watchdog(robot)
        now, chaos, permitted, latched, last = 0.0, [0.01, 0.1][seed % 2], False, False, None
        for _ in range(400):
            now += rng.choice([0.0, 0.3, -1.0]) if rng.random() < chaos else 0.003
            state = State(*(garbled(rng, rng.normal(x, 0.01), chaos) for x in (robot.home, ZERO)))
            stamp = rng.choice([0.0, math.nan, 1e9]) if rng.random() < chaos else now
            measurement, step = Measurement(rng.integers(3), stamp, state), None
            match rng.choice(list("mmmmmmppppppttttaarrsw")):
                case "m":
                    monitor.on_measurement(measurement, now)
                    watchdog.on_measurement(measurement, now)
                case "p":
                    command = garbled(rng, rng.normal(0, 10.0 ** rng.integers(4), 7), chaos)
                    step = monitor.on_proposal(Proposal(measurement, state, command), now)
                case "t":
                    step = monitor.on_timer(now)
                case "a":
                    permitted |= monitor.arm(now).ok
                case "r":
                    latched &= not monitor.reset(now).ok
                case "s" if rng.random() < 0.3:
                    monitor.stop(now)
                case "w" if permitted and rng.random() < 0.1:
                    monitor.watchdog_took_over(now)
            assert monitor.mode is Mode.FALLBACK or not latched
            latched = monitor.mode is Mode.FALLBACK
            modes.add(monitor.mode)
            sent = step and step.command
            watchdog.on_heartbeat(monitor.mode, sent, now)
            for command in (sent, watchdog.on_timer(now)):
                if command is not None:
                    assert permitted
                    assert ((limits.lowest <= command) & (command <= limits.highest)).all()
            if sent is not None:
                change = abs(sent - (sent if last is None else last))
                assert (change <= limits.max_rate * robot.period + 1e-9).all()
                last = sent
    assert modes - {Mode.CAUTION} == {Mode.DISARMED, Mode.RUNNING, Mode.FALLBACK}


def test_a_tick_that_was_never_reviewed_cannot_undo_the_latch(iiwa):
    bench = Bench(iiwa)
    bench.run(20)
    assert bench.monitor.arm(bench.now).ok
    bench.run(5)
    measurement = Measurement(bench.tick + 1, bench.now + 0.001, bench.state)
    bench.monitor.answer(Proposal(measurement, bench.state, bench.command), bench.now)
    bench.monitor.stop(bench.now)
    bench.tick += 1
    bench.run(3)
    assert bench.monitor.mode is Mode.FALLBACK
