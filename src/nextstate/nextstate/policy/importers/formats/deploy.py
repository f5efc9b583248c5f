"""The ``deploy.yaml`` of unitree_rl_lab and unitree_rl_mjlab."""

from collections.abc import Iterator
from typing import Any

from pydantic import Field, NonNegativeInt

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.policy.importers.configs import Config, Context, Finite, Foreign, Gain, Period
from nextstate.policy.importers.facts import at_centre_of_mass
from nextstate.policy.importers.formats.managers import (
    Action,
    Command,
    Observation,
    command_kind,
    read_actions,
    velocity_task,
)
from nextstate.policy.importers.joint_orders import distinct, numbered_orders, ranks
from nextstate.policy.importers.reading import (
    MJLAB_GAIT,
    Interpretation,
    Term,
    check_count,
    rate_of,
)

_ANCHOR = "torso_link"
_SWITCHES = ("scale_first", "use_gym_history")
_TERM_FIELDS = set(Observation.model_fields)


class _Deploy(Foreign):
    """``stiffness`` and ``damping`` are in the robot's order, and the rest in the policy's."""

    joint_ids_map: list[NonNegativeInt] | None = None  # the robot's index of each policy joint
    step_dt: Period
    stiffness: list[Gain]
    damping: list[Gain]
    default_joint_pos: list[Finite] = Field(min_length=1)
    commands: dict[str, Command] = {}
    actions: dict[str, Action] = Field(min_length=1)
    observations: dict[str, Any] = Field(min_length=1)  # terms and switches, or groups of them


class DeployReader:
    """The file names no joint, so the robot's order has to come from elsewhere."""

    def __init__(self, config: Config, context: Context) -> None:
        self._path, self._context = config.path, context
        self._file = file = schema.validate(_Deploy, config.data, config.path)
        self._map = file.joint_ids_map or list(range(len(file.default_joint_pos)))
        if len(set(self._map)) != len(self._map):
            raise InputError(f"{self._path}: joint_ids_map: repeats an index. Accepted: each once")
        source = f"{self._path}: default_joint_pos"
        check_count(file.default_joint_pos, len(self._map), "of joint_ids_map", source)

    def readings(self, named: list[str]) -> list[Interpretation]:
        """``named`` has the policy's joints, if its metadata does."""
        description = self._context.description
        orders = [(named, "The policy's joints are those of its ONNX metadata")]
        orders = orders if len(named) == len(self._map) else []
        orders += [
            (joints, f"joint_ids_map counts joints in the order of {origin}")
            for joints, origin in numbered_orders(self._map, description, self._context.facts)
        ]
        if not orders:
            raise InputError(
                f"{self._path}: joint_ids_map: has {len(self._map)} joints, numbered up to "
                f"{max(self._map)}, and {description.path} has "
                f"{len(description.joints)}: {', '.join(description.joints)}"
            )
        return [
            variant
            for joints, origin in distinct(orders)
            for variant in self._variants(self._reading(joints, joints != named).assuming(origin))
        ]

    def _reading(self, joints: list[str], is_order_guessed: bool) -> Interpretation:
        file, source, groups = self._file, f"{self._path}: actions", self._groups()
        actions = {name: (command_kind(name, source), each) for name, each in file.actions.items()}
        pose = dict(zip(joints, file.default_joint_pos, strict=True))
        kind, action = read_actions(actions, pose, source)
        is_by_tick = any(_is_on(group, "use_gym_history") for group in groups)
        return Interpretation(
            joints=joints,
            observations=self._observations(groups, joints),
            action=action,
            rate=rate_of(file.step_dt),
            kind=kind,
            default_pose=file.default_joint_pos,
            stiffness=self._gains("stiffness", file.stiffness),
            damping=self._gains("damping", file.damping),
            is_order_guessed=is_order_guessed,
            command_order=[name for _, name in sorted(zip(self._map, joints, strict=True))],
            stack="by_tick" if is_by_tick else "by_term",
            task=velocity_task(file.commands),
        )

    def _gains(self, field: str, values: list[float]) -> list[float]:
        if len(values) > max(self._map):
            return [values[index] for index in self._map]
        check_count(values, len(self._map), "of joint_ids_map", f"{self._path}: {field}")
        return [values[rank] for rank in ranks(self._map)]

    def _groups(self) -> list[dict[str, Any]]:
        """The terms of each of the network's inputs."""
        given, inputs = self._file.observations, list(self._context.network.inputs)
        entries = [entry for name, entry in given.items() if name not in _SWITCHES]
        if not all(isinstance(e, dict) and e and not _TERM_FIELDS & set(e) for e in entries):
            return [given]
        if len(given) == len(inputs) == 1:
            return entries
        if set(given) != set(inputs):
            raise InputError(
                f"{self._path}: observations: has the groups {', '.join(given)}. Accepted: the "
                f"network's inputs, {', '.join(inputs)}"
            )
        if any(_is_on(group, "use_gym_history") for group in entries):
            raise InputError(f"{self._path}: observations: use_gym_history needs a single group")
        return [given[name] for name in inputs]

    def _observations(self, groups: list[dict[str, Any]], joints: list[str]) -> list[Term]:
        context, source = self._context, f"{self._path}: observations"
        given = [(str(name), group) for group in groups for name in group if name not in _SWITCHES]
        terms = context.names.find([name for name, _ in given], {}, source)
        observations = []
        for term, (name, group) in zip(terms, given, strict=True):
            entry = schema.validate(Observation, group[name] or {}, f"{source}.{name}")
            if term.startswith("motion_"):
                entry = entry.model_copy(update={"params": self._anchor() | entry.params})
            spec = entry.as_term(term, joints, f"{source}.{name}")
            spec["scale_first"] = bool(spec["clip"]) and _is_on(group, "scale_first")
            observations.append(spec)
        if any(_is_on(group, "use_gym_history") for group in groups) and (
            len({term["history"] for term in observations}) > 1
        ):
            raise InputError(f"{source}: use_gym_history needs one history_length for all terms")
        if self._is_mjlab(joints):
            return context.facts.at_sensors(observations)
        return at_centre_of_mass(observations, context.description)

    def _is_mjlab(self, joints: list[str]) -> bool:
        """Its descriptions have no actuators, and unlike Isaac Lab it keeps their order."""
        facts, described = self._context.facts, self._context.description.joints
        is_in_order = joints == [name for name in described if name in joints]
        return facts.is_mjcf and not facts.actuated and is_in_order

    def _anchor(self) -> dict[str, Any]:
        """The body by which Unitree's players follow a motion."""
        bodies = self._context.facts.bodies
        body = bodies.index(_ANCHOR) if _ANCHOR in bodies else 0
        return {"link": bodies[body], "body": body} if bodies else {}

    def _variants(self, reading: Interpretation) -> Iterator[Interpretation]:
        """Two terms mean different things to Unitree's exporters."""
        gaits = [reading]
        if reading.observes("gait_phase"):
            still = reading.with_term("gait_phase", still_below=MJLAB_GAIT["still_below"])
            gaits = [
                reading.assuming("gait_phase runs under a command of zero too"),
                still.assuming("gait_phase is zero when the command is"),
            ][:: -1 if self._is_mjlab(reading.joints) else 1]
        yield from gaits
        if reading.observes("joint_pos") and not self._context.names.is_supplied("joint_pos"):
            note = "joint_pos is taken relative to the default pose"
            yield gaits[0].with_term("joint_pos", "joint_pos_rel").assuming(note)


def _is_on(group: dict[str, Any], switch: str) -> bool:
    """In the spellings that Unitree's C++ takes, quoted or not."""
    return str(group.get(switch)).lower() in ("true", "yes", "on", "y", "1")
