"""Which rows a robot gets."""

from typing import Protocol

from nextstate.control.model import Model
from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.estimation.noise import Noise
from nextstate.robot.robot import Robot
from nextstate.sysid.rows.innovations import InnovationRows
from nextstate.sysid.rows.servo import ServoRows
from nextstate.sysid.rows.unknowns import Unknowns


class RowSource(Protocol):
    """A row is the slope by each unknown, and then an error of unit variance."""

    caution: float  # how many rows are worth an independent one
    has_jumped: bool  # whether the robot seems to have changed at a stroke

    def restart(self) -> None:
        """After a gap in the data, or a sudden change in the robot."""

    def use(self, values: Array, best: Array, deviations: Array) -> None:
        """Linearise about ``values`` from now on, and judge the noise by what ``best`` leaves."""

    def add(self, measured: State, commands: Array, noise: Noise) -> Array | None:
        """Take a tick's end, and the commands up to it, shape (H, J) and newest first."""


def make_rows(robot: Robot, unknowns: Unknowns, model: Model, offline: bool = False) -> RowSource:
    """Of the model, only the network and the noise are used.

    ``offline`` rows have an instrument for each slope in front, where the slopes need one.
    """
    if robot.servo.is_identity:
        return InnovationRows(robot, unknowns, model, offline)
    return ServoRows(robot, unknowns, model, offline)
