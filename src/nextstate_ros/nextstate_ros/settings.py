"""The nodes' parameters. Each node declares the ones that it reads, and none can change later.

The launch files import this, so it needs only the standard library.
"""

from dataclasses import dataclass, field, fields
from typing import Any


def _parameter(default: object, description: str) -> Any:
    return field(default=default, metadata={"description": description})


@dataclass(frozen=True)
class Settings:
    """The nodes' parameters, and which nodes there are. The defaults are safe for hardware."""

    robot: str = _parameter("", "A shipped robot's name, or a robot file.")
    simulated: bool = _parameter(False, "The robot is sim_bridge: arm at once, stop nothing real.")
    lockstep: bool = _parameter(False, "Each tick waits for the last, and no timeout runs.")
    model: str = _parameter("", "A model folder. Empty starts from the description alone.")
    adapt: str = _parameter(
        "on", "on applies the corrections, shadow only reports them, and off computes none."
    )
    task: str = _parameter(
        "", "What a tracker does when armed: hold, or exercise. Empty exercises only a simulation."
    )
    seed: int = _parameter(0, "From 0. Draws the task, the sensor noise and the demo gap.")
    engine: str = _parameter("", "The target: pybullet, mujoco or gazebo. Empty takes the source.")
    gap: str = _parameter("none", "How the target differs: none, demo, or a gap file.")
    start: str = _parameter(
        "active", "active, or passive: a legged robot lies or hangs, and waits to be stood up."
    )
    window: bool = _parameter(False, "Show the simulator's window.")
    paused: bool = _parameter(False, "Stand still until a client asks for an episode.")
    record: str = _parameter("", "A new folder for a bag of the whole run. Empty records none.")
    alarms: str = _parameter("", "The folder that gets a bag for each alarm. Empty saves none.")
    priority: int = _parameter(
        20, "The control loop's real-time priority, 1 to 98. 0 asks for none."
    )
    cpus: str = _parameter(
        "", "The CPUs that the control loop keeps to, such as 2,3. Empty is all."
    )
    layout: str = _parameter("separate", "separate, or single: the control path in one process.")
    cameras: bool = _parameter(False, "The robot has cameras, which a simulation has to render.")
    encoder: bool = _parameter(False, "A camera finds one of the scene's objects.")

    @property
    def exercises(self) -> bool:
        """Whether a tracker moves at random when armed. A real robot does so only if asked."""
        return self.task == "exercise" if self.task else self.simulated


DESCRIPTIONS: dict[str, str] = {f.name: f.metadata["description"] for f in fields(Settings)}
