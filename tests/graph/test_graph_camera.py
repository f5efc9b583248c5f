"""Cameras and the encoder over ROS."""

import io
import itertools
import os
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
from geometry_msgs.msg import PoseStamped
from graph_tools import Probe
from PIL import Image
from sensor_msgs.msg import CameraInfo, CompressedImage, JointState

from nextstate.core.ticks import EpisodePlan
from nextstate.logs.bags.images import images_folder
from nextstate.runtime.in_process import InProcessRig
from nextstate.runtime.ros_support import start_simulated_rig
from nextstate.sim.gaps.camera_effects import Appearance, CameraError
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.scene_effects import ObjectError
from nextstate.vision.images import image_files
from nextstate_bringup import arguments, graph
from nextstate_bringup.supervisor import Supervisor
from nextstate_ros import topics
from nextstate_ros.convert import seconds_of, time_message
from nextstate_ros.settings import Settings

sys.path.append(str(Path(__file__).parents[1] / "cameras"))
from camera_tools import FOLLOWER, ON_LINK, write_seeing


def test_a_lockstep_graph_sees_and_records_what_one_process_does(write_gantry, tmp_path):
    robot = write_seeing(write_gantry, ON_LINK, policy=FOLLOWER)
    scattered = ObjectError(name="ball", scatter=(0, 0.04, 0))
    gap = Gap().plus(scattered, Appearance(light=True), CameraError(delay=0.07, noise=0.01))
    (tmp_path / "gap.yaml").write_text(gap.to_yaml())
    with (
        closing(start_simulated_rig(robot.path, tmp_path / "gap.yaml", "")) as ros,
        closing(InProcessRig(robot, gap)) as in_process,
    ):
        for seed in (1, 2):
            plan, bags = EpisodePlan(seed, 0.3), [tmp_path / f"{each}{seed}" for each in "ab"]
            ours, theirs = ros.run_episode(plan, bags[0]), in_process.run_episode(plan, bags[1])
            np.testing.assert_array_equal(ours.log.command, theirs.log.command)
            np.testing.assert_allclose(ours.log.objects["ball"], theirs.log.objects["ball"])
            files = [[f.read_bytes() for f in image_files(images_folder(b, print))] for b in bags]
            assert len(files[0]) == 5
            assert files[0] == files[1]


def test_the_encoder_alone_on_a_drivers_topics(write_gantry, domain):
    camera = ON_LINK | {"topic": "eye/image/compressed", "look_at": [1, 0, 0]}
    robot = write_seeing(write_gantry, camera)
    pixels = np.zeros((120, 160, 3), np.uint8)
    pixels[45:66, 74:94, 0] = 255  # on the axis

    def exposure():
        pixels[0, :, 2] = np.random.default_rng().integers(30, size=160)  # the sensor's noise
        Image.fromarray(pixels).save(png := io.BytesIO(), "PNG")
        return png.getvalue()

    with Supervisor(Settings(str(robot.path)), "", domain.variables()) as nodes, Probe() as probe:
        nodes.start([graph.ENCODER])
        poses = probe.collect(topics.Topic("ball/pose", PoseStamped, topics.SENSOR))
        reports = probe.collect(topics.DIAGNOSTICS)
        states = probe.node.create_publisher(JointState, "joint_states", 10)
        images = probe.node.create_publisher(CompressedImage, camera["topic"], topics.EVERY_TICK)
        clock = iter(range(10**9, 2 * 10**9))

        def send(data):
            now = next(clock)
            for late, y in ((0.0, 0.0), (0.04, 0.2), (0.08, -0.3)):
                state = JointState(name=list("xyz"), position=[0.0, y, 0.0], velocity=[0.0] * 3)
                state.header.stamp = time_message(now + late)
                states.publish(state)
            image = CompressedImage(format="png", data=data)
            image.header.stamp = time_message(now + 0.03125)
            images.publish(image)
            probe.pause(0.1)

        probe.until(lambda: send(exposure()) or poses)
        assert seconds_of(poses[0].header.stamp) % 1 == 0.03125
        assert os.getpriority(os.PRIO_PROCESS, nodes.nodes[0].process.pid) == 19
        assert poses[0].header.frame_id == "world"
        np.testing.assert_allclose(poses[0].pose.position.y, 0.2 * 0.03125 / 0.04, atol=1e-4)
        probe.until(
            lambda: send(b"noise") or any("damaged" in r.status[0].message for r in reports)
        )
        buffers = itertools.cycle([exposure() for _ in range(3)])
        probe.until(lambda: send(next(buffers)) or "is frozen" in reports[-1].status[0].message)
        poses.clear()
        for _ in range(3):
            send(next(buffers))
        assert not poses
        probe.until(lambda: send(exposure()) or poses)
        probe.until(lambda: "no image on eye/image" in reports[-1].status[0].message)
        name = robot.surroundings.cameras[0].info_topic
        infos = probe.node.create_publisher(CameraInfo, name, topics.EVERY_TICK)
        zoomed = CameraInfo(width=160, height=120, k=[900.0, 0, 80, 0, 900, 60, 0, 0, 1])
        probe.until(
            lambda: (
                infos.publish(zoomed)
                or send(exposure())
                or "(fx 900, centre 80 60" in reports[-1].status[0].message
            )
        )
        poses.clear()
        for _ in range(5):
            send(exposure())
        assert not poses


def test_only_a_robot_that_needs_them_gets_the_nodes(write_gantry):
    stop = {"stop_action": {"kind": "trigger", "service": "brake"}}
    path = str(write_seeing(write_gantry, safety=stop).path)

    def added(target, robot):
        stages = graph.stages(arguments.resolve(target, {"robot": robot})[0])
        return {graph.CAMERAS, graph.ENCODER} & {node for stage in stages for node in stage}

    assert added("sim", path) == {graph.CAMERAS, graph.ENCODER}
    assert added("hardware", path) == {graph.ENCODER}
    assert added("sim", "iiwa") == set()
