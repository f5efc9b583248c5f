"""Which of a bag's topics hold the robot's states and commands."""

from collections.abc import Collection
from dataclasses import dataclass

from nextstate.core.errors import InputError
from nextstate.logs import own_format as own
from nextstate.logs.bags.layout import BASE_TYPES, CONTROLLER_STATE, IMU, JOINT_STATE, POSE
from nextstate.logs.bags.records import BagTopic
from nextstate.logs.bags.scan import BagContents
from nextstate.logs.bags.tracks import Track
from nextstate.logs.names import listed

FIELDS = ("position", "velocity", "effort")


class NoJointStatesError(InputError):
    """The bag was read, but it is not clear which joint states make its log, or it has none."""


@dataclass(frozen=True)
class TopicSelection:
    """What to take from a bag. Topics are found in any namespace."""

    joints: tuple[str, ...] | None = None
    state_topic: str | None = None
    command_topic: str | None = None
    kind: str | None = None  # the field that holds a command
    receive_time: bool = False  # whether to distrust the header stamps
    strict: bool = False  # whether no other topic may stand in for ``state_topic``
    reference: bool = True  # whether to keep what the task wanted
    imu_topic: str | None = None  # these two are read from other bags only if they are named
    odom_topic: str | None = None
    pose_topics: tuple[str, ...] = ()  # of a scene's objects

    def fields(self, topic: BagTopic, is_own: bool) -> Collection[str]:
        """What to keep of a topic while scanning."""
        if topic.type == POSE:
            is_wanted = any(is_named(topic.name, each) for each in self.pose_topics)
            return ("data", "stamp") if is_wanted else ()
        if topic.type in BASE_TYPES:
            wanted = self.imu_topic if topic.type == IMU else self.odom_topic
            return ("data", "stamp") if is_own or (wanted and is_named(topic.name, wanted)) else ()
        if topic.name == own.REFERENCE_TOPIC:
            return ("position",) if self.reference else ()
        if topic.type == CONTROLLER_STATE:
            return FIELDS
        if topic.name == own.COMMAND_TOPIC or is_command(topic.name, self.command_topic):
            return (*FIELDS, "data")
        return (*FIELDS, "stamp") if topic.type == JOINT_STATE else ()


def is_named(topic: str, wanted: str) -> bool:
    """Whether a topic is the wanted one, in some namespace."""
    return topic.endswith("/" + wanted.lstrip("/"))


def is_command(topic: str, wanted: str | None) -> bool:
    """Whether a topic is the wanted one or, where none is, is named as commands are."""
    if wanted is None:
        return topic.endswith(("command", "commands", "/joint_trajectory"))
    return is_named(topic, wanted)


def state_track(bag: BagContents, request: TopicSelection) -> Track:
    """The joint states. Of several topics, the one with the wanted name and joints."""
    tracks = [t for t in bag.tracks.values() if t.has_stamps and t.joints]
    wanted = own.STATE_TOPIC if bag.is_own else request.state_topic or "joint_states"
    chosen = [track for track in tracks if is_named(track.topic.name, wanted)]
    if not chosen and not request.strict:
        chosen = [track for track in tracks if not is_command(track.topic.name, None)]
    chosen = [t for t in chosen if set(request.joints or ()) <= set(t.joints)] or chosen
    chosen = [t for t in chosen if t.topic.name == "/" + wanted.lstrip("/")] or chosen
    if len(chosen) > 1:
        raise NoJointStatesError(
            f"{bag.path}: joint states are on {listed([t.topic.name for t in chosen])}. "
            "Name one as topics.state in a mapping file."
        )
    if not chosen:
        raise NoJointStatesError(
            f"{bag.path}: no {JOINT_STATE} messages on {wanted!r}; {_contents(bag)}"
        )
    return chosen[0]


def command_track(
    bag: BagContents, state: Track, request: TopicSelection, notes: list[str]
) -> Track | None:
    """The commands that go with the joint states, if it is clear which those are."""
    wanted = own.COMMAND_TOPIC if bag.is_own else request.command_topic
    others = [track for track in bag.tracks.values() if track is not state]
    chosen = [track for track in others if is_command(track.topic.name, wanted)]
    # A controller's state has the commands that it made of whole trajectories.
    if not bag.is_own and all(track.long_trajectories for track in chosen):
        states = [track for track in others if track.topic.type == CONTROLLER_STATE]
        chosen = [
            track for track in states if set(track.joints) >= set(request.joints or ())
        ] or chosen
    if wanted and wanted.startswith("/"):
        chosen = [track for track in chosen if track.topic.name == wanted] or chosen
    else:
        spaces = {_namespace(t) for t in bag.tracks.values() if t.has_stamps}
        chosen = [t for t in chosen if _owner(t, spaces) in (_namespace(state), None)]
        beside = f"{_namespace(state)}{wanted}"
        chosen = [track for track in chosen if track.topic.name == beside] or chosen
    if len(chosen) == 1:
        return chosen[0]
    if chosen:
        notes.append(
            f"commands are on {listed([t.topic.name for t in chosen])}, so none were read; "
            "name one as topics.command in a mapping file"
        )
    elif wanted and not bag.is_own:
        notes.append(f"there are no commands on {wanted!r}; {_contents(bag)}")
    return None


def _namespace(track: Track) -> str:
    return track.topic.name.rpartition("/")[0] + "/"


def _owner(track: Track, namespaces: set[str]) -> str | None:
    """The innermost of the robots' namespaces that a topic lies in."""
    return max((n for n in namespaces if track.topic.name.startswith(n)), key=len, default=None)


def _contents(bag: BagContents) -> str:
    heard = [topic.name for topic, count in bag.counts.items() if count.messages]
    return f"the bag has {listed(heard)}" if heard else "the bag is empty"
