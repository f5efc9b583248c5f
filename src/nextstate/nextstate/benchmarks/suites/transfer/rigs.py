"""The in-process loop with another method in the inverse model's place."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import numpy as np

from nextstate.benchmarks.suites.transfer.oracle import Oracle
from nextstate.control.model import Model
from nextstate.engines.gap import Gap
from nextstate.loop.in_process import InProcessRig
from nextstate.loop.parts import Controller
from nextstate.policies.prediction import IdentifiedPredictor
from nextstate.robot.robot import Robot
from nextstate.ticks import Estimate, Step, Timing


@dataclass(frozen=True)
class Setting:
    """One target."""

    robot: Robot
    gap: Gap
    engine: str


class _NoIdentifier:
    names: tuple[str, ...] = ()

    def load_model(self, model: Model | None) -> None:
        pass

    def on_step(self, step: Step) -> None:
        pass

    def estimate(self, tick: int) -> Estimate:
        return Estimate(tick, "", np.empty(0), np.empty(0), Timing())

    def close(self) -> None:
        pass


@contextmanager
def rig_for(setting: Setting, controller: Controller | None = None) -> Iterator[InProcessRig]:
    """The whole stack, or with a controller the same planner and monitor around that."""
    with closing(InProcessRig(setting.robot, setting.gap, setting.engine)) as rig:
        if controller is not None:
            _install(rig, controller)
        yield rig


@contextmanager
def oracle_rig(setting: Setting) -> Iterator[InProcessRig]:
    """The oracle also predicts through the delay with the true target."""
    with rig_for(setting) as rig:
        oracle = Oracle(setting.robot, setting.gap, setting.engine, rig.target)
        _install(rig, oracle)
        rig.planner.predictor = IdentifiedPredictor(oracle.simulator)
        yield rig


def _install(rig: InProcessRig, controller: Controller) -> None:
    rig.controller.close()
    rig.identifier.close()
    rig.controller, rig.identifier = controller, _NoIdentifier()
