"""The ``params.yaml`` of LimX's TRON1, whose observation is in its controllers' code.

An encoder sums up a history. The actor takes that, the newest tick and the command.
"""

from pydantic import AliasPath, Field, PositiveFloat, PositiveInt

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.policy.importers.configs import Config, Context, Finite, Foreign, Gain
from nextstate.policy.importers.joint_orders import distinct, isaac_orders
from nextstate.policy.importers.reading import Interpretation, Term, match_joints

ENCODER = "encoder.onnx"  # beside the actor
_OTHER_VALUES = 12  # of a tick, besides three for each joint


class _Control(Foreign):
    stiffness: Gain
    damping: Gain
    action_scale_pos: Finite
    decimation: PositiveInt
    user_torque_limit: Gain
    ankle_joint_damping: Gain | None = None
    ankle_joint_torque_limit: Gain | None = None
    wheel_joint_damping: Gain | None = None


class _Scales(Foreign):
    lin_vel: Finite
    ang_vel: Finite
    dof_pos: Finite
    dof_vel: Finite


class _Gait(Foreign):
    """The point-foot controller has these in its code."""

    frequencies: PositiveFloat = 2.0  # Hz
    swing_height: Finite = 0.1  # m


class _Settings(Foreign):
    loop_frequency: PositiveFloat
    joint_names: list[str] = Field(min_length=1)
    pose: dict[str, Finite] = Field(validation_alias=AliasPath("init_state", "default_joint_angle"))
    control: _Control
    scales: _Scales = Field(validation_alias=AliasPath("normalization", "obs_scales"))
    clip: Gain = Field(validation_alias=AliasPath("normalization", "clip_scales", "clip_actions"))
    gait: _Gait = _Gait()


def read_limx(config: Config, context: Context) -> list[Interpretation]:
    """The same file serves policies from Isaac Gym and Isaac Lab, which order joints differently.

    Its command scales are a joystick's, so the scale for a velocity in SI units is open too.
    """
    path, description = config.path, context.description
    file = schema.validate(_Settings, config.data["PointfootCfg"], f"{path}: PointfootCfg")
    control, scales = file.control, file.scales
    if control.wheel_joint_damping is not None:
        raise InputError(
            f"{path}: the policy mixes position and velocity commands. "
            "Accepted: a robot without wheels"
        )
    if not context.encoder_size:
        raise InputError(
            f"{path}: the policy needs its encoder. Accepted: {ENCODER} beside it, or --encoder"
        )
    robot = match_joints(file.joint_names, description, f"{path}: joint_names")
    pose = {
        joint: file.pose.get(name, 0.0) for joint, name in zip(robot, file.joint_names, strict=True)
    }
    orders = [(robot, "Isaac Gym's"), (isaac_orders(description, robot)[0][0], "Isaac Lab's")]
    commands = [[scales.lin_vel, scales.lin_vel, scales.ang_vel], [1.0, 1.0, 1.0]]
    if "isaaclab" in context.policy.absolute().parent.name:
        orders, commands = orders[::-1], commands[::-1]

    def of_ankles(joints: list[str], theirs: float | None, usual: float) -> list[float]:
        return [theirs if theirs and "ankle" in name else usual for name in joints]

    return [
        Interpretation(
            joints=joints,
            observations=_terms(file, command, context, str(path)),
            action={"scale": control.action_scale_pos, "clip": [-file.clip, file.clip]},
            rate=file.loop_frequency / control.decimation,
            default_pose=[pose[name] for name in joints],
            stiffness=[control.stiffness] * len(joints),
            damping=of_ankles(joints, control.ankle_joint_damping, control.damping),
            max_effort=of_ankles(
                joints, control.ankle_joint_torque_limit, control.user_torque_limit
            ),
            is_order_guessed=True,
            command_order=robot,
            stack="by_tick",
            assumptions=(
                f"The observation is that of LimX's controllers. The joints' order, {origin}, and "
                f"the command's scale, {command}, are guesses",
            ),
        )
        for joints, origin in distinct(orders)
        for command in commands
    ]


def _terms(file: _Settings, command: list[float], context: Context, path: str) -> list[Term]:
    """The history's length comes from the encoder, since the file holds that of one trainer."""
    gait, width = file.gait, _OTHER_VALUES + 3 * len(file.joint_names)
    history, rest = divmod(context.encoder_size, width)
    further = context.network.input_size - context.encoder_size - width - 3  # commands
    if rest or further < 0:
        raise InputError(
            f"{path}: a tick has {width} values, and the encoder takes {context.encoder_size}. "
            "Accepted: the encoder and the actor of this robot"
        )
    tick: list[Term] = [
        {"term": "base_ang_vel", "scale": file.scales.ang_vel},
        {"term": "projected_gravity"},
        {"term": "joint_pos_rel", "scale": file.scales.dof_pos},
        {"term": "joint_vel", "scale": file.scales.dof_vel},
        {"term": "last_action"},
        {"term": "gait_phase", "params": {"period": round(1 / gait.frequencies, 6)}},
        # The frequency, the legs' offset, the share of stance, and the height of a step.
        {"term": "constant", "params": {"values": [gait.frequencies, 0.5, 0.5, gait.swing_height]}},
    ]
    return [
        *(term | {"history": history} for term in tick),
        *tick,
        {"term": "velocity_commands", "scale": command},
        *[{"term": "constant", "params": {"values": [0.0] * further}}] * bool(further),
    ]
