"""Shows whether a change to the code has changed the commands of the in-process loop.

    ./run exec python benchmarks/golden_traces.py FOLDER

The first run records its traces, and the models that they use, in FOLDER. Later runs print each
trace's largest difference from the record, and exit with 1 if there is any. Rounding differs
between machines, so record and compare on the same one.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import nextstate

WORN_ARM = str(Path(__file__).parents[1] / "examples" / "worn_arm.yaml")
LATE = """effects:
  - {kind: delay, seconds: 0.02}
  - {kind: motor_gain, gain: 0.85}
  - {kind: sensor_noise, position: 0.0001, velocity: 0.005}
"""
# One robot for each control law and kind of policy. None stands for the gap LATE.
GAPS = {"iiwa": WORN_ARM, "xarm6": None, "reacher": None, "hopper": None}


def main() -> int:
    """Record or compare every trace, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    (late := folder / "late.yaml").write_text(LATE)
    has_changed = False
    for robot, gap in GAPS.items():
        setting, model = {"robot": robot, "gap": gap or late}, folder / f"{robot}_model"
        if not model.exists():
            nextstate.train(nextstate.simulate(**setting, duration=8.0), robot=robot, out=model)
        for name, used in ((robot, None), (f"{robot}_with_model", model)):
            log = nextstate.simulate(**setting, duration=3.0, model=used, seed=1)
            if not (file := folder / f"{name}.npy").exists():
                np.save(file, log.command)
            recorded = np.load(file)
            is_comparable = recorded.shape == log.command.shape
            difference = np.abs(recorded - log.command).max() if is_comparable else np.inf
            error = np.sqrt(np.mean((log.position - log.reference)[-100:] ** 2))
            print(f"{name}: commands differ by {difference:.3g}; tracking error {error:.3g} rad")
            has_changed |= difference != 0
    return int(has_changed)


if __name__ == "__main__":
    sys.exit(main())
