"""The recorder's bags: one that cannot raise, a run that outlasts its bags, and alarms' clips."""

import itertools
import math
import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from nextstate.core.ticks import Step
from nextstate.logs.recorder import BagRecorder
from nextstate.robot.robot import Robot

BEFORE_ALARM, AFTER_ALARM = 5.0, 3.0  # s
_LONGEST_CLIP = 60.0  # s, however many alarms prolong it
_MOST_CLIPS = 200  # in one run, so that a nervous monitor cannot fill the disk
_RETRY = 2.0  # s between attempts to record again
_REMINDER = 30.0  # s between repeats of the error in the log

Report = Callable[[str], None]


class RecordedBag:
    """Appears with its first Step. A failure is reported once, and ends this bag only."""

    def __init__(self, folder: Path, robot: Robot, report: Report) -> None:
        self.folder = folder
        self.ticks = 0
        self.error = ""
        self._robot = robot
        self._report = report
        self._recorder: BagRecorder | None = None

    @property
    def saved_ticks(self) -> int:
        """Those that a failure can no longer lose."""
        return self._recorder.saved_steps if self._recorder else 0

    def write(self, step: Step) -> None:
        """Record one tick."""
        if not self.error:
            self._attempt(lambda: self._write(step))

    def write_alarm(self, text: str) -> None:
        """Record an alarm."""
        if self._recorder is not None and not self.error:
            self._attempt(partial(self._recorder.write_alarm, text))

    def write_camera(self, topic: str, message: bytes) -> None:
        """Record a camera's serialised message."""
        if self._recorder is not None and not self.error:
            self._attempt(partial(self._recorder.write_camera, topic, message))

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


class Recording:
    """The whole run. After a failure or a restart it goes on in ``FOLDER_part2``, and so on."""

    def __init__(self, folder: Path, robot: Robot, fail: Report, inform: Report) -> None:
        self._folder, self._robot = folder, robot
        self._fail, self._inform = fail, inform
        self.ticks = self.lost_ticks = 0
        self.error = ""  # until a later bag has saved something
        self._failed = self._reported = -math.inf
        self.bag = self._next_bag()
        if self.bag.folder != folder:
            inform(f"{folder} already exists: recording in {self.bag.folder}")

    def write(self, step: Step) -> None:
        """Record one tick, or count it as lost."""
        self.ticks += 1
        if self.bag.error and time.monotonic() - self._failed >= _RETRY:
            self.bag = self._next_bag()
        self.bag.write(step)
        self.lost_ticks += bool(self.bag.error)
        if self.error and not self.bag.error and self.bag.saved_ticks:
            self.error, self._reported = "", -math.inf
            self._inform(f"recording again, in {self.bag.folder}; {self.lost_ticks} ticks are lost")

    def flush(self) -> None:
        """Hand what has been written to the operating system."""
        self.bag.flush()

    def close(self) -> None:
        """Finish the present bag."""
        self.bag.close()

    def _next_bag(self) -> RecordedBag:
        parts = (Path(f"{self._folder}_part{number}") for number in itertools.count(2))
        folder = next(filter(_is_free, itertools.chain([self._folder], parts)))
        return RecordedBag(folder, self._robot, self._on_failure)

    def _on_failure(self, error: str) -> None:
        self.error, self._failed = error, time.monotonic()
        self.lost_ticks += self.bag.ticks - self.bag.saved_ticks
        if self._failed - self._reported >= _REMINDER:
            self._reported = self._failed
            self._fail(error)


def _is_free(folder: Path) -> bool:
    try:
        return not any(folder.iterdir())
    except OSError:  # missing, or out of reach, which the bag will then report
        return not os.path.lexists(folder)


class AlarmClips:
    """Keeps the last seconds of Steps, and saves those around each alarm."""

    def __init__(self, folder: Path, robot: Robot, report: Report) -> None:
        self._folder = folder
        self._robot = robot
        self._report = report
        self._recent: deque[Step] = deque(maxlen=math.ceil(BEFORE_ALARM / robot.period))
        self._bag: RecordedBag | None = None
        self._left = 0  # ticks
        self.count = 0
        self.error = ""  # of the latest clip

    def write(self, step: Step) -> None:
        """Take one tick."""
        self._recent.append(step)
        if self._bag is None:
            return
        self._bag.write(step)
        self._left -= 1
        is_too_long = self._bag.ticks * self._robot.period > _LONGEST_CLIP
        if self._left <= 0 or is_too_long or self._bag.error:
            self.close()

    def on_alarm(self, text: str) -> Path | None:
        """Start a clip, or prolong the one that is open. Returns a new clip's folder."""
        self._left = math.ceil(AFTER_ALARM / self._robot.period)
        if self._bag is not None:
            self._bag.write_alarm(text)
        if self._bag is not None or not self._recent:
            return None
        if self.count == _MOST_CLIPS:
            self._on_failure(f"{self._folder}: {_MOST_CLIPS} alarms were saved; no more will be")
            return None
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{self.count + 1:03d}"
        bag = RecordedBag(self._folder / name, self._robot, self._on_failure)
        for step in self._recent:
            bag.write(step)
        bag.write_alarm(text)
        bag.flush()
        self.count += bool(bag.saved_ticks)
        if bag.error:
            return None
        self._bag, self.error = bag, ""
        return bag.folder

    def close(self) -> None:
        """Finish the open clip, if there is one."""
        if self._bag is not None:
            self._bag.close()
            self._bag = None

    def _on_failure(self, error: str) -> None:
        if error != self.error:
            self.error = error
            self._report(error)
