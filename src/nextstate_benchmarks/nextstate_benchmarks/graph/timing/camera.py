"""The timed graph, with this process as a camera's driver."""

import itertools
import time
from collections.abc import Sequence

import numpy as np
import psutil

from nextstate.logs.image_messages import image_bytes
from nextstate.robot.cameras import mounts_of
from nextstate.vision.images import Rgb
from nextstate_benchmarks.graph.timing.loops import TimedGraph
from nextstate_bringup import graph
from nextstate_ros import camera_wire, scene_wire
from nextstate_ros.convert import seconds_of

_RATE = 30.0  # Hz


class TimedCameraGraph(TimedGraph):
    """For a robot with one camera, which finds one object."""

    def stream(self, images: Sequence[Rgb], seconds: float) -> dict[str, float]:
        """Publish the images over and over. Only one that gives a pose counts as a frame."""
        (mount,), client, ages = mounts_of(self._robot), self._client, []
        topic = camera_wire.camera_topics(mount.spec)[0].published()
        driver = client.node.create_publisher(topic.type, topic.name, topic.qos)
        (poses,) = scene_wire.pose_topics(self._robot).values()
        client.listen(poses, lambda pose: ages.append(time.time() - seconds_of(pose.header.stamp)))
        client.wait_until(lambda: driver.get_subscription_count() > 1, seconds)  # with the recorder
        (node,) = (each for each in self._stack.nodes if each.spec == graph.ENCODER)
        process, started = psutil.Process(node.process.pid), time.monotonic()
        before = sum(process.cpu_times()[:2])
        for count, image in enumerate(itertools.cycle(images), 1):
            driver.publish(image_bytes(mount.spec, time.time(), image))
            client.pause(started + count / _RATE - time.monotonic())
            if (elapsed := time.monotonic() - started) > seconds:
                break
        used = sum(process.cpu_times()[:2]) - before
        figures = {"frames_per_s": len(ages) / elapsed, "cores": used / elapsed}
        if ages:
            figures |= {"cpu_ms": 1e3 * used / len(ages), "age_ms": 1e3 * float(np.median(ages))}
        return figures
