"""What a timed robot reports. It needs no ROS."""

from dataclasses import dataclass

from nextstate.core.arrays import Array


@dataclass(frozen=True)
class RoundTrips:
    """One entry for each joint state that a robot published."""

    published: Array  # s, on the clock of ``time.monotonic``
    latency: Array  # s until the command that answered it arrived; infinite if none did
    is_real_time: bool  # whether the system granted real-time priority
