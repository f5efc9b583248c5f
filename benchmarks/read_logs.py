"""Time and peak memory of reading long logs of 12 joints at 1 kHz.

    ./run exec python benchmarks/read_logs.py [--minutes 15 60] [--kinds bag table]

Both logs hold position, velocity, effort and command at full precision, and the bag is
nextstate's own, with its reference too. ``inspect`` skips the reference; ``read_log`` keeps it
when ``train`` and ``detect`` call it. An hour takes 3.5 GB in the temporary folder.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.ticks import Measurement, Mode, State, Step
from nextstate.logs.recorder import BagRecorder
from nextstate.robot.description.description import Description
from nextstate.robot.robot import Robot
from nextstate.robot.spec.robot import JointSpec, RobotSpec

RATE = 1000  # Hz
JOINTS = tuple(f"leg_{leg}_{part}" for leg in "abcd" for part in ("hip", "thigh", "calf"))
SIGNALS = ("position", "velocity", "effort", "command")
CYCLE = 10 * RATE  # samples after which the motion repeats
READ_LOG = """
import pathlib, sys
from nextstate.logs.reading import read_log
print(len(read_log(pathlib.Path(sys.argv[1])).time), "samples")
"""
READERS = {"inspect": ["-m", "nextstate", "inspect"], "read_log": ["-c", READ_LOG]}


def motion() -> Array:
    """Noisy sines, shape (CYCLE, 4 signals, J)."""
    speed = 2 * np.pi * np.arange(1, len(JOINTS) + 1) * RATE / CYCLE
    phase = np.arange(CYCLE)[:, None] / RATE * speed
    clean = np.stack([np.sin(phase), speed * np.cos(phase), np.sin(phase), np.sin(phase)], axis=1)
    return np.asarray(np.random.default_rng(0).normal(clean, 1e-4))


def write_bag(path: Path, samples: int) -> None:
    """Record through the real recorder."""
    joints = [JointSpec(name=name, max_velocity=10, max_effort=10) for name in JOINTS]
    spec = RobotSpec(name="legs", description="", rate=RATE, joints=joints)
    cycle = [(State(q, v), effort, command) for q, v, effort, command in motion()]
    with BagRecorder(path, Robot(spec, Description(path, "", JOINTS), path)) as recorder:
        for tick in range(samples):
            state, effort, command = cycle[tick % CYCLE]
            measured = Measurement(tick, tick / RATE, state, effort)
            recorder.write(Step(measured, Mode.RUNNING, command, reference=state))


def write_table(path: Path, samples: int) -> None:
    """The default table, with 17 digits to a number."""
    cycle = [",".join(map(repr, row)) for row in motion().reshape(CYCLE, -1).tolist()]
    with path.open("w") as table:
        print("time", *(f"{j}.{s}" for s in SIGNALS for j in JOINTS), sep=",", file=table)
        table.writelines(f"{row / RATE},{cycle[row % CYCLE]}\n" for row in range(samples))


def measure(reader: str, path: Path, samples: int) -> str:
    """Read a log in a process of its own."""
    start = time.perf_counter()
    command = [sys.executable, *READERS[reader], str(path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status or f"{samples} samples" not in output:
        raise SystemExit(f"{path.name} was not read whole")
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return f"{wall:6.1f} s wall {cpu:6.1f} s CPU {usage.ru_maxrss * 1024 / 1e9:5.2f} GB"


def main() -> None:
    """Print a line for each kind and length of log."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, nargs="+", default=[15, 60])
    writers = {"bag": write_bag, "table": write_table}
    parser.add_argument("--kinds", choices=writers, nargs="+", default=list(writers))
    arguments = parser.parse_args()
    for kind, minutes in itertools.product(arguments.kinds, arguments.minutes):
        samples = round(minutes * 60 * RATE)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / kind
            writers[kind](path, samples)
            for reader in READERS:
                result = measure(reader, path, samples)
                print(f"{kind:5} {minutes:4g} min {reader:8} {result}", flush=True)


if __name__ == "__main__":
    main()
