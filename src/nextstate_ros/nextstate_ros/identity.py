"""How a client makes sure that a running graph controls the robot that it has in mind."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from nextstate.robot.robot import Robot


@dataclass(frozen=True)
class Identity:
    """What the monitor publishes once."""

    simulated: bool
    spec: dict[str, Any]  # the robot file, without the paths that differ between machines
    inertia: list[float]  # kg m^2 at home, which stands in for the description

    @classmethod
    def of(cls, robot: Robot, simulated: bool) -> "Identity":
        spec = robot.spec.model_dump(mode="json", exclude={"description", "packages"})
        spec["scene"] = robot.surroundings.model_dump(mode="json")
        return cls(simulated, spec, robot.inertia.tolist())

    @classmethod
    def from_text(cls, text: str) -> "Identity":
        return cls(**json.loads(text))

    def text(self) -> str:
        return json.dumps(asdict(self))

    def differences(self, robot: Robot) -> list[str]:
        """The fields of a robot's file that are not as in the graph's."""
        ours = self.of(robot, self.simulated)
        fields = [field for field, value in ours.spec.items() if self.spec.get(field) != value]
        if "joints" not in fields and not np.allclose(ours.inertia, self.inertia, 1e-6, 0.0):
            fields.append("description")
        return fields
