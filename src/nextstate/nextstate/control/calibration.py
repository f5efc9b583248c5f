"""Where the change detector's ranges start, as a model stores it."""

from pydantic import NonNegativeInt, PositiveFloat

from nextstate.core.schema import Schema

_ENOUGH_TO_STOP = 30.0  # s


class Calibration(Schema):
    """The error signals on held-out data."""

    # Shape (C, J): each signal's peak when all is well. Format version 1 has one more row on top.
    scales: list[list[PositiveFloat]]
    threshold: PositiveFloat | None = None  # only in format version 1, whose checksum covers it
    episodes: NonNegativeInt
    episode_seconds: PositiveFloat  # on average
    false_alarm_rate: PositiveFloat | None = None  # like ``threshold``
    covariance: list[list[float]] | None = None  # shape (J, J), for the test for added delay

    @property
    def seconds(self) -> float:
        """Of held-out data."""
        return self.episodes * self.episode_seconds

    @property
    def may_stop(self) -> bool:
        """Whether there was enough data to let the detector stop the robot."""
        return self.seconds >= _ENOUGH_TO_STOP

    def describe(self) -> str:
        """In words."""
        power = "may stop the robot" if self.may_stop else "never stops the robot"
        return f"calibrated on {self.seconds:.3g} s of held-out data; {power}"
