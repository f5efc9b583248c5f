"""Arming and faults on the stand-in, with the shipped ``iiwa`` and its default settings.

    ./run exec python benchmarks/stand_in_safety.py [RUN ...] [--seeds N ...] [--robot FILE]

Each run starts a fresh graph, and prints how far the arm got and what the monitor said.
Run it on a quiet machine. The exit status is 1 if a target is missed.
"""

import argparse
import os
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
from stand_in_targets import IN_CONTROL, MOST_TRAVEL, Trial, trial

# The stand-in's options, and the words that must be in the answer to a request to arm.
ARMINGS = {
    "right": (["--payload", "2"], ["armed"]),
    "gravity": (["--adds-gravity"], ["adds_gravity"]),
    "flipped": (["--habits", "flipped"], ["joint_2 has the wrong sign"]),
    "swapped": (["--habits", "swapped"], ["joint_2 and lbr_iiwa_joint_4 are swapped"]),
}
FAULTS = ("frozen", "frozen_encoder", "queue", "overload")
ARMING_TRAVEL = 0.1  # rad
OVERSUBSCRIPTION = 5
HOG = (sys.executable, "-c", "while True: pass")


def arming(running: Trial, words: list[str]) -> bool:
    """One request, once the graph lets it through to the arming test."""
    start = time.time()
    while (answer := running.ask("arm")).startswith("cannot arm") and time.time() < start + 30:
        running.watch(0.5)
    running.watch(0.1 if running.mode == "fallback" else 1.5)
    travel = running.travel(start)
    print(f"  {travel:.3f} rad, {running.mode}: {answer}")
    return travel < ARMING_TRAVEL and all(word in answer for word in words)


def fault(running: Trial, name: str) -> bool:
    """While the arm moves. An overloaded graph may also carry on."""
    running.arm()
    running.watch(4.0)
    start = time.time()
    with ExitStack() as stack:
        if name == "overload":
            for _ in range(OVERSUBSCRIPTION * len(os.sched_getaffinity(0))):
                hog = subprocess.Popen(
                    [sys.executable, "-c", "while 1: pass"], start_new_session=True
                )
                stack.callback(hog.wait)
                stack.callback(hog.kill)
        else:
            running.set_habits(name)
        while running.mode in IN_CONTROL and time.time() < start + 15:
            running.watch(0.02)
        lost = time.time() - 0.05
        running.watch(3.0)
    if running.mode in IN_CONTROL:
        print("  carries on")
        return name == "overload"
    travel = running.travel(start if name == "frozen" else lost)
    speed = np.abs(running.samples("truth", time.time() - 1.0)[2]).max()
    print(f"  {travel:.3f} rad, then at {speed:.2f} rad/s:", *running.alarms[-1:])
    return bool(travel < MOST_TRAVEL and speed < 0.05)


def main() -> None:
    """Run what is asked for."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", nargs="*", default=[*ARMINGS, *FAULTS])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--robot", default="iiwa")
    options, results = parser.parse_args(), []
    if unknown := set(options.runs) - {*ARMINGS, *FAULTS}:
        parser.error(f"got {', '.join(unknown)}. Accepted: {', '.join([*ARMINGS, *FAULTS])}")
    sys.stdout.reconfigure(line_buffering=True)
    for seed in options.seeds:
        for name in options.runs:
            options.stand_in, words = ARMINGS.get(name, ([], []))
            print(name)
            with trial(seed, options, "hold" if words else "exercise") as running:
                results.append(arming(running, words) if words else fault(running, name))
    print(f"{sum(results)} of {len(results)} runs met their target")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
