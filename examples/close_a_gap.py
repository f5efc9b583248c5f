"""A policy misses its path across a reality gap, and follows it with a model from a short log."""

import tempfile
from pathlib import Path

import numpy as np

import nextstate

GAP = Path(__file__).with_name("worn_arm.yaml")


def error_mrad(log: nextstate.Log) -> float:
    """RMS tracking error, without the first second, in which the brakes open."""
    errors = (log.position - log.reference)[log.time >= 1.0]
    return 1e3 * float(np.sqrt(np.mean(errors**2)))


with tempfile.TemporaryDirectory() as folder:
    model = Path(folder, "model")
    log = nextstate.simulate(robot="iiwa", gap=GAP, duration=6.0, seed=1)
    summary = nextstate.train(log, robot="iiwa", out=model)
    print(f"trained on {summary['robot_seconds']:.1f} s")

    # Another seed is another trajectory, which the model has not seen.
    before = nextstate.simulate(robot="iiwa", gap=GAP, duration=3.0, seed=2, direct=True)
    after = nextstate.simulate(robot="iiwa", gap=GAP, duration=3.0, seed=2, model=model)
    print(f"the policy as it is: {error_mrad(before):.1f} mrad")
    print(f"with the model: {error_mrad(after):.1f} mrad")
