"""A stand-in for a ros2_control robot: MuJoCo on the wall clock, importing nothing of nextstate.

    ./run exec python benchmarks/stand_in.py [--seed N] [--habits shuffled split ...]

With no options it is an iiwa behind a forward effort controller, with a payload of 1 to 2 kg,
friction, weak motors and unknown rotors. Like that controller it has no timeout. The service
``brake`` stops it and makes it deaf until ``release``. ``truth`` tells what it really does, with
the command in ``effort``. The parameter ``habits`` can be changed while it runs.
"""

import argparse
import gc
import math
import os
import signal
import sys
import time
from array import array
from collections import deque
from contextlib import suppress
from pathlib import Path

import numpy as np
import pybullet_data
import rclpy
from rcl_interfaces.msg import SetParametersResult
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState
from stand_in_arm import TIMESTEP, Arm
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

HABITS = {
    "shuffled": "another joint order in every message",
    "extra": "two finger joints that no controller drives",
    "split": "each state in two messages",
    "nan": "NaN efforts, and now and then a NaN position",
    "no_velocity": "empty velocities and efforts",
    "repeated_stamps": "every message twice",
    "rival": "a second publisher, of zeros",
    "wrong_clock": "stamps that are a minute behind",
    "silent": "no joint states",
    "frozen": "the last joint states again and again, with new stamps",
    "frozen_encoder": "the same for the second joint alone",
    "flipped": "the second joint's command has the wrong sign",
    "swapped": "the commands of the second and the fourth joint are swapped",
    "queue": "commands wait in a queue, of which it takes 30 a second",
}
IIWA = Path(pybullet_data.getDataPath(), "kuka_iiwa", "model.urdf")
IIWA_POSE = [0.2, 0.3, -0.2, -1.2, 0.1, 0.7, -0.3]
QUEUE_PACE = 30.0  # commands in a second
NOISE = (2e-5, 2e-3)  # rad and rad/s
POINT_FIELDS = {"position": "positions", "velocity": "velocities", "effort": "effort"}


class StandIn(Node):
    """The driver, the joint state broadcaster and one controller."""

    def __init__(self, arm: Arm, options: argparse.Namespace) -> None:
        super().__init__("stand_in", namespace=options.namespace)
        self._arm, self._rng = arm, np.random.default_rng(options.seed)
        self._habits, self._braked, self._rival = set(options.habits), False, None
        self._simulated_until = time.monotonic()
        self._goal: np.ndarray | None = None
        self._seconds_to_goal = self._taken = 0.0
        self._queue: deque[np.ndarray] = deque()
        self._reading = np.zeros((3, len(arm.joints)))
        self._timeout, self._commanded = options.timeout, math.inf
        self._period = 1 / options.rate
        self.declare_parameter("joints", arm.joints)
        self.declare_parameter("interface_name", arm.kind)
        self.declare_parameter("habits", " ".join(options.habits))
        self.add_on_set_parameters_callback(self._on_parameters)
        reliability = ReliabilityPolicy["BEST_EFFORT" if options.best_effort else "RELIABLE"]
        qos = QoSProfile(depth=10, reliability=reliability)
        self._states = self.create_publisher(JointState, options.state_topic, qos)
        self._truth = self.create_publisher(JointState, "truth", 1000)
        kind, callback = {
            "forward": (Float64MultiArray, lambda message: self._take(arm.joints, message.data)),
            "joint_state": (JointState, lambda m: self._take(m.name, getattr(m, arm.kind))),
            "trajectory": (JointTrajectory, self._on_trajectory),
        }[options.interface]
        # A controller acts on the newest command. A queue would become a delay on a busy machine.
        newest = QoSProfile(depth=1, reliability=reliability)
        self.create_subscription(kind, options.topic, callback, newest)
        self.create_service(Trigger, "brake", lambda _, answer: self._set_brake(True, answer))
        self.create_service(Trigger, "release", lambda _, answer: self._set_brake(False, answer))
        self.create_timer(self._period, self._cycle)

    def _on_parameters(self, parameters: list) -> SetParametersResult:
        for parameter in parameters:
            if parameter.name == "habits":
                self._habits = set(parameter.value.split())
        return SetParametersResult(successful=self._habits <= set(HABITS))

    def _set_brake(self, braked: bool, answer: Trigger.Response) -> Trigger.Response:
        self._braked, self._goal, self._arm.command, answer.success = braked, None, None, True
        self._queue.clear()
        self._commanded = math.inf
        return answer

    def _on_trajectory(self, message: JointTrajectory) -> None:
        """Rejects what a trajectory controller does by default."""
        if not message.points:
            return
        point, stamp = message.points[-1], _seconds(message.header.stamp)
        seconds = _seconds(point.time_from_start)
        if point.positions and not any(point.velocities) and not 0 < stamp < time.time() - seconds:
            self._take(message.joint_names, getattr(point, POINT_FIELDS[self._arm.kind]), seconds)

    def _take(self, names: list[str], values: list[float], seconds: float = 0.0) -> None:
        if not self._braked and len(values) == len(names) and set(names) == set(self._arm.joints):
            goal = np.array([values[names.index(joint)] for joint in self._arm.joints])
            if "flipped" in self._habits:
                goal[1] = -goal[1]
            if "swapped" in self._habits:
                goal[[1, 3]] = goal[[3, 1]]
            self._queue.append(goal)
            self._seconds_to_goal, self._commanded = seconds, time.monotonic()

    def _take_goal(self, now: float) -> None:
        if now - self._commanded > self._timeout:
            self._set_brake(True, Trigger.Response())
        if self._queue and "queue" not in self._habits:
            self._goal = self._queue.pop()
            self._queue.clear()
        elif self._queue and now - self._taken > 1 / QUEUE_PACE:
            self._goal, self._taken = self._queue.popleft(), now

    def _cycle(self) -> None:
        """Read, then write: a command acts from the cycle after its arrival."""
        arm, now = self._arm, time.time()
        if steps := int((time.monotonic() - self._simulated_until) / TIMESTEP):
            arm.advance(steps)
            self._simulated_until += steps * TIMESTEP
        if "silent" not in self._habits:
            self._broadcast(now - 60.0 * ("wrong_clock" in self._habits))
        self._play_rival(now)
        if self._truth.get_subscription_count():
            command = () if arm.command is None else arm.command
            self._truth.publish(_message(now, arm.joints, arm.position, arm.velocity, command))
        self._take_goal(time.monotonic())
        if self._goal is not None:
            share = self._period / max(self._seconds_to_goal, self._period)
            start = arm.position if arm.command is None else arm.command
            arm.command = start + share * (self._goal - start)
            self._seconds_to_goal -= self._period

    def _broadcast(self, stamp: float) -> None:
        arm, habits, names = self._arm, self._habits, self._arm.joints
        values = np.array([arm.position, arm.velocity, arm.effort])
        values[:2] += self._rng.normal(size=(2, len(names))) * np.array(NOISE)[:, None]
        frozen = slice(None) if "frozen" in habits else slice(1, 1 + ("frozen_encoder" in habits))
        values[:, frozen] = self._reading[:, frozen]
        self._reading = values.copy()
        if "nan" in habits:
            values[2] = math.nan
            if self._rng.random() < 0.02:
                values[0, 0] = math.nan
        if "extra" in habits:
            names, values = [*names, "finger_a", "finger_b"], np.pad(values, ((0, 0), (0, 2)))
        order = np.arange(len(names))
        if "shuffled" in habits:
            self._rng.shuffle(order)
        for part in np.array_split(order, 2) if "split" in habits else [order]:
            fields = values[: 1 if "no_velocity" in habits else 3, part]
            message = _message(stamp, [names[index] for index in part], *fields)
            for _ in range(2 if "repeated_stamps" in habits else 1):
                self._states.publish(message)

    def _play_rival(self, stamp: float) -> None:
        if "rival" in self._habits:
            self._rival = self._rival or self.create_publisher(JointState, self._states.topic, 10)
            zeros = np.zeros(len(self._arm.joints))
            self._rival.publish(_message(stamp + 1e-4, self._arm.joints, zeros, zeros))
        elif self._rival:
            self.destroy_publisher(self._rival)
            self._rival = None


def _seconds(stamp) -> float:
    return stamp.sec + 1e-9 * stamp.nanosec


def _message(stamp: float, names: list[str], *fields) -> JointState:
    message = JointState(name=names)
    message.header.stamp.sec, message.header.stamp.nanosec = divmod(round(stamp * 1e9), 10**9)
    for name, values in zip(("position", "velocity", "effort"), fields, strict=False):
        setattr(message, name, array("d", values))
    return message


def parse_options() -> argparse.Namespace:
    """The command line."""
    habits = "; ".join(f"{name}: {meaning}" for name, meaning in HABITS.items())
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], epilog=habits)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="draws the payload, friction, motors and rotors")
    add("--urdf", type=Path, default=IIWA)
    add("--pose", type=float, nargs="+", help="where it stands at first, in rad")
    add("--rotors", type=float, nargs="+", default=[0.03, 0.3], help="a range, in kg m^2")
    add("--rate", type=float, default=200.0, help="of the joint states, in Hz")
    add("--kind", choices=POINT_FIELDS, default="effort")
    add("--interface", choices=("forward", "trajectory", "joint_state"), default="forward")
    add("--stiffness", type=float, nargs="+", default=[0.0], help="of its servos, in N m/rad")
    add("--damping", type=float, nargs="+", default=[0.0], help="of its servos, in N m s/rad")
    add("--topic", default="forward_effort_controller/commands")
    add("--state-topic", default="joint_states")
    add("--namespace", default="")
    add("--adds-gravity", action="store_true", help="add the bare arm's gravity torque")
    add("--timeout", type=float, default=math.inf, help="s without commands until it brakes")
    add("--payload", type=float, help="in kg, in place of a drawn one")
    add("--best-effort", action="store_true", help="for states and commands")
    add("--habits", choices=HABITS, nargs="*", default=[])
    return parser.parse_args()


def main() -> None:
    """Run until Ctrl-C."""
    options = parse_options()
    if os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") != "LOCALHOST":
        sys.exit("Set ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST and an unused ROS_DOMAIN_ID first.")
    pose = options.pose or (IIWA_POSE if options.urdf == IIWA else [])
    arm = Arm(options.urdf, pose, options.seed, options.rotors, options.payload)
    arm.kind, arm.adds_gravity = options.kind, options.adds_gravity
    arm.stiffness, arm.damping = np.array(options.stiffness), np.array(options.damping)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node = StandIn(arm, options)
    gc.freeze()
    with suppress(PermissionError):  # as ros2_control's loop; starved, it would answer late
        os.sched_setscheduler(0, os.SCHED_RR, os.sched_param(50))
    print(arm.describe(), flush=True)
    with suppress(KeyboardInterrupt):
        rclpy.spin(node)


if __name__ == "__main__":
    main()
