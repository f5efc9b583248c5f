"""The sections of a recipe that set up learning, the reward and the starts of episodes."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from nextstate.core.schema import Schema


class PpoSettings(Schema):
    """Proximal policy optimisation."""

    robots: int = Field(64, ge=1, le=16384)  # that are simulated together
    horizon: int = Field(32, ge=2, le=16384)  # ticks of each robot between updates
    batch: int = Field(512, ge=2)
    epochs: PositiveInt = 5
    discount: float = Field(0.99, gt=0.0, lt=1.0)
    learning_rate: PositiveFloat = 1e-3  # the most; it drops to keep updates near ``step_size``
    step_size: PositiveFloat = 0.02  # the KL divergence that an update aims for
    noise: PositiveFloat = 0.5  # of the action, at first
    layers: list[PositiveInt] = Field([64, 64], min_length=1)

    @model_validator(mode="after")
    def _check_batch(self) -> "PpoSettings":
        if (self.robots * self.horizon) % self.batch:
            raise ValueError(
                f"batch: got {self.batch}. Accepted: a divisor of robots times horizon, "
                f"{self.robots * self.horizon}"
            )
        return self


class RewardSettings(Schema):
    """The task's reward, or the user's, less these weights times what they name."""

    function: str | None = None  # file.py:function or module:function
    action_rate: NonNegativeFloat = 0.0  # the squared change of the action
    jerk: NonNegativeFloat = 0.0  # the squared jerk of the joints, in rad/s^3
    energy: NonNegativeFloat = 0.0  # J that the motors give or take in a tick
    limits: NonNegativeFloat = 0.0  # rad by which joints are in the outer tenths of their ranges
    overspeed: NonNegativeFloat | None = None  # the share of max_velocity beyond 70 % of it
    tilt: NonNegativeFloat = 0.0  # the squared angle of the base from upright
    wobble: NonNegativeFloat | None = None  # the base's squared rates of roll and pitch
    bounce: NonNegativeFloat | None = None  # its squared vertical speed
    pose: NonNegativeFloat | None = None  # the joints' squared distance from home
    drag: NonNegativeFloat | None = None  # m/s of feet along the ground, fading as they rise
    fall: NonNegativeFloat = 0.0  # once, on falling
    speed: NonNegativeFloat = 0.0  # the one that adds: m/s along x
    top_speed: PositiveFloat | None = None  # m/s beyond which running earns no more


class StartSettings(Schema):
    """The most that an episode starts away from rest. Most start much nearer."""

    position: NonNegativeFloat = 0.0  # rad, beyond the task's own start noise
    velocity: NonNegativeFloat = 0.0  # rad/s
    base_velocity: NonNegativeFloat = 0.0  # m/s and rad/s
    forward: NonNegativeFloat = 0.0  # m/s along x
