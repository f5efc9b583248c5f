"""The change detector's calibration, as a model stores it."""

from pydantic import Field, NonNegativeInt, PositiveFloat

from nextstate.schema import Schema

_TRUSTED_RATE = 0.05


class Calibration(Schema):
    """A conformal threshold, and what the held-out episodes behind it allow one to claim."""

    scales: list[list[PositiveFloat]]  # shape (C, J): each error signal's size when all is well
    threshold: PositiveFloat
    episodes: NonNegativeInt
    episode_seconds: PositiveFloat
    false_alarm_rate: float = Field(gt=0.0, le=1.0)  # per episode, at most

    @property
    def false_alarms_per_hour(self) -> float:
        """At most this many episodes in an hour of running are expected to raise one."""
        return self.false_alarm_rate * 3600 / self.episode_seconds

    @property
    def may_stop(self) -> bool:
        """Whether there was enough data to let the detector stop the robot."""
        return self.false_alarm_rate <= _TRUSTED_RATE

    def describe(self) -> str:
        """The claim in words."""
        basis = f"{self.episodes} held-out episode(s) of {self.episode_seconds:g} s"
        if not self.episodes:
            return "too little held-out data to bound false alarms"
        return (
            f"at most {100 * self.false_alarm_rate:.2g} % false alarms per episode "
            f"({self.false_alarms_per_hour:.0f} per hour), from {basis}"
        )
