"""The simulation bridge: a target with a reality gap, behind a ros2_control robot's topics."""

import math
from typing import Any

from nextstate_msgs import msg
from nextstate_msgs.srv import RunEpisode
from rosgraph_msgs.msg import Clock
from std_msgs.msg import String

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import JointCommand, Mode
from nextstate.robot.cameras import mounts_of
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps.gap import load_gap
from nextstate.sim.gaps.target import Target
from nextstate_ros import base_wire, convert, scene_wire, topics, wire
from nextstate_ros.diagnostics import WARN, Health
from nextstate_ros.node import StackNode
from nextstate_ros.process import run_node
from nextstate_sim_bridge.stage import STAGE, stage_message

_CLOCK = topics.Topic("clock", Clock, topics.NEWEST)
_TIMEOUT_AGES = 3  # input ages without a command before it brakes: the watchdog goes first


class SimBridgeNode(StackNode):
    """Its stamps count simulated time from the last reset."""

    name = "sim_bridge"
    parameters = ("engine", "gap", "seed", "start", "window", "paused")

    def load(self) -> None:
        settings = self.settings
        gap = load_gap(settings.gap, self.robot, settings.seed)
        self._engine = settings.engine or self.robot.source_engine
        engine = make_engine(self._engine, self.robot.with_solid_trunk(), settings.window)
        self._target = Target(engine, gap, settings.start == "passive")
        timeout = _TIMEOUT_AGES * self.robot.spec.safety.max_input_age
        self._timeout_ticks = math.ceil(timeout / self.robot.period) + 1

    def unload(self) -> None:
        self._target.close()

    def connect(self) -> None:
        states = wire.state_topic(self.robot).published()
        self._refuse_other_publishers(self.discovered_publishers_of(states.name))
        self._states = self.publisher(states)
        if self.robot.has_free_base:
            self._imu = self.publisher(base_wire.imu_topic(self.robot).published())
            self._odom = self.publisher(base_wire.odom_topic(self.robot).published())
        poses, wrench = scene_wire.pose_topics(self.robot), scene_wire.wrench_topic(self.robot)
        self._poses = {
            index: self.publisher(topic.published())
            for index, topic in poses.items()
            if not self.robot.surroundings.objects[index].found_by
        }
        self._stage = self.publisher(STAGE) if mounts_of(self.robot) else None
        self._wrench = wrench and self.publisher(wrench.published())
        self._clock_out = self.publisher(_CLOCK)
        self._episode = 0
        self._next_seed: int | None = None
        self._command: Array | JointCommand | None = None
        self._step: msg.Step | None = None
        self._tick = self._silent_ticks = 0
        self._paused = True
        self.subscribe(wire.command_topic(self.robot, simulated=True), self._on_command)
        self.serve(RunEpisode, "episode", self._on_episode)
        self.every(0.5, self._look_for_other_publishers)
        if self.settings.lockstep:
            self.subscribe(topics.STEP, self.meter.around(self._on_step))
        else:
            self.subscribe(topics.MODE, self._on_mode)
            self.every(self.robot.period, self.meter.around(self._on_timer))
        if not self.settings.paused:
            self._reset(self.settings.seed)

    def health(self) -> Health:
        values = {"engine": self._engine, "time_s": f"{self._tick * self.robot.period:.2f}"}
        if self._silent_ticks >= self._timeout_ticks:
            return Health(WARN, "no commands: the brakes are on", values)
        return Health(values=values)

    def _look_for_other_publishers(self) -> None:
        publishers = self.publishers_of(self.robot.spec.state_topic)
        if self.get_fully_qualified_name() in publishers:
            publishers.remove(self.get_fully_qualified_name())
            self._refuse_other_publishers(publishers)

    def _refuse_other_publishers(self, others: list[str]) -> None:
        if others:
            names = ("another node" if "_UNKNOWN_" in name else name for name in others)
            raise InputError(
                f"{self.resolve_topic_name(self.robot.spec.state_topic)} is also published by "
                f"{', '.join(names)}, which may be a real robot. A simulation does not run beside "
                "it: set another ROS_DOMAIN_ID or namespace:=NAME."
            )

    def _on_episode(self, request: RunEpisode.Request, response: RunEpisode.Response) -> object:
        try:
            seed = convert.plan_of(request.plan).seed
        except InputError as error:
            response.message = str(error)
            return response
        if request.id not in (0, self._episode):
            self._episode, self._next_seed = request.id, seed
            if self._paused:
                self._reset(seed)
        response.success = True
        return response

    def _on_command(self, message: Any) -> None:
        read = wire.joint_command_of if self.robot.takes_gains else wire.command_of
        command = read(self.robot, message)
        if command is None:
            self.warn("dropped a command without a finite value for each joint")
            return
        self._command = command
        self._advance_if_answered()

    def _on_step(self, message: msg.Step) -> None:
        self._step, self._target.mode = message, Mode(message.mode)
        self._advance_if_answered()

    def _on_mode(self, message: String) -> None:
        self._target.mode = Mode(message.data)

    def _advance_if_answered(self) -> None:
        """In lockstep a tick ends with its Step, and with the command if the Step sent one."""
        step = self._step
        if step is None or (
            (len(step.command) or Mode(step.mode).in_control) and self._command is None
        ):
            return
        self._step = None
        self._paused = bool(step.tick.outcome) and self._next_seed is None
        if not self._paused:
            self._advance()

    def _on_timer(self) -> None:
        if self._paused:
            return
        self._silent_ticks = self._silent_ticks + 1 if self._command is None else 0
        if self._silent_ticks == self._timeout_ticks:
            self._target.brake()
        self._advance()

    def _advance(self) -> None:
        if self._next_seed is not None:
            self._reset(self._next_seed)
            return
        command, self._command = self._command, None
        self._target.step(command)
        self._tick += 1
        self._publish_state()

    def _reset(self, seed: int) -> None:
        self._target.reset(seed)
        self._tick, self._paused, self._command, self._next_seed = 0, False, None, None
        self._publish_state()

    def _publish_state(self) -> None:
        robot, stamp = self.robot, self._tick * self.robot.period
        state, imu = self._target.measure(), self._target.imu()
        if imu is not None:  # first, so that the joint states need not wait for them
            self._imu.publish(base_wire.imu_message(robot.scene.base_link, stamp, imu))
            self._odom.publish(base_wire.odom_message(robot, stamp, state.floating_base))
        self._publish_scene(stamp)
        message = wire.joint_state_message(robot, stamp, state)
        self._states.publish(message)
        if self._clock_out.get_subscription_count():
            self._clock_out.publish(Clock(clock=message.header.stamp))

    def _publish_scene(self, stamp: float) -> None:
        if self._stage:
            self._stage.publish(stage_message(self._target.stage()))
        if (objects := self._target.objects()) is not None:
            for index, publisher in self._poses.items():
                publisher.publish(scene_wire.pose_message(stamp, objects[index]))
        sensor, wrench = self.robot.spec.wrench_sensor, self._target.sensor_wrench()
        if self._wrench and sensor and wrench is not None:
            self._wrench.publish(scene_wire.wrench_message(sensor.link, stamp, wrench))


def main() -> None:
    run_node(SimBridgeNode)
