"""What a launch file's arguments are, and what they make it start.

``ros2 launch`` runs on the system's Python, so this and all that it imports need only the standard
library. The arguments are checked by an executable, which has nextstate's libraries.
"""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from nextstate.core.errors import InputError
from nextstate_bringup import graph
from nextstate_ros.settings import DESCRIPTIONS, Settings
from nextstate_ros.supervision import BAD_INPUT

_COMMON = {"robot": "", "model": "", "adapt": Settings.adapt, "record": "", "namespace": ""}
_COMMON |= {"seed": "0", "layout": Settings.layout, "priority": str(Settings.priority), "cpus": ""}
_SIMULATION = {"engine": "", "gap": "none", "lockstep": "false", "window": "false"}
_SIMULATION |= {"start": Settings.start}
DEFAULTS = {  # of each target
    "sim": _COMMON | {"robot": "iiwa", "task": "exercise"} | _SIMULATION,
    "hardware": _COMMON | {"task": "hold"},
}
COLLECTION = {"target": "sim", "out": "", "rounds": ""}
# Left empty for a collection, each takes the default of the target, which is not known yet.
OF_LAUNCH_FILE = DEFAULTS | {"collect": COLLECTION | dict.fromkeys(DEFAULTS["sim"], "")}
HELP = DESCRIPTIONS | {
    "namespace": "Put before every ROS name but /diagnostics.",
    "target": "sim or hardware.",
    "out": "The folder for the bags and models. Collection resumes if it holds some.",
    "rounds": "How many rounds of run, record, train and swap. Empty takes collect's default.",
}
_CHECKER = graph.NodeSpec("nextstate_bringup", "check_arguments")


@dataclass(frozen=True)
class Plan:
    """A graph, and for a collection the command to run once it is up."""

    settings: Settings
    namespace: str
    collect: list[str] = field(default_factory=list)

    def text(self) -> str:
        """As one line of JSON."""
        return json.dumps(asdict(self))


def make_plan(launch_file: str, values: Mapping[str, str]) -> Plan:
    """For ``sim``, ``hardware`` or ``collect``, with a value for each of its arguments."""
    command = [_CHECKER.path(), launch_file, json.dumps(dict(values))]
    # In a session of its own it misses the terminal's Ctrl-C, which is the launch's to handle.
    checker = subprocess.run(
        command, capture_output=True, text=True, errors="replace", start_new_session=True
    )
    if checker.returncode == BAD_INPUT:
        raise InputError(checker.stderr.strip().removeprefix("error: "))
    sys.stderr.write(checker.stderr)
    if checker.returncode:
        raise InputError(graph.failed_start(_CHECKER, checker.returncode))
    fields = json.loads(checker.stdout.splitlines()[-1])  # libraries may have printed before it
    return Plan(**fields | {"settings": Settings(**fields["settings"])})


def split(words: Sequence[str]) -> dict[str, str]:
    """``name:=value`` words. As in ``ros2 launch``, the last value of a name counts."""
    for word in words:
        if ":=" not in word:
            raise InputError(f"got '{word}'. Accepted: name:=value, such as robot:=iiwa")
    return dict(word.split(":=", 1) for word in words)


def refuse_unknown(given: Sequence[str], accepted: Sequence[str]) -> None:
    """A mistyped ``model`` must not quietly start a robot without one."""
    for name in given:
        if name not in accepted:
            raise InputError(f"{name}: is no argument here. Accepted: {', '.join(accepted)}")
