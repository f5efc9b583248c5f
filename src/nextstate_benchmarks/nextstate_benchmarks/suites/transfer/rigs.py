"""The in-process loop with another method in the inverse model's place."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from nextstate.demo.baseline import install
from nextstate.policy.prediction import IdentifiedPredictor
from nextstate.robot.robot import Robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.runtime.parts import Controller
from nextstate.sim.gaps.gap import Gap
from nextstate_benchmarks.suites.transfer.oracle import Oracle


@dataclass(frozen=True)
class Setting:
    """One target."""

    robot: Robot
    gap: Gap
    engine: str


@contextmanager
def rig_for(
    setting: Setting, controller: Controller | None = None, lead: float = 0.0
) -> Iterator[InProcessRig]:
    """The whole stack, or with a controller the same planner and monitor around that.

    ``lead`` is the controller's preview of a tracker's reference, in s.
    """
    with closing(InProcessRig(setting.robot, setting.gap, setting.engine)) as rig:
        if controller is not None:
            install(rig, setting.robot, controller, lead)
        yield rig


@contextmanager
def oracle_rig(setting: Setting) -> Iterator[InProcessRig]:
    """The oracle also predicts through the delay with the true target."""
    with rig_for(setting) as rig:
        oracle = Oracle(setting.robot, setting.gap, setting.engine, rig.target)
        install(rig, setting.robot, oracle)
        rig.planner.predictor = IdentifiedPredictor(oracle.simulator)
        yield rig
