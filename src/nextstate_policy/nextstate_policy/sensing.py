"""Everything that the robot reports, bundled for each joint-state message."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from sensor_msgs.msg import Imu as ImuMessage
from sensor_msgs.msg import JointState

from nextstate.core.arrays import Array
from nextstate.core.ticks import Base, Imu, Measurement
from nextstate.safety.inputs.imu_window import ImuWindow
from nextstate.safety.inputs.pairing import SensorSynchroniser
from nextstate.safety.limits import Limits
from nextstate_policy.scene_sensing import SceneSensing
from nextstate_ros import base_wire, scene_wire, wire
from nextstate_ros.convert import seconds_of
from nextstate_ros.node import StackNode

if TYPE_CHECKING:
    from nextstate.robot.imu_link import ImuLink


@dataclass(frozen=True)
class Sensed:
    """A fixed base has joints and a scene, and an estimated one has no odometry."""

    joints: JointState
    imu: Imu | None = None
    base: Base | None = None
    objects: Array | None = None
    wrench: Array | None = None
    imu_link: "ImuLink | None" = None

    def added_to(self, measurement: Measurement) -> Measurement:
        """The joints' measurement with the rest."""
        if self.objects is not None or self.wrench is not None:
            return replace(measurement, objects=self.objects, sensor_wrench=self.wrench)
        if self.imu is None:
            return measurement
        imu, state = self.imu, measurement.state
        if self.imu_link:
            imu = self.imu_link.at_base(imu, state, measurement.stamp)
        return replace(measurement, state=replace(state, base=self.base), imu=imu)


class Sensing:
    """Subscribes to the robot's topics. ``odom`` is among them only if the robot file says so."""

    def __init__(self, node: StackNode, deliver: Callable[[Sensed], None]) -> None:
        robot, settings = node.robot, node.settings
        self._node = node
        self._deliver = deliver
        self._synchroniser: SensorSynchroniser | None = None
        self._scene: SceneSensing | None = None
        if scene_wire.pose_topics(robot) or robot.spec.wrench_sensor:
            self._scene = SceneSensing(node, self._bundle_scene)
            return
        if not robot.has_free_base:
            node.subscribe(wire.state_topic(robot), lambda message: deliver(Sensed(message)))
            return
        self._window = ImuWindow(robot.period)
        self._imu_of = base_wire.ImuReader(robot, settings.simulated)
        readers: list[tuple[Any, Any]] = [(base_wire.imu_topic(robot), self._read_imu)]
        if robot.spec.base.state == "odom":
            readers.append((base_wire.odom_topic(robot), base_wire.base_of))
        max_age = math.inf if settings.lockstep else Limits(robot).max_age
        names = [topic.name for topic, _ in readers]
        synchroniser = SensorSynchroniser(names, max_age, self._bundle, in_step=settings.simulated)
        for topic, read in readers:
            node.subscribe(topic, partial(self._on_reading, synchroniser, topic.name, read))
        node.subscribe(wire.state_topic(robot), partial(self._on_state, synchroniser))
        self._synchroniser = synchroniser

    @property
    def problem(self) -> str | None:
        """Which of a floating base's topics holds the ticks up, or which of a scene's is lost."""
        if self._scene:
            return self._scene.problem
        return self._synchroniser.problem(time.monotonic()) if self._synchroniser else None

    def _read_imu(self, message: ImuMessage) -> Imu | None:
        stamp = seconds_of(message.header.stamp) or self._node.arrival()
        return (imu := self._imu_of(message)) and self._window.averaged(imu, stamp)

    def _on_reading(
        self, synchroniser: SensorSynchroniser, topic: str, read: Callable[[Any], Any], message: Any
    ) -> None:
        if (reading := read(message)) is None:
            self._node.warn(f"dropped a message on {topic}: not finite, or with a field absent")
            return
        stamp = seconds_of(message.header.stamp)
        synchroniser.add_reading(topic, stamp, reading, self._node.arrival())

    def _on_state(self, synchroniser: SensorSynchroniser, message: JointState) -> None:
        synchroniser.add_state(seconds_of(message.header.stamp), message, self._node.arrival())

    def _bundle_scene(
        self, joints: JointState, objects: Array | None, wrench: Array | None
    ) -> None:
        self._deliver(Sensed(joints, objects=objects, wrench=wrench))

    def _bundle(self, joints: JointState, readings: Mapping[str, Any]) -> None:
        self._deliver(replace(Sensed(joints, *readings.values()), imu_link=self._imu_of.link))
