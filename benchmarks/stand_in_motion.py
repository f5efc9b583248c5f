"""A user's motion over ROS: ``up hardware robot:=iiwa`` on the stand-in.

    ./run exec python benchmarks/stand_in_motion.py [--seeds N ...]

It sends a planner's trajectory twice, streams the same motion, trains a model on a recording of
another motion, and sends the first again. Errors are of the stand-in's true positions from what
was sent. Run it on a quiet machine.
"""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from builtin_interfaces.msg import Duration
from sensor_msgs.msg import JointState
from stand_in_targets import Trial, trial
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from nextstate.core.ticks import EpisodePlan
from nextstate.learning.from_logs import train_from_logs
from nextstate.robot.robot import Robot, load_robot
from nextstate_bringup.rig import attach_rig
from nextstate_ros import topics
from nextstate_ros.convert import time_message

SECONDS, STREAM, JITTER, LEAD = 12.0, 1 / 15, 0.02, 0.5  # s
SIZES = np.array([0.3, 0.2, 0.3, 0.25, -0.3, -0.3, 0.3])  # rad
PACES = 2 * np.pi / SECONDS * np.array([3, 2, 4, 3, 4, 3, 5])  # rad/s; whole cycles


def motion(start: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, ...]:
    """Positions, velocities and accelerations, shape (N, J). It ends where it starts."""
    phase = np.outer(np.clip(times, 0.0, SECONDS), PACES)
    return (
        start + SIZES * (1 - np.cos(phase)),
        SIZES * PACES * np.sin(phase),
        SIZES * PACES**2 * np.cos(phase),
    )


def error(running: Trial, start: np.ndarray, origin: float, lag: float = 0.0) -> float:
    """RMS over the whole motion, in mrad."""
    times, positions, _ = running.samples("truth", origin)
    missed = positions - motion(start, times - origin - lag)[0]
    return 1e3 * float(np.sqrt(np.mean(missed[times < origin + SECONDS] ** 2)))


def planned(running: Trial, robot: Robot, start: np.ndarray) -> float:
    """Ten points a second, with a stamp."""
    publisher = running.publisher(topics.JOINT_TRAJECTORY)
    message, times = JointTrajectory(joint_names=robot.joints), np.arange(0, SECONDS + 0.01, 0.1)
    for at, q, v, a in zip(times, *motion(start, times), strict=True):
        due = Duration(sec=time_message(at).sec, nanosec=time_message(at).nanosec)
        point = JointTrajectoryPoint(
            positions=q, velocities=v, accelerations=a, time_from_start=due
        )
        message.points.append(point)
    message.header.stamp = time_message(origin := time.time() + LEAD)
    publisher.publish(message)
    running.watch(LEAD + SECONDS + 0.5)
    return error(running, start, origin)


def streamed(running: Trial, robot: Robot, start: np.ndarray, seed: int) -> tuple[float, float]:
    """The error at the lag that fits best, and that lag in s."""
    publisher, rng = running.publisher(topics.TARGET_JOINT), np.random.default_rng(seed)
    origin, times = time.time(), np.arange(0, SECONDS + STREAM, STREAM)
    for at, position in zip(times, motion(start, times)[0], strict=True):
        time.sleep(max(origin + at + rng.uniform(0, JITTER) - time.time(), 0))
        publisher.publish(JointState(name=robot.joints, position=position))
    running.watch(0.5)
    return min((error(running, start, origin, lag), lag) for lag in np.arange(0.05, 0.25, 0.005))


def run(seed: int) -> None:
    """One stand-in."""
    robot, options = load_robot("iiwa"), argparse.Namespace(robot="iiwa", stand_in=[])
    with trial(seed, options, "hold") as running, tempfile.TemporaryDirectory() as folder:
        running.arm()
        running.watch(2.0)
        start = running.samples("reference", time.time() - 1)[1][-1]
        first, second = (planned(running, robot, start) for _ in range(2))
        print(
            f"seed {seed}: planned {first:.2f} mrad, and {second:.2f} the second time", flush=True
        )
        rms, lag = streamed(running, robot, start, seed)
        print(f"  streamed {rms:.2f} mrad, {1e3 * lag:.0f} ms behind", flush=True)
        with closing(attach_rig(robot, "")) as rig:
            log = rig.run_episode(EpisodePlan(seed, 20.0), Path(folder, "bag")).log
            train_from_logs(robot, [log], Path(folder, "model"), 0, lambda text: None)
            rig.load_model(Path(folder, "model"))
        running.watch(2.0)
        running.publisher(topics.TARGET_JOINT).publish(JointState(position=start))
        running.watch(3.0)
        print(
            f"  with a model {planned(running, robot, start):.2f} mrad, {running.mode}",
            *running.alarms,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12])
    for each in parser.parse_args().seeds:
        run(each)
