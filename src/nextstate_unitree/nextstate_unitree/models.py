"""The messages and motors of each robot, as in unitreerobotics/unitree_ros2 at eea2719."""

from collections.abc import Mapping
from dataclasses import dataclass

from nextstate.core.errors import InputError
from nextstate.robot.robot import Robot
from nextstate_unitree.layout import STRUCT_START, Layout

_IMU = "quaternion:4f gyroscope:3f accelerometer:3f rpy:3f "
_MOTOR_COMMAND = f"{STRUCT_START} mode:B q:f dq:f tau:f kp:f kd:f "
_MOTOR_STATE = "mode:B q:f dq:f ddq:f tau_est:f "
_GO_HEAD = "head:2B level_flag:B frame_reserve:B sn:2I version:2I bandwidth:H "


@dataclass(frozen=True)
class Model:
    """One kind of robot."""

    name: str
    package: str  # of its messages
    motors: tuple[str, ...]  # joint names as in Unitree's descriptions, in the messages' order
    legs: int  # how many of the first motors carry it
    state: Layout
    command: Layout
    constants: Mapping[str, tuple[int, ...]]  # fields of each command
    battery_topic: str | None = None  # if its state lacks the battery


GO2 = Model(
    "Go2",
    "unitree_go",
    tuple(
        f"{leg}_{joint}_joint"
        for leg in ("FR", "FL", "RR", "RL")
        for joint in ("hip", "thigh", "calf")
    ),
    12,
    Layout(
        _GO_HEAD
        + _IMU
        + "imu_temperature:b "
        + (_MOTOR_STATE + "raw:3f temperature:b lost:I reserve:2I ") * 20
        + "bms_version:2B bms_status:B soc:B current:i cycle:H ntc:4b cell_vol:15H "
        + "foot_force:8h tick:I wireless_remote:40B bit_flag:B adc_reel:f ntc:2b "
        + "power_v:f power_a:f fan_frequency:4H reserve:I crc:I"
    ),
    Layout(
        _GO_HEAD
        + (_MOTOR_COMMAND + "reserve:3I ") * 20
        + "bms_cmd:4B wireless_remote:40B led:12B fan:2B gpio:B reserve:I crc:I"
    ),
    {"head": (0xFE, 0xEF), "level_flag": (0xFF,)},
)

_G1_LEG = ("hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "ankle_roll")
_G1_ARM = ("shoulder_pitch", "shoulder_roll", "shoulder_yaw", "elbow")
_G1_ARM_AND_WRIST = (*_G1_ARM, "wrist_roll", "wrist_pitch", "wrist_yaw")
G1 = Model(
    "G1",
    "unitree_hg",
    (
        *(f"{side}_{joint}_joint" for side in ("left", "right") for joint in _G1_LEG),
        *(f"waist_{joint}_joint" for joint in ("yaw", "roll", "pitch")),
        *(f"{side}_{joint}_joint" for side in ("left", "right") for joint in _G1_ARM_AND_WRIST),
    ),
    12,
    Layout(
        "version:2I mode_pr:B mode_machine:B tick:I "
        + _IMU
        + "imu_temperature:h "
        + (_MOTOR_STATE + "temperature:h winding:h vol:f sensor:2I motorstate:I reserve:4I ") * 35
        + "wireless_remote:40B reserve:4I crc:I"
    ),
    Layout("mode_pr:B mode_machine:B " + (_MOTOR_COMMAND + "reserve:I ") * 35 + "reserve:4I crc:I"),
    {"mode_pr": (0,)},  # the ankles and the waist in pitch and roll, not in their motors' angles
    "/lf/bmsstate",
)


def model_of(robot: Robot) -> Model:
    """By the names of a robot file's joints."""
    if robot.spec.command.interface != "impedance":
        raise InputError(
            f"{robot.path}: command.interface: got {robot.spec.command.interface}. Accepted for a "
            "Unitree: impedance, as in command: {kind: position, interface: impedance, topic: "
            "joint_command}"
        )
    model = max((GO2, G1), key=lambda each: len(set(robot.joints) & set(each.motors)))
    if unknown := [name for name in robot.joints if name not in model.motors]:
        raise InputError(
            f"{robot.path}: joints: '{unknown[0]}' is no motor of a Go2 or a G1. Accepted for a "
            f"{model.name}: {', '.join(model.motors)}"
        )
    return model
