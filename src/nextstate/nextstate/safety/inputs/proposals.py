"""The stack's proposals as the monitor sees them."""

import math

from nextstate.core.arrays import Array
from nextstate.core.ticks import Measurement, Proposal
from nextstate.robot.robot import Robot
from nextstate.safety.inputs.objects import stale_pose
from nextstate.safety.inputs.skew import ClockSkew
from nextstate.safety.limits import Limits


class ProposalFeed:
    """Knows whether the latest proposal is usable and fresh. ``now`` is in s on a steady clock."""

    def __init__(self, robot: Robot, limits: Limits, skew: ClockSkew) -> None:
        self._robot, self._limits, self._skew = robot, limits, skew
        self._received, self._stamp = -math.inf, math.nan
        self._flaw: str | None = (
            "no proposal has arrived. A graph that has just started needs some seconds"
        )

    def add(
        self, proposal: Proposal, own: Measurement | None, in_control: bool, now: float
    ) -> None:
        """``own`` is the monitor's latest state."""
        state, usable = proposal.measurement.state, self._limits.is_usable
        if proposal.measurement.stamp != self._stamp:
            self._received, self._stamp = now, proposal.measurement.stamp
        stamp = self._skew.own_stamp(proposal.measurement, in_control)
        late = own.stamp - stamp if own else 0.0
        self._flaw = None
        if not (usable(proposal.command) and usable(state.position) and usable(state.velocity)):
            self._flaw = "the proposal is not finite"
        elif not late <= self._limits.max_age:
            self._flaw = f"the proposal answers a state that is {late:.2f} s old"
        elif state.base is not None and state is not (own and own.state):
            self._flaw = self._limits.violation(state)  # only a proposal has the base
        else:
            self._flaw = stale_pose(proposal.measurement, self._robot)

    def age(self, now: float) -> float:
        """Seconds since the last new one."""
        return abs(now - self._received)

    def problem(self, now: float, velocity: Array) -> str | None:
        """Why the stack must not have a robot that moves this fast."""
        if not self._flaw and self._limits.is_overdue(age := self.age(now), velocity):
            return f"the proposals are stale ({age:.2f} s old)"
        return self._flaw
