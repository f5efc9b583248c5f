"""Train on one real double-pendulum log, and predict the command in the other.

    ./run exec python benchmarks/double_pendulum.py DATA

DATA holds ``joint_logs/dfki_double_pendulum``, the records of the Underactuated Robotics Lab at
DFKI (github.com/dfki-ric-underactuated-lab/double_pendulum). It prints RMS errors in N m as JSON.
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml
from scipy.signal import savgol_filter

from nextstate.control.model import Model
from nextstate.control.model_files import load_model
from nextstate.control.physics import Motion, PhysicsLayer
from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.learning.dataset import Transitions
from nextstate.logs.log import Segment
from nextstate.logs.reading import read_log
from nextstate.logs.segments import to_segments
from nextstate.robot.robot import Robot, load_robot

MAPPING = Path(__file__).parents[1] / "config" / "mappings" / "dfki_double_pendulum.yaml"
SMOOTHING = 9  # ticks of the cubic filter through which every model sees the test log


def nextstate(*arguments: object) -> None:
    command = [sys.executable, "-m", "nextstate", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=sys.stderr)


def smoothed(robot: Robot, log: Path) -> tuple[Segment, Array]:
    """The log with smooth signals, and its accelerations."""
    segment = max(to_segments(read_log(log, robot, MAPPING), robot), key=lambda s: len(s.time))
    position, velocity, acceleration = (
        savgol_filter(segment.position, SMOOTHING, 3, order, robot.period, axis=0)
        for order in range(3)
    )
    # A command is held for the tick after its sample, so at the sample it is between two.
    command = (segment.command + np.roll(segment.command, 1, axis=0)) / 2
    command = savgol_filter(command, SMOOTHING, 3, axis=0)
    return replace(segment, position=position, velocity=velocity, command=command), acceleration


def our_command(robot: Robot, model: Model, test: Segment, acceleration: Array) -> Array:
    physics = PhysicsLayer(robot)
    samples = zip(test.position, test.velocity, acceleration, strict=True)
    features = np.array([physics.features(Motion(State(q, v), a)) for q, v, a in samples])
    effort = physics.effort(features, model.values)
    effort[1:-2] += model.network_effort(Transitions(robot, test, np.ones(1)).windows)
    late = model.timing.delay * robot.period + model.timing.lag
    return np.transpose([np.interp(test.time + late, test.time, joint) for joint in effort.T])


def published_command(lab: dict[str, float], test: Segment, acceleration: Array) -> list[Array]:
    """The lab's equations, with friction as its code has it and with plain Coulomb friction."""
    (q1, q2), (v1, v2), (a1, a2) = test.position.T, test.velocity.T, acceleration.T
    coupling, rotor = lab["m2"] * lab["l1"] * lab["r2"], lab["gr"] ** 2 * lab["Ir"]
    upper = lab["I1"] + lab["I2"] + lab["m2"] * lab["l1"] ** 2 + rotor + lab["Ir"]
    shared = lab["I2"] + coupling * np.cos(q2) - lab["gr"] * lab["Ir"]
    hanging = lab["g"] * lab["m2"] * lab["r2"] * np.sin(q1 + q2)
    shoulder = (upper + 2 * coupling * np.cos(q2)) * a1 + shared * a2 + hanging
    shoulder += lab["g"] * (lab["m1"] * lab["r1"] + lab["m2"] * lab["l1"]) * np.sin(q1)
    shoulder -= coupling * np.sin(q2) * v2 * (2 * v1 + v2)
    elbow = shared * a1 + (lab["I2"] + rotor) * a2 + coupling * np.sin(q2) * v1**2 + hanging
    smooth = np.column_stack([shoulder, elbow]) + test.velocity * [lab["b1"], lab["b2"]]
    shapes = (np.arctan(100 * test.velocity), np.sign(test.velocity))
    return [smooth + shape * [lab["cf1"], lab["cf2"]] for shape in shapes]


def compare(robot: Robot, model: Model, lab: dict[str, float], log: Path) -> dict[str, object]:
    test, acceleration = smoothed(robot, log)

    def error(command: Array) -> list[float]:
        difference = (command - test.command)[SMOOTHING:-SMOOTHING]
        return [round(float(value), 3) for value in np.sqrt((difference**2).mean(0))]

    return {
        "urdf": error(our_command(robot, Model.untrained(robot), test, acceleration)),
        "published": min(map(error, published_command(lab, test, acceleration)), key=sum),
        "nextstate": error(our_command(robot, model, test, acceleration)),
        "network_kept": model.network is not None,
    }


def main(data: Path) -> None:
    source = data / "joint_logs" / "dfki_double_pendulum"
    published = source / "parameters" / "design_C.1" / "model_1.0"
    logs = sorted(source.glob("sys_id/design_C.1/**/trajectory.csv"))
    if len(logs) != 2:
        sys.exit(f"{source}: expected the two logs of build C.1 under sys_id/design_C.1")
    lab = yaml.safe_load((published / "model_parameters.yml").read_text())
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        robot_file = Path(scratch) / "robot.yaml"
        nextstate("init", published / "acrobot.urdf", "--out", robot_file)
        robot = load_robot(robot_file)
        for train, test in (logs, logs[::-1]):
            out = Path(scratch) / train.parent.name
            nextstate("train", train, "--robot", robot_file, "--mapping", MAPPING, "--out", out)
            name = f"{train.parent.name} -> {test.parent.name}"
            results[name] = compare(robot, load_model(out, robot), lab, test)
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
