"""The Unitree bridge's bytes, timeout and guard, none of which needs ROS."""

import struct

import numpy as np
import pytest
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from nextstate.core.errors import InputError
from nextstate.core.ticks import Gains, JointCommand
from nextstate.robot.robot import Robot

pytest.importorskip("nextstate_unitree", reason="the ROS packages are not built")
from nextstate_unitree.low_command import LowCommander
from nextstate_unitree.low_state import LowState
from nextstate_unitree.models import G1, GO2, model_of
from nextstate_unitree.release import why_it_would_drop

# The fields of unitreerobotics/unitree_ros2's messages at eea2719, for another's serialiser.
_MOTOR = "uint8 mode, float32 q, float32 dq, "
_GAINS = _MOTOR + "float32 tau, float32 kp, float32 kd, "
_SENSED = _MOTOR + "float32 ddq, float32 tau_est, "
_IMU = "float32[4] quaternion, float32[3] gyroscope, float32[3] accelerometer, float32[3] rpy, "
_HEAD = (
    "uint8[2] head, uint8 level_flag, uint8 spare, uint32[2] sn, uint32[2] v, uint16 bandwidth, "
)
FIELDS = {
    "unitree_go/msg/MotorCmd": _GAINS + "uint32[3] reserve",
    "unitree_go/msg/MotorState": _SENSED + "float32[3] raw, int8 temperature, uint32[3] rest",
    "unitree_go/msg/IMUState": _IMU + "int8 temperature",
    "unitree_go/msg/BmsState": "uint8[3] v, uint8 soc, int32 current, uint16 cycle, int8[4] ntc, "
    "uint16[15] cells",
    "unitree_go/msg/LowCmd": _HEAD + "MotorCmd[20] motor_cmd, uint8[4] bms, uint8[40] remote, "
    "uint8[12] led, uint8[2] fan, uint8 gpio, uint32 reserve, uint32 crc",
    "unitree_go/msg/LowState": _HEAD + "IMUState imu_state, MotorState[20] motor_state, "
    "BmsState bms_state, int16[8] feet, uint32 tick, uint8[40] wireless_remote, uint8 flag, "
    "float32 reel, int8[2] ntc, float32 power_v, float32 power_a, uint16[4] fans, uint32[2] rest",
    "unitree_hg/msg/MotorCmd": _GAINS + "uint32 reserve",
    "unitree_hg/msg/MotorState": _SENSED + "int16 temperature, int16 winding, float32 vol, "
    "uint32[7] rest",
    "unitree_hg/msg/IMUState": _IMU + "int16 temperature",
    "unitree_hg/msg/LowCmd": "uint8 mode_pr, uint8 mode_machine, MotorCmd[35] motor_cmd, "
    "uint32[4] reserve, uint32 crc",
    "unitree_hg/msg/LowState": "uint32[2] v, uint8 mode_pr, uint8 mode_machine, uint32 tick, "
    "IMUState imu_state, MotorState[35] motor_state, uint8[40] wireless_remote, uint32[5] rest",
}
STORE = get_typestore(Stores.EMPTY)
for kind, fields in FIELDS.items():
    STORE.register(get_types_from_msg(fields.replace(", ", "\n"), kind))


def renamed(robot, names):
    """The commander reads no more than the robot file."""
    joints = [robot.spec.joints[0].model_copy(update={"name": name}) for name in names]
    spec = robot.spec.model_copy(update={"joints": joints, "floating_base": False})
    return Robot(spec, robot.description, robot.path)


def command(numbers, stiffness=1.0):
    ones = np.ones(len(numbers))
    gains = Gains(stiffness * (20.0 + numbers), 0.5 * ones)
    return JointCommand(numbers / 8, -0.5 * ones, gains, 1.5 * ones)


def sent(commander, model, now):
    return STORE.deserialize_cdr(commander.message(5, now), f"{model.package}/msg/LowCmd")


def column(message, field, count):
    return [getattr(motor, field) for motor in message.motor_cmd[:count]]


# The checksums are what upstream's motor_crc.cpp and motor_crc_hg.cpp give for these commands.
@pytest.mark.parametrize(("model", "crc"), [(GO2, 0x128B815D), (G1, 0x8313BF80)], ids=["Go2", "G1"])
def test_a_command_has_the_vendors_order_layout_and_checksum(dog, model, crc):
    robot, count = renamed(dog, model.motors[::-1]), len(model.motors)
    commander = LowCommander(robot, model_of(robot))
    assert commander.message(5, 0.0) is None
    commander.take(command(np.arange(count)[::-1]), np.arange(count) / 8, 0.0)
    message = sent(commander, model, 0.01)
    assert column(message, "kp", count) == list(range(20, 20 + count))
    assert column(message, "q", count) == [index / 8 for index in range(count)]
    assert column(message, "mode", 35) == [1] * count + [0] * (len(message.motor_cmd) - count)
    assert message.crc == crc


def test_it_damps_within_a_tenth_of_a_second_and_absurd_commands_do_not_count(dog):
    commander = LowCommander(dog, GO2)
    commander.take(command(np.arange(12)), np.zeros(12), 0.9)
    assert commander.message(0, 0.9) is None, "a first command that would make it leap"
    commander.take(command(np.arange(12)), np.arange(12) / 8, 1.0)
    commander.take(command(np.full(12, 1e9)), np.zeros(12), 1.05)
    assert column(sent(commander, GO2, 1.06), "kp", 1) == [20]
    late = sent(commander, GO2, 1.09)
    assert not any(column(late, "kp", 12) + column(late, "tau", 12) + column(late, "dq", 12))
    assert min(column(late, "kd", 12)) > 2


def test_motors_that_the_file_leaves_out_creep_to_zero_and_go_limp_with_the_rest(dog):
    commander, arms = LowCommander(renamed(dog, G1.motors[:12]), G1), []
    for tick in range(150):
        commander.take(command(np.arange(12)), np.r_[np.arange(12) / 8, np.ones(17)], tick / 50)
        arms.append(sent(commander, G1, tick / 50).motor_cmd[20])
    assert np.abs(np.diff([1.0, *(each.q for each in arms)])).max() < 0.05
    assert (arms[-1].q, arms[-1].kp > 0) == (0.0, True)
    commander.take(command(np.arange(12), stiffness=0.0), np.zeros(29), 3.0)
    assert not any(column(sent(commander, G1, 3.0), "kp", 29))


def state(model, remote=b"", **motors):
    kind = f"{model.package}/msg/LowState"
    message = STORE.deserialize_cdr(b"\0\1\0\0" + bytes(model.state.size - 4), kind)
    for field, values in motors.items():
        for motor, value in zip(message.motor_state, values, strict=False):
            setattr(motor, field, value)
    message.imu_state.quaternion = np.array([0.5, 0.25, 0.125, 0.75], np.float32)
    message.wireless_remote = np.frombuffer(remote.ljust(40, b"\0"), np.uint8)
    return LowState(model, model.state.unpack(bytes(STORE.serialize_cdr(message, kind))))


@pytest.mark.parametrize("model", [GO2, G1], ids=["Go2", "G1"])
def test_a_state_gives_joints_an_xyzw_orientation_and_the_remote(model):
    numbers = list(range(len(model.motors)))
    right_and_forward = struct.pack("<2xH5f", 1 << 9, 0.5, 0.25, 0.0, 0.0, 1.0)
    read = state(model, right_and_forward, q=numbers, temperature=numbers[::-1])
    assert (read.motors("q").tolist(), read.motors("temperature").tolist()) == (
        numbers,
        numbers[::-1],
    )
    assert read.orientation().tolist() == [0.25, 0.125, 0.75, 0.5]
    assert read.remote() == ([-0.5, 1.0, 0.0, -0.25, 0.0], [0, 1, 0, 0, 0, 0, 0, 0])
    assert model.state.unpack(b"\0\1\0\0" + bytes(64)) is None


@pytest.mark.parametrize(
    ("model", "motors", "may"),
    [
        (GO2, {"q": [0, 0.8, -1.5] * 4, "tau_est": [1, 1, 6] * 4}, False),
        (GO2, {"q": [0, 1.3, -2.7] * 4, "tau_est": [1, 1, 6] * 4}, True),
        (GO2, {"q": [0, 0.8, -1.5] * 4}, True),
        (G1, {"tau_est": [0, 0, 0, -14]}, False),
        (G1, {"dq": [3.0]}, False),
        (G1, {"tau_est": [np.nan]}, False),
        (G1, {"tau_est": [0.2] * 12 + [9.0]}, True),
    ],
    ids=["standing", "lying", "hanging", "biped standing", "falling", "unknown", "biped hanging"],
)
def test_the_vendors_controller_is_released_only_lying_or_hanging(model, motors, may):
    assert (why_it_would_drop(model, state(model, **motors)) is None) == may


def test_a_robot_file_that_is_no_unitrees_is_refused(dog, stool):
    with pytest.raises(InputError, match="interface: impedance"):
        model_of(stool)
    with pytest.raises(InputError, match="'tail' is no motor"):
        model_of(renamed(dog, [*GO2.motors, "tail"]))
