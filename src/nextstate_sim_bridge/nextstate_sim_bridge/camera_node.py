"""The simulated cameras, in a process of their own, since an image takes many ticks to render."""

from std_msgs.msg import Float64MultiArray

from nextstate.logs.image_messages import image_bytes, info_bytes
from nextstate.sim.cameras.cameras import Cameras
from nextstate.sim.gaps.gap import load_gap
from nextstate_ros import camera_wire
from nextstate_ros.node import StackNode
from nextstate_ros.process import run_node
from nextstate_sim_bridge.stage import STAGE, stage_of


class SimCameraNode(StackNode):
    """In real time it draws the newest state, so a slow machine gets fewer images.

    In lockstep it repeats each CameraInfo on every tick, with the stamp of the newest image, which
    tells the encoder whether to wait for one.
    """

    name = "sim_camera"
    parameters = ("engine", "gap", "seed")

    def load(self) -> None:
        settings, robot = self.settings, self.robot
        gap = load_gap(settings.gap, robot, settings.seed)
        with camera_wire.then_giving_way(not settings.lockstep):
            self._cameras = Cameras(robot, gap, settings.engine or robot.source_engine)

    def unload(self) -> None:
        self._cameras.close()

    def connect(self) -> None:
        self._outputs = {
            spec.name: [self.publisher(t.published()) for t in camera_wire.camera_topics(spec)]
            for spec in (mount.spec for mount in self._cameras.mounts)
        }
        self._infos: dict[str, bytes] = {}
        self.subscribe(STAGE, self.meter.around(self._on_stage))

    def _on_stage(self, message: Float64MultiArray) -> None:
        due = set(self._infos) if self.settings.lockstep else set()
        for mount, stamp, image in self._cameras.look(stage_of(self.robot, message)):
            spec, name = mount.spec, mount.spec.name
            self._outputs[name][0].publish(image_bytes(spec, stamp, image))
            self._infos[name] = info_bytes(spec, stamp, self._cameras.calibrations[name])
            due.add(name)
        for name in due:
            self._outputs[name][1].publish(self._infos[name])


def main() -> None:
    run_node(SimCameraNode)
