"""The peg's baseline of dynamics randomisation, trained for as many steps as the shipped policy.

``python -m nextstate_benchmarks.suites.contact.peg_randomised FOLDER`` trains it anew.
"""

import sys
from pathlib import Path

from nextstate.core import schema
from nextstate.robot.robot import Robot, load_robot
from nextstate.robot.spec.robot import RobotSpec

_SHIPPED = Path(__file__).parent / "shipped"


def randomised_robot() -> Robot:
    """The shipped one, with what a policy needs to make up for a sagging arm by itself."""
    robot = load_robot("peg")
    data = robot.spec.model_dump(exclude_unset=True)
    policy = data["policy"]
    policy["file"] = str(_SHIPPED / "peg_randomised.onnx")
    policy["observations"][0]["history"] = 3
    policy["observations"].append({"term": "last_action", "history": 3})
    # It starts out allowing for the mean sag of worn arms, which is 16 mm down and 3 mm forward.
    policy["action"] |= {"scale": [0.008, 0.006, 0.022], "offset": [-0.003, 0.0, 0.006]}
    policy["action"]["tool"]["max_lead"] = 0.03
    # From the shipped start it would hit the surface, and at 15 N it learns never to touch.
    data["task"]["insertion"] |= {"start": [0.0, 0.0, 0.025], "max_force": 30.0}
    return Robot(schema.validate(RobotSpec, data, robot.path), robot.description, robot.path)


if __name__ == "__main__":
    from nextstate.rl.job import Job
    from nextstate.rl.recipe import load_recipe
    from nextstate.rl.trainer import train

    recipe = load_recipe(_SHIPPED / "peg_randomised_recipe.yaml")
    train(Job(randomised_robot(), *recipe, Path(sys.argv[1]), progress=print))
