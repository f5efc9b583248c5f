"""The deployment configs of unitree_rl_gym, whose observation is in its players' code."""

from pydantic import Field, NonNegativeInt, PositiveInt

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.policy.importers.configs import Config, Context, Finite, Foreign, Gain, Period
from nextstate.policy.importers.joint_orders import Order, distinct, numbered_orders
from nextstate.policy.importers.reading import Interpretation, Term, check_count, rate_of

_GAIT_PERIOD = 0.8  # s


class _Settings(Foreign):
    """The real robot's has the motors' numbers, and holds the arms and the waist."""

    control_dt: Period | None = None
    simulation_dt: Period | None = None
    control_decimation: PositiveInt = 1
    kps: list[Gain] = Field(min_length=1)
    kds: list[Gain]
    default_angles: list[Finite]
    leg_joint2motor_idx: list[NonNegativeInt] = []
    arm_waist_joint2motor_idx: list[NonNegativeInt] = []
    arm_waist_kps: list[Gain] = []
    arm_waist_kds: list[Gain] = []
    arm_waist_target: list[Finite] = []
    ang_vel_scale: Finite
    dof_pos_scale: Finite
    dof_vel_scale: Finite
    action_scale: Finite
    cmd_scale: tuple[Finite, Finite, Finite]
    max_cmd: tuple[Gain, Gain, Gain] | None = None


def read_unitree_gym(config: Config, context: Context) -> list[Interpretation]:
    """One reading for each order that the motors' numbers may count in."""
    path, description = config.path, context.description
    file = schema.validate(_Settings, config.data, path)
    period = file.control_dt or file.control_decimation * (file.simulation_dt or 0.0)
    if not period:
        raise InputError(f"{path}: has no rate. Accepted: control_dt, or simulation_dt")
    count, held = len(file.kps), file.arm_waist_joint2motor_idx
    legs = file.leg_joint2motor_idx or list(range(count))
    for field, values in (("kds", file.kds), ("default_angles", file.default_angles)):
        check_count(values, count, "of kps", f"{path}: {field}")
    check_count(legs, count, "of kps", f"{path}: leg_joint2motor_idx")
    for field in ("arm_waist_kps", "arm_waist_kds", "arm_waist_target"):
        check_count(getattr(file, field), len(held), "held motor", f"{path}: {field}")
    orders: list[Order] = []
    if file.leg_joint2motor_idx:
        whole = list(numbered_orders(legs + held, description, context.facts))
        orders = whole or list(numbered_orders(legs, description, context.facts))
    if len(description.joints) >= count:  # Isaac Gym goes depth first, as descriptions do
        orders.append((list(description.joints[:count]), "the description, as in training"))
    if not orders:
        raise InputError(f"{path}: kps: has {count} joints, and {description.path} has fewer")
    ranges = zip(("forward", "sideways", "turning"), file.max_cmd or (), strict=False)
    task = {field: (-most, most) for field, most in ranges}
    return [
        Interpretation(
            joints=joints,
            observations=_terms(file, joints[:count] if len(joints) > count else None, context),
            action={
                "scale": file.action_scale,
                "joints": joints[:count] if joints[count:] else None,
            },
            rate=rate_of(period),
            default_pose=(file.default_angles + file.arm_waist_target)[: len(joints)],
            stiffness=(file.kps + file.arm_waist_kps)[: len(joints)],
            damping=(file.kds + file.arm_waist_kds)[: len(joints)],
            is_order_guessed=True,
            command_order=[name for _, name in sorted(zip(legs + held, joints, strict=False))],
            task=task,
            assumptions=(
                f"The file names no joint, so they are counted in the order of {origin}",
                "The observation is that of unitree_rl_gym's players, with a gait of "
                f"{_GAIT_PERIOD:g} s if there is room for one",
            ),
        )
        for joints, origin in distinct(orders)
    ]


def _terms(file: _Settings, observed: list[str] | None, context: Context) -> list[Term]:
    params = {"joints": observed} if observed else {}
    terms: list[Term] = [
        {"term": "base_ang_vel", "scale": file.ang_vel_scale},
        {"term": "projected_gravity"},
        {"term": "velocity_commands", "scale": list(file.cmd_scale)},
        {"term": "joint_pos_rel", "scale": file.dof_pos_scale, "params": params},
        {"term": "joint_vel", "scale": file.dof_vel_scale, "params": params},
        {"term": "last_action"},
    ]
    has_gait = context.network.input_size != 9 + 3 * len(file.kps)
    return terms + [{"term": "gait_phase", "params": {"period": _GAIT_PERIOD}}] * has_gait
