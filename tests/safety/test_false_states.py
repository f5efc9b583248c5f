"""States that are not the robot's must not move it."""

import numpy as np
import pytest

from nextstate.core.ticks import Measurement, Mode, Proposal, State
from nextstate.robot.robot import load_robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.safety.inputs.joint_states import JointStateAssembler
from nextstate.safety.monitor import Monitor
from nextstate.safety.watchdog import Watchdog
from nextstate.sim.gaps.gap import Gap

FAULT = 150  # tick


@pytest.mark.parametrize(
    ("name", "every", "guard", "velocities"),
    [
        ("xarm6", 1000, "monitor", True),
        ("xarm6", 10, "watchdog", True),
        ("iiwa", 10, "monitor", True),
        ("iiwa", 10, "monitor", False),
        ("iiwa", 1, "watchdog", True),
    ],
)
def test_a_publisher_of_zeros_does_not_move_the_arm(name, every, guard, velocities):
    robot = load_robot(name)
    rig, monitor, watchdog = InProcessRig(robot, Gap()), Monitor(robot), Watchdog(robot)
    assembler, zero, path = JointStateAssembler(robot), 0 * robot.home, []
    rig.target.reset(0)
    for tick in range(FAULT + 120):
        now, true, command = tick * robot.period, rig.target.measure(), None
        rival = [(now - 0.003, State(zero, zero))] * (tick >= FAULT and (tick - FAULT) % every == 0)
        for time, state in [*rival, (now, true)]:
            speeds = state.velocity if velocities or tick == 0 else []
            assembler.add(1000 + time, robot.joints, state.position, speeds, [], time)
            for each in (monitor, watchdog):
                each.on_measurement(assembler.take(tick), time)
        if tick < FAULT or guard == "monitor":
            proposal = rig.controller.propose(rig.planner.desire(assembler.take(tick)))
            step = monitor.on_proposal(proposal, now)
            rig.planner.on_step(step)
            rig.controller.on_step(step)
            watchdog.on_heartbeat(step.mode, command := step.command, now)
        assert tick or monitor.arm(now).ok
        assert tick >= FAULT or monitor.mode is Mode.RUNNING
        rescue = watchdog.on_timer(now)
        rig.target.step(command if rescue is None else rescue)
        path.append(true.position)
    rig.close()
    assert watchdog.active if guard == "watchdog" else "jumped" in monitor.reason
    assert np.abs(path[FAULT:] - path[FAULT]).max() < 0.12
    assert watchdog.danger if guard == "watchdog" else monitor.danger


@pytest.mark.parametrize("offset", [0.25, 0.8])
def test_a_jump_that_lasts_is_adopted_without_a_pull_toward_either_pose(iiwa, offset):
    monitor, zero = Monitor(iiwa, auto_arm=True), np.zeros(7)
    before, after = (iiwa.dynamics.gravity(iiwa.home + shift) for shift in (0, offset))
    for tick in range(70):
        state = State(iiwa.home + offset * (tick >= 30), zero)
        measurement = Measurement(tick, tick / 100, state)
        command = monitor.on_proposal(Proposal(measurement, state, before), tick / 100).command
        if tick < 40:
            np.testing.assert_allclose(command, before, atol=1e-6)
    np.testing.assert_allclose(command, after, atol=1e-6)
    assert monitor.mode is Mode.FALLBACK and monitor.danger
