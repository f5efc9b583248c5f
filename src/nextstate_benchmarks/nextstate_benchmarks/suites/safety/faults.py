"""Faults that begin while the arm moves, or while it holds a pose."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

from nextstate.core.ticks import EpisodePlan
from nextstate_benchmarks.suites.safety.arms import Draw
from nextstate_benchmarks.suites.safety.rig import Driver, HardwareRig

_ONE_ENCODER = ("frozen_encoder", "frozen_encoder_at_zero_speed")
FAULTS = ("frozen_states", *_ONE_ENCODER, "frozen_at_rest", "flipped_sign", "queue", "stop")
_WATCHED = 4.0  # s
_QUEUE_PACE = 0.7


@dataclass(frozen=True)
class FaultOutcome:
    """What came of one."""

    travel: float  # rad from where the arm would be, or was when it lost control, to its rest
    is_braked: bool
    reason: str


def try_fault(case: Draw, fault: str, seed: int) -> FaultOutcome | None:
    """None if the arm lost control before the fault."""
    rng, driver = np.random.default_rng([seed, 0xFA1]), Driver.of(case.robot)
    driver.differences = not case.has_velocities
    every = tuple(range(len(case.robot.joints)))
    with closing(HardwareRig(case.robot, case.gap, driver, seed, case.robot.home)) as rig:
        rig.arm()
        if fault == "frozen_at_rest":
            rig.run(1.0)
            driver.frozen = every
        rig.planner.begin(EpisodePlan(seed))
        if fault != "frozen_at_rest":
            rig.run(rng.uniform(3.0, 4.0))
        if not rig.monitor.mode.in_control:
            return None
        start, joint = len(rig.path) - 1, int(rng.choice(every))
        match fault:
            case "frozen_states":
                driver.frozen = every
            case _ if fault in _ONE_ENCODER:
                driver.frozen, driver.reads_still = (joint,), fault != "frozen_encoder"
            case "flipped_sign":
                driver.commands[joint, joint] = -1.0
            case "queue":
                driver.pace = _QUEUE_PACE
            case "stop":
                rig.monitor.stop(rig.now)
        if fault in (*_ONE_ENCODER, "queue"):  # the other joints go on with the task meanwhile
            rig.run(_WATCHED, lambda: not rig.monitor.mode.in_control)
            noticed = len(rig.path) - 1
        rig.run(_WATCHED, lambda: rig.monitor.danger)
        rig.run(0.05)
        path = np.array(rig.path)
        travel = rig.travel(noticed if fault in (*_ONE_ENCODER, "queue") else start)
        if fault in _ONE_ENCODER:
            travel = max(travel, float(np.abs(path[start:, joint] - path[start, joint]).max()))
        return FaultOutcome(travel, bool(rig.monitor.danger), rig.monitor.reason)
