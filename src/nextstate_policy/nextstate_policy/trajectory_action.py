"""The action ``follow_joint_trajectory``. This module needs ``control_msgs``."""

from collections.abc import Callable
from typing import Any

from builtin_interfaces.msg import Duration
from control_msgs.action import FollowJointTrajectory
from rclpy.action import ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.task import Future
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from nextstate.core.arrays import Array
from nextstate.policy.motion.execution import Code, Execution, RefusalError
from nextstate.robot.robot import Robot
from nextstate_policy.trajectory_messages import tolerances_of
from nextstate_ros.convert import pack, time_message

_FEEDBACK_PERIOD = 0.05  # s, as ros2_control's trajectory controller has it


class TrajectoryAction:
    """Every goal is accepted, and a bad one aborted at once: only a result can say why."""

    def __init__(
        self,
        node: Node,
        robot: Robot,
        plan: Callable[[JointTrajectory], Execution],
        submit: Callable[[Execution], None],
    ) -> None:
        self._node, self._robot, self._plan, self._submit = node, robot, plan, submit
        self._waiting: list[Future] = []
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._timer = node.create_timer(_FEEDBACK_PERIOD, self._resume, clock=steady)
        self._server = ActionServer(
            node,
            FollowJointTrajectory,
            "follow_joint_trajectory",
            self._execute,
            callback_group=ReentrantCallbackGroup(),
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )

    def close(self) -> None:
        """Stop offering it."""
        self._server.destroy()

    async def _execute(self, goal: Any) -> FollowJointTrajectory.Result:
        try:
            code, message = await self._follow(goal)
        except RefusalError as error:
            code, message = error.code, str(error)
        if goal.is_cancel_requested:
            goal.canceled()
            return FollowJointTrajectory.Result(error_string=message)
        (goal.succeed if code is Code.SUCCESSFUL else goal.abort)()
        return FollowJointTrajectory.Result(error_code=int(code), error_string=message)

    async def _follow(self, goal: Any) -> tuple[Code, str]:
        if goal.request.multi_dof_trajectory.points:
            raise RefusalError("multi_dof_trajectory is not followed", Code.INVALID_JOINTS)
        tolerances = tolerances_of(goal.request, self._robot)
        execution = self._plan(goal.request.trajectory)
        execution.tolerances = tolerances
        self._submit(execution)
        while (result := execution.result) is None:
            execution.is_cancelled = goal.is_cancel_requested
            if execution.progress:
                goal.publish_feedback(self._feedback(execution))
            self._waiting.append(turn := Future(executor=self._node.executor))
            self._timer.reset()
            await turn
        return result

    def _resume(self) -> None:
        waiting, self._waiting = self._waiting, []
        self._timer.cancel()
        for turn in waiting:
            turn.set_result(None)

    def _feedback(self, execution: Execution) -> FollowJointTrajectory.Feedback:
        assert execution.progress
        time, wanted, state = execution.progress
        elapsed = time_message(max(time, 0.0))

        def point(position: Array, velocity: Array) -> JointTrajectoryPoint:
            since = Duration(sec=elapsed.sec, nanosec=elapsed.nanosec)
            return JointTrajectoryPoint(
                positions=pack(position), velocities=pack(velocity), time_from_start=since
            )

        feedback = FollowJointTrajectory.Feedback(
            joint_names=list(self._robot.joints),
            desired=point(wanted.position, wanted.velocity),
            actual=point(state.position, state.velocity),
            error=point(wanted.position - state.position, wanted.velocity - state.velocity),
        )
        feedback.desired.accelerations = pack(wanted.acceleration)
        feedback.header.stamp = self._node.get_clock().now().to_msg()
        return feedback
