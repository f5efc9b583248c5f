"""The recorder node: Steps in, bags out. No other node waits for it."""

import time
from pathlib import Path

import numpy as np
from nextstate_msgs import msg
from nextstate_msgs.srv import RunEpisode
from rosbags.typesys import Stores, get_typestore
from std_msgs.msg import Float64MultiArray, String

from nextstate.core.errors import InputError
from nextstate.core.files import refuse_existing
from nextstate.core.ticks import Outcome
from nextstate.logs.recorder import with_gripper
from nextstate_bringup.bags import AFTER_ALARM, AlarmClips, RecordedBag, Recording
from nextstate_bringup.footage import Footage
from nextstate_ros import convert, topics
from nextstate_ros.claim import Claim
from nextstate_ros.diagnostics import ERROR, WARN, Health
from nextstate_ros.node import StackNode
from nextstate_ros.process import run_node

_QUIET = 0.2  # s without a Step, after which none is on its way
_EPISODE_SILENCE = 3.0  # s without a Step that interrupt an episode in real time
_EPISODE_START = 20.0  # s that its first Step may take


class RecorderNode(StackNode):
    """Records the whole run, a client's episodes, and the seconds around alarms."""

    name = "recorder"
    parameters = ("record", "alarms")

    def load(self) -> None:
        get_typestore(Stores.ROS2_JAZZY)  # slow the first time
        self._grips = bool(self.robot.gripper_joints) and not self.settings.simulated
        self._recorded = self.robot.with_gripper_as_joints() if self._grips else self.robot

    def connect(self) -> None:
        record, alarms = self.settings.record, self.settings.alarms
        self._run = (
            Recording(Path(record), self._recorded, self._fail, self.warn) if record else None
        )
        self._clips = AlarmClips(Path(alarms), self._recorded, self._fail) if alarms else None
        self._claim = Claim()
        self._episode: RecordedBag | None = None
        self._outcome = ""
        self._episode_heard = 0.0
        self._grip = np.full((topics.GRIP_ROWS, len(self.robot.gripper_joints)), np.nan)
        if self._grips:  # it wakes the node, so that a Step is never more than a tick from its grip
            self.subscribe(topics.GRIP, self._on_grip)
        # On hardware nothing but a bag is worth a stream of images to this process.
        self._footage = Footage(self, is_wanted=bool(record) or self.settings.simulated)
        self.subscribe(topics.STEP, self.meter.around(self._on_step), wakes=False)
        self.subscribe(topics.ALARM, self._on_alarm)
        self.serve(RunEpisode, "episode", self._on_episode)
        self.every(0.1, self._on_timer)

    def may_end(self, waited: float) -> bool:
        monitor_has_left = not self.count_publishers(topics.STEP.name)
        return monitor_has_left and min(waited, self.meter.input_age) > _QUIET

    def disconnect(self) -> None:
        for bag in (self._run, self._episode, self._clips):
            if bag is not None:
                bag.close()

    def health(self) -> Health:
        run, clips = self._run, self._clips
        values = {
            "bag": str(run.bag.folder) if run else "",
            "ticks": str(run.ticks if run else 0),
            "lost_ticks": str(run.lost_ticks if run else 0),
            "alarm_bags": str(clips.count if clips else 0),
        }
        # The run's bag shows when the disk works again. Without one, only the next clip does.
        if error := next((b.error for b in (run or clips, self._episode) if b and b.error), ""):
            return Health(ERROR, error, values)
        if clips and clips.error:
            return Health(WARN, clips.error, values)
        if run and run.lost_ticks:
            return Health(WARN, f"recording again, after losing {run.lost_ticks} ticks", values)
        return Health(values=values)

    @property
    def _open_episode(self) -> RecordedBag | None:
        return None if self._outcome else self._episode

    def _new_bag(self, folder: str) -> RecordedBag:
        refuse_existing(Path(folder))
        return RecordedBag(Path(folder), self._recorded, self._fail)

    def _fail(self, message: str) -> None:
        self.get_logger().error(message)

    def _on_grip(self, message: Float64MultiArray) -> None:
        if len(message.data) == self._grip.size and (gripper := self.robot.spec.gripper):
            self._grip = np.reshape(message.data, self._grip.shape)
            if gripper.command and gripper.command.kind != self.robot.spec.command.kind:
                self._grip[0] = np.nan  # a bag has one kind of command

    def _on_step(self, message: msg.Step) -> None:
        step = convert.step_of(message)
        step = with_gripper(step, *self._grip) if self._grips else step
        for bag in (self._run, self._clips):
            if bag is not None:
                bag.write(step)
        footage = self._footage.take()
        if self._run is not None:
            for each in footage:
                self._run.bag.write_camera(*each)
        if (episode := self._open_episode) is None:
            return
        if message.tick.episode == self._claim.id:
            self._episode_heard = time.monotonic()
            episode.write(step)
            for each in footage:
                episode.write_camera(*each)
            if message.tick.outcome:
                self._end_episode(message.tick.outcome)
        elif episode.ticks:  # the policy node gave it up, or was restarted
            self._end_episode(Outcome.INTERRUPTED.value)

    def _on_alarm(self, message: String) -> None:
        if self._run is not None:
            self._run.bag.write_alarm(message.data)
        if self._clips is not None and (folder := self._clips.on_alarm(message.data)):
            self.get_logger().info(f"saving the seconds around this alarm in {folder}")

    def _on_episode(self, request: RunEpisode.Request, response: RunEpisode.Response) -> object:
        try:
            bag = self._episode if request.id == self._claim.id else self._new_bag(request.bag)
            if self._claim.take(request.id, busy=self._open_episode is not None):
                self._end_episode(Outcome.INTERRUPTED.value)
                self._episode, self._outcome, self._episode_heard = bag, "", time.monotonic()
        except (InputError, OSError) as error:
            response.message = str(error)
            return response
        if bag is not None:
            response.success, response.message = not bag.error, bag.error
            response.ticks, response.outcome = bag.ticks, self._outcome
        return response

    def _end_episode(self, outcome: str) -> None:
        if episode := self._open_episode:
            episode.close()
            self._outcome = outcome

    def _on_timer(self) -> None:
        """A bag flushes as Steps arrive, so this covers the time after they have stopped."""
        silence = self.meter.input_age
        for bag in (self._run, self._episode):
            if bag is not None and silence > _QUIET:
                bag.flush()
        if self._clips is not None and silence > AFTER_ALARM:
            self._clips.close()
        patience = _EPISODE_SILENCE if self._episode and self._episode.ticks else _EPISODE_START
        if not self.settings.lockstep and time.monotonic() - self._episode_heard > patience:
            self._end_episode(Outcome.INTERRUPTED.value)


def main() -> None:
    run_node(RecorderNode)
