"""Record two bags, learn the robot from one, and find the moment in the other when it changed."""

import tempfile
from pathlib import Path

import nextstate

SENSORS = "{kind: sensor_noise, position: 0.0001, velocity: 0.005}"
PICK_UP = "{kind: payload, mass: 1.0, start: 2.0}"

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    gap = folder / "gap.yaml"
    gap.write_text(f"effects: [{SENSORS}]")
    nextstate.simulate(robot="iiwa", gap=gap, duration=6.0, seed=0, record=folder / "usual")
    gap.write_text(f"effects: [{SENSORS}, {PICK_UP}]")
    nextstate.simulate(robot="iiwa", gap=gap, duration=3.0, seed=1, record=folder / "odd")

    # From here on it is the same for the bags or tables of a real robot.
    nextstate.train(folder / "usual", robot="iiwa", out=folder / "model")
    log = nextstate.read_log(folder / "odd", robot="iiwa")
    print(f"read {len(log.time)} samples of {len(log.joints)} joints")
    for change in nextstate.detect(log, robot="iiwa", model=folder / "model")["changes"]:
        print(f"alarm at {change['time']:.2f} s: {change['message']}")
