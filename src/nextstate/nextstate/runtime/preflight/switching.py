"""Whether a controller switch would hold the robot, judged from what ros2_control lists.

The rules follow ``ControllerManager::switch_controller`` and each controller's ``on_activate`` in
Jazzy's ros2_control 4.46 and ros2_controllers 4.42.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from nextstate.robot.spec.safety import StopAction

# Of the trajectory controller, and of the PID controller.
FROM_LAST_COMMAND = "set_last_command_interface_value_as_state_on_activation"
FROM_PRESENT_STATE = "set_current_state_as_first_setpoint"

_MOVING = ("position", "velocity", "effort")  # the command interfaces that move a joint
_FORWARDING = ("forward_command_controller", *(f"{kind}_controllers" for kind in _MOVING))
_KUKA = "kuka_controllers/"  # the types of the controllers that its drivers always load


@dataclass(frozen=True)
class ListedController:
    """A row of ``list_controllers``. Interfaces are named ``JOINT/KIND``."""

    type: str
    state: str  # unconfigured, inactive, active or finalized
    commands: Sequence[str] = ()  # the interfaces that it claims while it is active
    states: Sequence[str] = ()


@dataclass(frozen=True)
class Listing:
    """What a controller manager says of itself. Controllers go by name."""

    controllers: Mapping[str, ListedController]
    commands: Collection[str]  # the interfaces that are available
    states: Collection[str]
    commanded: Collection[str]  # the controllers that take the stack's commands
    # Those of ``holding_parameters`` that each controller to be activated has.
    parameters: Mapping[str, Mapping[str, object]] = field(default_factory=dict)


@dataclass(frozen=True)
class Switch:
    """Controllers to activate and to deactivate, in one step."""

    activate: tuple[str, ...]
    deactivate: tuple[str, ...]

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to do."""
        return not (self.activate or self.deactivate)


def remaining_switch(action: StopAction, active: Collection[str]) -> Switch:
    """What is left of a stop action while these controllers are active."""
    return Switch(
        tuple(name for name in action.activate if name not in active),
        tuple(name for name in action.deactivate if name in active and name not in action.activate),
    )


def holding_parameters(joints: Sequence[str]) -> list[list[str]]:
    """Parameters that decide which pose a controller holds, in groups that exist together."""
    return [[FROM_LAST_COMMAND], [FROM_PRESENT_STATE], [_gain(joint) for joint in joints]]


def switch_problem(action: StopAction, joints: Sequence[str], listing: Listing) -> str | None:
    """The first reason why the switch would be refused, or would not hold these joints still."""
    # Each rule needs those before it.
    rules = (_unloaded, _wrong_states, _unavailable, _contested, _unheld, _ignored)
    return next((problem for rule in rules for problem in rule(action, joints, listing)), None)


def _unloaded(action: StopAction, _: Sequence[str], listing: Listing) -> Iterator[str]:
    for name in (*action.activate, *action.deactivate):
        if name not in listing.controllers:
            loaded = ", ".join(listing.controllers) or "none"
            yield f"the stop action's controller {name} is not loaded. Loaded: {loaded}"


def _wrong_states(action: StopAction, _: Sequence[str], listing: Listing) -> Iterator[str]:
    states = {name: each.state for name, each in listing.controllers.items()}
    for name in action.activate:
        if name in action.deactivate:
            yield f"{name} is in both activate and deactivate, and no listing can confirm a restart"
    commanded = [name for name in states if name in listing.commanded]
    if not commanded:
        yield "none of the stop action's controller manager's controllers takes command.topic"
    for name in commanded:
        if name not in action.deactivate:
            yield f"{name} takes the commands, and is not in safety.stop_action.deactivate"
    idle = [name for name in commanded if states[name] != "active"]
    # One that is active already would go back to the pose that it was last given.
    if early := [name for name in action.activate if states[name] == "active"]:
        activate = f" --activate {' '.join(idle)}" if idle else ""
        yield (
            f"{early[0]} is active, and must wait inactive for the stop action: "
            f"ros2 control switch_controllers --deactivate {' '.join(early)}{activate}"
        )
    for name in idle:
        yield f"{name} takes the commands, and is {states[name]}, not active"
    for name in action.activate:
        if states[name] != "inactive":
            yield f"{name} is {states[name]}, so it cannot be activated. Spawn it with --inactive"


def _unavailable(action: StopAction, _: Sequence[str], listing: Listing) -> Iterator[str]:
    for name in action.activate:
        holder = listing.controllers[name]
        for kind, needed, available in (
            ("command", holder.commands, listing.commands),
            ("state", holder.states, listing.states),
        ):
            for interface in needed:
                # A chained controller's interfaces become available as it is activated.
                if interface not in available and _owner(interface) not in action.activate:
                    yield f"{name} needs the {kind} interface {interface}, which is not available"


def _contested(action: StopAction, joints: Sequence[str], listing: Listing) -> Iterator[str]:
    wanted = [each for name in action.activate for each in listing.controllers[name].commands]
    for interface in wanted:
        if wanted.count(interface) > 1:
            yield f"two of the controllers that the stop action activates claim {interface}"
    chained = _chain(action.activate, listing)
    for name, other in listing.controllers.items():
        if other.state != "active" or name in action.deactivate:
            continue
        for interface in other.commands:
            moves_us = any(_kinds([interface], joint) for joint in joints)
            if interface in wanted or (moves_us and name not in chained):
                yield f"{name} claims {interface}, and is not in safety.stop_action.deactivate"


def _unheld(action: StopAction, joints: Sequence[str], listing: Listing) -> Iterator[str]:
    holders = {name: listing.controllers[name] for name in action.activate}
    for joint in joints:
        if not any(_kinds(holder.commands, joint) for holder in holders.values()):
            yield f"{' and '.join(holders)} would not hold {joint}: it is not among the joints"
    followers = {_owner(each) for holder in holders.values() for each in holder.commands}
    for name in holders:
        if name not in followers:
            yield from _wrong_pose(name, joints, listing)


def _ignored(action: StopAction, joints: Sequence[str], listing: Listing) -> Iterator[str]:
    """KUKA's drivers list every interface, and heed only those of the mode that they started in."""
    if not any(each.type.startswith(_KUKA) for each in listing.controllers.values()):
        return
    ours, held = (
        [each for name in names for each in listing.controllers[name].commands]
        for names in (listing.controllers.keys() & listing.commanded, action.activate)
    )
    if any("effort" in _kinds(ours, joint) - _kinds(held, joint) for joint in joints):
        yield (
            f"{' and '.join(action.activate)} would leave the arm floating: in torque mode KUKA's "
            "driver ignores positions. Hold with a controller that sends torques"
        )


def _wrong_pose(name: str, joints: Sequence[str], listing: Listing) -> Iterator[str]:
    """A controller of a type that is not known here is taken at its word."""
    holder, parameters = listing.controllers[name], listing.parameters.get(name, {})
    if holder.type.partition("/")[0] in _FORWARDING:
        yield (
            f"{name} only forwards commands, so an old one would stay in force. "
            "Hold with a trajectory controller"
        )
    is_pid = holder.type.endswith("PidController")
    is_trajectory = holder.type.endswith("JointTrajectoryController")
    if is_pid and parameters.get(FROM_PRESENT_STATE) is not True:
        yield f"{name} would hold no pose. {_advice(FROM_PRESENT_STATE, 'true', parameters)}"
    # Where the stack itself commands positions, the last command is the present pose.
    ours = listing.controllers.keys() & listing.commanded
    fresh = [each for commanded in ours for each in listing.controllers[commanded].commands]
    from_command = parameters.get(FROM_LAST_COMMAND, is_trajectory)
    for joint in joints:
        kinds = _kinds(holder.commands, joint)
        if from_command and "position" in kinds - _kinds(fresh, joint):
            advice = _advice(FROM_LAST_COMMAND, "false", parameters)
            yield f"{name} would jump to the last position that was commanded. {advice}"
        if (is_pid or is_trajectory) and kinds == {"effort"} and not parameters.get(_gain(joint)):
            yield f"{name} would not hold {joint}, since its {_gain(joint)} is not above zero"


def _advice(parameter: str, value: str, parameters: Mapping[str, object]) -> str:
    lacking = ", which needs a newer ros2_controllers" * (parameter not in parameters)
    return f"Set its {parameter} to {value}{lacking}"


def _chain(names: Sequence[str], listing: Listing) -> list[str]:
    """These controllers, and all through which their commands pass."""
    chain = list(names)
    for name in chain:
        owners = {_owner(each) for each in listing.controllers[name].commands}
        chain += (owners & listing.controllers.keys()) - set(chain)
    return chain


def _owner(interface: str) -> str:
    """The joint, or in ``CONTROLLER/JOINT/KIND`` the chained controller."""
    return interface.partition("/")[0]


def _kinds(interfaces: Sequence[str], joint: str) -> set[str]:
    """The ways in which some command interfaces move a joint."""
    return {
        kind for kind in _MOVING for each in interfaces if f"/{each}".endswith(f"/{joint}/{kind}")
    }


def _gain(joint: str) -> str:
    return f"gains.{joint}.p"
