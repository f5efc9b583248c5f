"""Isaac Lab's ``env.yaml``, which names no joint's place, and its IO descriptors, which do."""

from dataclasses import replace
from typing import Any, Literal

from pydantic import Field, NonNegativeInt

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.policy.importers.configs import Config, Context, Finite, Foreign, Gain, Period
from nextstate.policy.importers.facts import at_centre_of_mass
from nextstate.policy.importers.formats.environment import Environment
from nextstate.policy.importers.formats.managers import (
    Action,
    Observation,
    kind_of_class,
    last_name,
    matching,
    read_actions,
)
from nextstate.policy.importers.joint_orders import in_robot_order, isaac_orders
from nextstate.policy.importers.reading import (
    Interpretation,
    Term,
    check_count,
    match_joints,
    rate_of,
)

# By function. Others' code may use a name of ours for something else, so these are all that count.
_FUNCTIONS = {
    **{name: name for name in ("base_lin_vel", "base_ang_vel", "projected_gravity", "gait_phase")},
    **{name: name for name in ("joint_pos", "joint_pos_rel", "joint_vel", "last_action")},
    "joint_vel_rel": "joint_vel",
    "base_pos_z": "base_height",
    "root_lin_vel_w": "base_world_vel",
    "root_quat_w": "base_quat_wxyz",
    "imu_ang_vel": "base_ang_vel",
    "imu_projected_gravity": "projected_gravity",
}
_IMU_NOTE = "The IMU is taken to be on the base, and not turned"
_GROUPS = ("policy", "actor", "student")


class _EnvAction(Action):
    class_type: str
    use_default_offset: bool = False


class _EnvTerm(Observation):
    func: str
    modifiers: list[Any] = []


class _Group(Foreign):
    history_length: NonNegativeInt | None = None
    flatten_history_dim: bool = True
    history_order: Literal["term", "time"] = "term"


class _Managers(Foreign):
    actions: dict[str, _EnvAction | None] = Field(min_length=1)
    observations: dict[str, dict[str, Any] | None] = Field(min_length=1)


def describes_terms(config: Config) -> bool:
    """A direct environment has its observation in its code, and mjlab names no function."""
    actions = config.data.get("actions")
    terms = actions.values() if isinstance(actions, dict) else ()
    return any(isinstance(term, dict) and "class_type" in term for term in terms)


class EnvReader:
    """One reading for each order in which the simulator may have listed the joints."""

    def __init__(self, config: Config, environment: Environment, context: Context) -> None:
        self._path, self._environment, self._context = config.path, environment, context
        self._file = schema.validate(_Managers, config.data, config.path)

    def readings(self) -> list[Interpretation]:
        """The likeliest first."""
        description, environment = self._context.description, self._environment
        for pattern in (each for actuator in environment.actuators for each in actuator.patterns):
            matching(pattern, description.joints, f"{environment.source}.actuators")
        joints = [name for name in description.joints if environment.drives(name)]
        if _layout(self._reading(joints)) == _layout(self._reading(joints[::-1])):
            return [self._reading(joints)]  # every term lists its joints
        return [
            replace(self._reading(order), is_order_guessed=True).assuming(
                f"env.yaml does not give the joints' order. The guess is {origin}: "
                f"{', '.join(order)}"
            )
            for order, origin in isaac_orders(description, joints)
        ]

    def _reading(self, joints: list[str]) -> Interpretation:
        environment, source = self._environment, f"{self._path}: actions"
        pose = dict(zip(joints, environment.pose(joints), strict=True))
        actions = {
            name: (kind_of_class(action.class_type, f"{source}.{name}"), _with_offset(action))
            for name, action in self._file.actions.items()
            if action
        }
        kind, action = read_actions(actions, pose, source)
        name = _policy_group(self._file.observations, f"{self._path}: observations")
        given, source = self._file.observations[name] or {}, f"{self._path}: observations.{name}"
        group = schema.validate(_Group, given, source)
        entries = {
            key: schema.validate(_EnvTerm, _by_names(entry), f"{source}.{key}")
            for key, entry in given.items()
            if isinstance(entry, dict)
        }
        terms = self._terms(entries, joints, source)
        if group.history_length is not None:
            terms = [term | {"history": max(1, group.history_length)} for term in terms]
        is_by_tick = group.history_order == "time" or not group.flatten_history_dim
        has_imu = any(last_name(entry.func).startswith("imu_") for entry in entries.values())
        return Interpretation(
            joints=joints,
            observations=at_centre_of_mass(terms, self._context.description),
            action=action,
            rate=environment.rate,
            kind=kind,
            command_order=in_robot_order(joints, self._context.description),
            stack="by_tick" if is_by_tick else "by_term",
            assumptions=(_IMU_NOTE,) * has_imu,
        )

    def _terms(self, entries: dict[str, _EnvTerm], joints: list[str], source: str) -> list[Term]:
        meanings = {key: self._meaning(entry) for key, entry in entries.items()}
        terms = self._context.names.find(list(entries), meanings, source)
        return [
            entry.as_term(term, joints, f"{source}.{key}")
            for term, (key, entry) in zip(terms, entries.items(), strict=True)
        ]

    def _meaning(self, entry: _EnvTerm) -> str:
        function, environment = last_name(entry.func), self._environment
        if entry.modifiers or entry.params.get("action_name"):
            return ""
        if function == "generated_commands":
            command = environment.commands.get(str(entry.params.get("command_name")))
            return "velocity_commands" if command and command.task() else ""
        if function == "root_quat_w" and environment.start.rot == [0, 0, 0, 1]:  # from version 3
            return "base_quat_xyzw"
        return _FUNCTIONS.get(function, "")


def _with_offset(action: _EnvAction) -> Action:
    offset = None if action.use_default_offset else action.offset or 0.0
    if isinstance(offset, dict):  # joints that it does not name get zero
        offset = {".*": 0.0} | offset
    return action.model_copy(update={"offset": offset})


def _by_names(entry: dict[str, Any]) -> dict[str, Any]:
    """Indices that were resolved from names hold only in an order that the file does not give."""
    params = entry.get("params")
    asset = params.get("asset_cfg") if isinstance(params, dict) else None
    if isinstance(params, dict) and isinstance(asset, dict) and asset.get("joint_names"):
        return entry | {"params": params | {"asset_cfg": asset | {"joint_ids": None}}}
    return entry


def _layout(reading: Interpretation) -> list[list[str]]:
    """The joints of the action and of each term that has any."""
    lists = [
        term["params"].get("joints") for term in reading.observations if "joint" in term["term"]
    ]
    return [each or reading.joints for each in (reading.action["joints"], *lists)]


def _policy_group(groups: dict[str, Any], source: str) -> str:
    names = [name for name in _GROUPS if groups.get(name)] or [n for n in groups if groups[n]]
    if not names or (len(names) > 1 and names[0] not in _GROUPS):
        raise InputError(f"{source}: has the groups {', '.join(groups)}. Accepted: policy")
    return names[0]


class _DescribedAction(Action):
    full_path: str
    joint_names: list[str] = []


class _Extras(Foreign):
    modifiers: list[Any] = []


class _DescribedTerm(Foreign):
    name: str
    shape: list[int] = []
    observation_type: str = ""
    joint_names: list[str] = []
    overloads: Observation = Observation()
    extras: _Extras = _Extras()


class _Articulation(Foreign):
    joint_names: list[str] = Field(min_length=1)
    default_joint_pos: list[Finite]
    default_joint_stiffness: list[Gain]
    default_joint_damping: list[Gain]
    default_joint_armature: list[Gain]


class _Scene(Foreign):
    dt: Period


class _Descriptors(Foreign):
    actions: list[_DescribedAction] = Field(min_length=1)
    observations: dict[str, list[_DescribedTerm]] = Field(min_length=1)
    articulations: dict[str, _Articulation] = Field(min_length=1)
    scene: _Scene


def read_descriptors(config: Config, context: Context) -> list[Interpretation]:
    """They leave nothing open but an explicit actuator's gains, which the simulator has as zero."""
    path, description = config.path, context.description
    file = schema.validate(_Descriptors, config.data, path)
    name = "robot" if "robot" in file.articulations else next(iter(file.articulations))
    robot, source = file.articulations[name], f"{path}: articulations.{name}"
    joints = match_joints(robot.joint_names, description, f"{source}.joint_names")
    for field, values in robot:
        check_count(values, len(joints), "of joint_names", f"{source}.{field}")
    actions = {}
    for index, each in enumerate(file.actions):
        source = f"{path}: actions[{index}]"
        kind = kind_of_class(each.full_path, source)
        ids = _places(each.joint_names, robot.joint_names, source)
        update = {"joint_ids": ids, "offset": each.offset or 0.0}
        actions[str(index)] = kind, each.model_copy(update=update)
    pose = dict(zip(joints, map(_tidy, robot.default_joint_pos), strict=True))
    kind, action = read_actions(_tidy(actions), pose, f"{path}: actions")
    group = _policy_group(file.observations, f"{path}: observations")
    terms, notes = _described_terms(file.observations[group], robot, joints, context, str(path))
    gains = list(zip(robot.default_joint_stiffness, robot.default_joint_damping, strict=True))
    reading = Interpretation(
        joints=joints,
        observations=at_centre_of_mass(terms, description),
        action=action,
        rate=rate_of(file.scene.dt),
        kind=kind,
        default_pose=list(pose.values()),
        stiffness=[_tidy(pair[0]) if any(pair) else None for pair in gains],
        damping=[_tidy(pair[1]) if any(pair) else None for pair in gains],
        rotor_inertia=[_tidy(value) or None for value in robot.default_joint_armature],
        command_order=in_robot_order(joints, description),
        assumptions=notes,
    )
    if not reading.observes("base_quat_wxyz"):
        return [reading]
    xyzw = reading.with_term("base_quat_wxyz", "base_quat_xyzw")
    return [reading.assuming("root_quat_w is wxyz"), xyzw.assuming("root_quat_w is xyzw")]


def _described_terms(
    given: list[_DescribedTerm],
    robot: _Articulation,
    joints: list[str],
    context: Context,
    path: str,
) -> tuple[list[Term], tuple[str, ...]]:
    meanings, notes, source = {}, [], f"{path}: observations"
    for each in given:
        meanings[each.name] = "" if each.extras.modifiers else _FUNCTIONS.get(each.name, "")
        if each.observation_type == "Command" and each.shape == [3] and not each.extras.modifiers:
            meanings[each.name] = "velocity_commands"
            notes.append(f"{each.name} is taken to be forward, sideways and turning velocity")
        notes += [_IMU_NOTE] * each.name.startswith("imu_")
    found = context.names.find([each.name for each in given], meanings, source)
    terms = []
    for term, each in zip(found, given, strict=True):
        asset = {"joint_ids": _places(each.joint_names, robot.joint_names, source)}
        entry = _tidy(each.overloads).model_copy(update={"params": {"asset_cfg": asset}})
        terms.append(entry.as_term(term, joints, f"{source}.{each.name}"))
    return terms, tuple(notes)


def _places(names: list[str], among: list[str], source: str) -> list[int]:
    if stray := [name for name in names if name not in among]:
        raise InputError(f"{source}: joint_names: got '{stray[0]}'. Accepted: {', '.join(among)}")
    return [among.index(name) for name in names]


def _tidy(value: Any) -> Any:
    """Without the digits that a float32 gained when it was written as a double."""
    if isinstance(value, float):
        return float(f"{value:.7g}")
    if isinstance(value, Foreign):
        return value.model_copy(update={field: _tidy(each) for field, each in value})
    if isinstance(value, dict):
        return {key: _tidy(each) for key, each in value.items()}
    return type(value)(map(_tidy, value)) if isinstance(value, list | tuple) else value
