"""The stand-in robot as a process, and a person who watches it."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from graph_tools import Probe, wait_for
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from sensor_msgs.msg import JointState

from nextstate_ros import topics
from nextstate_ros.convert import seconds_of

STAND_IN = Path(__file__).parents[2] / "benchmarks" / "stand_in.py"
WITHOUT_EXTRAS = Path(__file__).parents[1] / "api" / "without_extras.py"
TRUTH = topics.Topic("truth", JointState, topics.QUEUED)
TOLERABLE = ("shuffled", "extra", "split", "nan", "repeated_stamps")


@contextmanager
def stand_in(robot, *options):
    """The robot that a file describes, with flaws that the file does not know."""
    spec, command = robot.spec, robot.spec.command
    words = ["--urdf", robot.description.path, "--rate", 2 * spec.rate, "--topic", command.topic]
    words += ["--kind", command.kind, "--interface", command.interface]
    words += ["--stiffness", *robot.servo.stiffness, "--damping", *robot.servo.damping]
    words += ["--adds-gravity"] if command.adds_gravity else []
    # In its own session, a scheduler that is fair to sessions keeps other tests from starving it.
    arguments = [sys.executable, STAND_IN, *map(str, [*words, *options])]
    with subprocess.Popen(arguments, start_new_session=True) as process:
        try:
            yield process
        finally:
            process.kill()


def nextstate(*words, **options):
    """A command as the base install runs it, which a robot has. It trains no network."""
    command = [sys.executable, "-P", WITHOUT_EXTRAS, "nextstate", *map(str, words)]
    return subprocess.Popen(command, start_new_session=True, **options)


class Operator(Probe):
    """Sees the monitor's mode, and what the robot really does."""

    def __init__(self, namespace=""):
        super().__init__(namespace)
        self.truth, self._modes = self.collect(TRUTH), self.collect(topics.MODE)

    @property
    def mode(self):
        return self._modes[-1].data if self._modes else None

    @property
    def in_control(self):
        return self.mode in ("running", "caution")

    @property
    def is_braked(self):
        return not len(self.truth[-1].effort)

    def travel(self, since):
        """The furthest that a joint has been from where it was in an earlier ``truth``."""
        path = np.array([message.position for message in self.truth[since:]])
        return np.abs(path - path[0]).max()

    def set_habits(self, *habits):
        parameter = Parameter("habits", value=" ".join(habits)).to_parameter_msg()
        request = SetParameters.Request(parameters=[parameter])
        assert self.call(SetParameters, "stand_in/set_parameters", request).results[0].successful

    def arm(self):
        """Only a refusal before anything moves is waited out: the machine may be busy."""

        def attempt():
            if self.trigger("monitor/reset").success:
                self.trigger("release")
            answer = self.trigger("monitor/arm")
            assert "arming test" not in answer.message, answer.message
            return answer.success

        wait_for(attempt, "arming")
        self.until(lambda: self.in_control)

    def refusal(self, *reasons):
        """Wait until arming is refused for one of these reasons. It must never be granted."""

        def is_refused():
            answer = self.trigger("monitor/arm")
            assert not answer.success
            return any(words in answer.message for words in reasons)

        wait_for(is_refused, f"a refusal with one of {reasons}")

    def speed(self, samples=1):
        return np.abs([message.velocity for message in self.truth[-samples:]]).max()

    def until_moving(self, speed=0.2):
        self.more(self.truth, 12)
        self.until(lambda: self.speed() > speed)

    def until_at_rest(self):
        self.more(self.truth, 30)
        self.until(lambda: self.speed(30) < 0.05)

    def tracking(self, settle, seconds):
        """RMS distance from ``reference``, and how far that moved, in rad, on the robot's clock."""
        references = self.collect(topics.REFERENCE)
        start = seconds_of(self.more(references, 1)[0].header.stamp) + settle
        self.until(lambda: seconds_of(references[-1].header.stamp) > start + seconds)
        scored = [each for each in references if seconds_of(each.header.stamp) >= start]
        self.more(self.truth, 3)
        times = [seconds_of(each.header.stamp) for each in self.truth]
        stamps = [seconds_of(each.header.stamp) for each in scored]
        joints = np.array([each.position for each in self.truth]).T
        wanted = np.array([each.position for each in scored])
        error = wanted - np.transpose([np.interp(stamps, times, joint) for joint in joints])
        return np.sqrt(np.mean(error**2)), np.ptp(wanted, axis=0).max()

    def assert_tracks(self, settle, seconds):
        self.arm()
        rms, travel = self.tracking(settle, seconds)
        assert self.in_control and rms < 0.05 and travel > 0.1, (self.mode, rms, travel)
