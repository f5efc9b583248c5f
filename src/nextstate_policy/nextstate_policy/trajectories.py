"""Whole trajectories, from ``joint_trajectory`` and from ``play``.

Reading and checking one takes many ticks, so this has a node and a thread of its own.
"""

import threading
import time
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import rclpy
from nextstate_msgs.srv import Play
from rclpy.executors import SingleThreadedExecutor
from trajectory_msgs.msg import JointTrajectory

from nextstate.policy.motion.commander import Commander
from nextstate.policy.motion.execution import Code, Execution, RefusalError
from nextstate.policy.motion.path import Points
from nextstate.policy.motion.planning import Present, TrajectoryPlanner
from nextstate_policy.trajectory_messages import points_of
from nextstate_ros import topics
from nextstate_ros.claim import LEASE
from nextstate_ros.convert import seconds_of, unpack
from nextstate_ros.node import StackNode

_OTHER_CLOCK = 1.0  # s; nearer than this, the robot stamps by the wall clock, and only lags it


class TrajectoryServer:
    """``refusal`` says why no command is followed now, and ``clocks`` the time on two clocks:
    the measurements', and that of the robot's own stamps."""

    def __init__(
        self,
        owner: StackNode,
        commander: Commander,
        planner: TrajectoryPlanner,
        refusal: Callable[[], str],
        clocks: Callable[[], tuple[float, float]],
    ) -> None:
        self.robot, self.commander, self._planner = owner.robot, commander, planner
        self._warn, self._refusal, self._clocks = owner.get_logger().warning, refusal, clocks
        self.node = node = rclpy.create_node(
            "trajectories",
            namespace=owner.get_namespace(),
            cli_args=["--ros-args", "-r", "__node:=trajectories"],  # or it would get the owner's
            start_parameter_services=False,
            enable_rosout=False,
        )
        self._played: tuple[int, Execution] | None = None
        self._renewed = 0.0
        self._sent: Execution | None = None  # the topic's newest, whose sender gets no result
        topic = topics.JOINT_TRAJECTORY
        if self.robot.spec.command.topic.lstrip("/") != topic.name:
            node.create_subscription(topic.type, topic.name, self._on_trajectory, topic.qos)
        node.create_service(Play, f"{owner.name}/play", self._on_play)
        self._action = None
        if find_spec("control_msgs"):
            from nextstate_policy.trajectory_action import TrajectoryAction

            self._action = TrajectoryAction(self.node, self.robot, self.plan, commander.submit)
        self._executor, self._is_closing = SingleThreadedExecutor(), False
        self._executor.add_node(node)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def plan(self, message: JointTrajectory) -> Execution:
        """Raises if it cannot be followed."""
        points, stamp = points_of(message, self.robot), seconds_of(message.header.stamp)
        present, (now, robots) = self._present(), self._clocks()
        # A simulation's stamps are not the wall's, and the sender may have used either.
        delay, by_wall = stamp - robots, stamp - time.time()
        delay = by_wall if abs(by_wall) + _OTHER_CLOCK < abs(delay) else delay
        return self._planner.follow(points, present, now + delay if stamp else None)

    def close(self) -> None:
        """End the thread and the node."""
        self._is_closing = True
        self._executor.wake()
        self._thread.join()
        if self._action:
            self._action.close()
        self._executor.shutdown()
        self.node.destroy_node()

    def _serve(self) -> None:
        while not self._is_closing:
            self._executor.spin_once(timeout_sec=LEASE / 4)
            if self._played and time.monotonic() - self._renewed > LEASE:
                self._played[1].is_cancelled = True  # its client has died
            if self._sent and (result := self._sent.result):
                self._sent = None
                if result[0] is not Code.SUCCESSFUL:
                    self._warn(f"{topics.JOINT_TRAJECTORY.name} has ended: {result[1]}")

    def _present(self) -> Present:
        if (present := self.commander.present) is None:
            raise RefusalError(self._refusal() or "no joint states have come")
        return present

    def _on_trajectory(self, message: JointTrajectory) -> None:
        if not message.points:
            self._sent = None
            self.commander.stop()
            return
        try:
            self._sent = self.plan(message)
            self.commander.submit(self._sent)
        except RefusalError as error:
            self._warn(f"{topics.JOINT_TRAJECTORY.name} is refused: {error}")

    def _on_play(self, request: Play.Request, response: Play.Response) -> Play.Response:
        if len(request.time) and not (self._played and self._played[0] == request.id):
            try:
                self._played = request.id, self._play(request)
            except RefusalError as error:  # the one before goes on, and so does its lease
                response.is_over, response.is_refused, response.message = True, True, str(error)
                return response
        if not (self._played and self._played[0] == request.id):
            response.is_over, response.message = True, "a newer trajectory has replaced it"
            return response
        played, self._renewed = self._played[1], time.monotonic()
        played.is_cancelled |= request.cancel
        if result := played.result:
            response.is_over, response.message = True, result[1]
            response.tracking_rms = float(played.tracking_rms)
        return response

    def _play(self, request: Play.Request) -> Execution:
        shape = len(request.time), len(self.robot.joints)
        try:
            position, velocity = np.reshape(request.position, shape), unpack(request.velocity)
            velocity = None if velocity is None else velocity.reshape(shape)
            fingers = np.reshape(
                request.grip, (len(request.grip_time), len(self.robot.gripper_joints))
            )
        except ValueError as error:
            raise RefusalError("its points are not of this robot") from error
        grip = Points(np.array(request.grip_time), fingers) if fingers.size else None
        points = Points(np.array(request.time), position, velocity, grip=grip)
        execution = self._planner.play(points, self._present())
        self.commander.submit(execution)
        return execution
