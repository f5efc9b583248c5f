"""The recorder's bags: one that cannot raise, and clips around alarms."""

import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from nextstate.logs.recorder import BagRecorder
from nextstate.robot.robot import Robot
from nextstate.ticks import Step

BEFORE_ALARM, AFTER_ALARM = 5.0, 3.0  # s
_LONGEST_CLIP = 60.0  # s, however many alarms prolong it
_MOST_CLIPS = 200  # in one run, so that a nervous monitor cannot fill the disk

Report = Callable[[str], None]


class Bag:
    """Appears with its first Step. A failure is reported once, and ends this bag only."""

    def __init__(self, folder: Path, robot: Robot, report: Report) -> None:
        self.folder = folder
        self.ticks = 0
        self.error = ""
        self._robot = robot
        self._report = report
        self._recorder: BagRecorder | None = None

    def write(self, step: Step) -> None:
        """Record one tick."""
        if not self.error:
            self._attempt(lambda: self._write(step))

    def flush(self) -> None:
        """Hand what has been written to the operating system."""
        if self._recorder is not None and not self.error:
            self._attempt(self._recorder.flush)

    def close(self) -> None:
        """Finish the bag."""
        if self._recorder is not None and not self.error:
            self._attempt(self._recorder.close)

    def _write(self, step: Step) -> None:
        self._recorder = self._recorder or BagRecorder(self.folder, self._robot)
        self._recorder.write(step)
        self.ticks += 1

    def _attempt(self, action: Callable[[], None]) -> None:
        try:
            action()
        except Exception as error:
            self.error = f"{self.folder}: recording FAILED, and control goes on: {error}"
            self._report(self.error)
            with suppress(Exception):
                if self._recorder is not None:
                    self._recorder.close()


class AlarmClips:
    """Keeps the last seconds of Steps, and saves those around each alarm."""

    def __init__(self, folder: Path, robot: Robot, report: Report) -> None:
        self._folder = folder
        self._robot = robot
        self._report = report
        self._recent: deque[Step] = deque(maxlen=math.ceil(BEFORE_ALARM / robot.period))
        self._bag: Bag | None = None
        self._left = 0  # ticks
        self.count = 0

    def write(self, step: Step) -> None:
        """Take one tick."""
        self._recent.append(step)
        if self._bag is None:
            return
        self._bag.write(step)
        self._left -= 1
        if self._left <= 0 or self._bag.ticks * self._robot.period > _LONGEST_CLIP:
            self.close()

    def on_alarm(self) -> Path | None:
        """Start a clip, or prolong the one that is open. Returns a new clip's folder."""
        self._left = math.ceil(AFTER_ALARM / self._robot.period)
        if self._bag is not None or not self._recent:
            return None
        if self.count == _MOST_CLIPS:
            self._report(f"{self._folder}: {_MOST_CLIPS} alarms were saved; no more will be")
            return None
        self.count += 1
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{self.count:03d}"
        self._bag = Bag(self._folder / name, self._robot, self._report)
        for step in self._recent:
            self._bag.write(step)
        self._bag.flush()
        return self._bag.folder

    def close(self) -> None:
        """Finish the open clip, if there is one."""
        if self._bag is not None:
            self._bag.close()
            self._bag = None
