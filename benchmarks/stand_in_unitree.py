"""A Unitree in MuJoCo, behind the vendor's own messages. It imports nothing of nextstate.

It uses the generated message classes and a checksum of its own, so it checks the bridge's bytes.
``unitree_cycles.py`` drives it.
"""

import importlib
import json
import struct
import time
from collections import deque
from typing import Any

import mujoco
import numpy as np
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rclpy.serialization import deserialize_message
from unitree_api.msg import Request, Response

PERIOD = 0.004  # s between two states
DELAY = 0.02  # s from a command's arrival to the motors
_NOISE = {"q": 2e-3, "dq": 0.05, "turn": 2e-3, "gyro": 5e-3, "felt": 0.05}  # SI, RMS
_KEYS = {"A": 8, "B": 9, "X": 10, "Y": 11, "select": 3}
_LEGS = ("hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "ankle_roll")
_ARMS = ("shoulder_pitch", "shoulder_roll", "shoulder_yaw", "elbow", "wrist_roll")
_GO2 = [f"{leg}_{part}" for leg in ("FR", "FL", "RR", "RL") for part in ("hip", "thigh", "calf")]
_G1 = [f"{side}_{part}" for side in ("left", "right") for part in _LEGS]
_G1 += ["waist_yaw", "waist_roll", "waist_pitch"]
_G1 += [f"{s}_{part}" for s in ("left", "right") for part in (*_ARMS, "wrist_pitch", "wrist_yaw")]
_MODE_MACHINE = 5


def _crc_of_byte(byte: int) -> int:
    crc = byte << 24
    for _ in range(8):
        crc = (crc << 1 ^ (0x04C11DB7 if crc >> 31 else 0)) & 0xFFFFFFFF
    return crc


_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


class Unitree:
    """``model`` has an affine actuator on each joint. The robot starts limp, under the vendor."""

    def __init__(self, node: Node, model: Any, start: Any) -> None:
        self.model, self.data = model, mujoco.MjData(model)
        self.is_biped = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_JOINT, "FR_hip_joint") < 0
        joints = [model.joint(f"{name}_joint").id for name in (_G1 if self.is_biped else _GO2)]
        self._motors = [model.actuator_trnid[:, 0].tolist().index(joint) for joint in joints]
        self._positions, self._dofs = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        model.opt.timestep = PERIOD / 2
        self._start = start
        self._imu = self._find_imu()
        self._messages = importlib.import_module(f"unitree_{'hg' if self.is_biped else 'go'}.msg")
        self._state = self._messages.LowState()
        for motor in self._state.motor_state:
            motor.temperature = np.array([40, 50], np.int16) if self.is_biped else 40
        if self.is_biped:
            self._state.mode_machine = _MODE_MACHINE
        else:
            self._state.bms_state.soc = 80
        self.sticks, self.keys = (0.0, 0.0, 0.0), set[str]()  # forward, left and turning left
        self.rope: float | None = None  # m, the height at which it holds a biped's torso
        self.vendor, self.commands, self.faults = "normal", 0, list[str]()
        self.stiff_until = 0.0  # s on the steady clock: when the last stiff command came
        self._last, self._in_flight = b"", deque[tuple[float, Any]]()
        self._states = node.create_publisher(self._messages.LowState, "/lowstate", 1)
        self._answers = node.create_publisher(Response, "/api/motion_switcher/response", 1)
        node.create_subscription(Request, "/api/motion_switcher/request", self._on_request, 10)
        self._subscription = node.create_subscription(
            self._messages.LowCmd, "/lowcmd", lambda _: None, qos_profile_sensor_data
        )
        node._subscriptions.remove(self._subscription)  # 500 a second: ``step`` takes them raw
        self.place(0)

    def place(self, seed: int) -> None:
        """Let it sink from its standing pose, onto the floor or into its rope."""
        self._rng = np.random.default_rng(seed)
        self.data.qpos[:], self.data.qvel[:] = self._start, 0.0
        mujoco.mj_forward(self.model, self.data)
        self._hook = self.data.xipos[self._torso].copy()
        self.standing = float(self._hook[2])
        self.rope = self.standing + 0.08 if self.is_biped else None
        self._set_motors(np.array([[0.0], [0.0], [0.0], [1.0], [0.0]]))
        for _ in range(round(4.0 / PERIOD)):
            self._advance()
        self._imu_velocity = np.zeros(3)

    @property
    def tilt(self) -> float:
        """Of the base, in rad."""
        return float(np.arccos(np.clip(1 - 2 * self.data.qpos[4:6] @ self.data.qpos[4:6], -1, 1)))

    def step(self) -> None:
        """Take the commands that have come, advance one period, and publish the state."""
        now = time.monotonic()
        while taken := self._subscription.handle.take_message(self._messages.LowCmd, True):
            self._on_command(taken[0], now)
        while self._in_flight and self._in_flight[0][0] <= now:
            self._set_motors(self._in_flight.popleft()[1])
        self._advance()
        self._publish()

    @property
    def _torso(self) -> int:
        return int(self.model.body("torso_link").id if self.is_biped else self.model.jnt_bodyid[0])

    def _find_imu(self) -> tuple[Any, int]:
        model, base = self.model, self.model.jnt_bodyid[0]
        for site in range(model.nsite):
            if model.site(site).name.startswith("imu") and model.site_bodyid[site] == base:
                return mujoco.mjtObj.mjOBJ_SITE, site
        named = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, "imu")
        return mujoco.mjtObj.mjOBJ_XBODY, int(named if named >= 0 else base)

    def _advance(self) -> None:
        data, torso = self.data, self._torso
        data.xfrc_applied[torso] = 0.0
        if self.rope is None:
            self._hook = data.xipos[torso].copy()
        else:  # it bears all of the weight when it is taut, and a hand steadies the robot
            motion, mass = np.empty(6), self.model.body_subtreemass[self.model.jnt_bodyid[0]]
            mujoco.mj_objectVelocity(self.model, data, mujoco.mjtObj.mjOBJ_BODY, torso, motion, 0)
            away = np.array([*self._hook[:2], self.rope]) - data.xipos[torso]
            pull = [30, 30, 100] * away - [6, 6, 14] * motion[3:] + [0, 0, 3.0]
            pull[2] = max(pull[2] + 6.8 * min(max((self.rope - self.standing) / 0.08, 0), 1), 0.0)
            data.xfrc_applied[torso, :3] = mass * pull
        mujoco.mj_step(self.model, data, 2)

    def _set_motors(self, rows: Any) -> None:
        (q, dq, kp, kd, tau), model = rows, self.model
        model.actuator_gainprm[self._motors, 0] = 1.0
        model.actuator_biasprm[self._motors, 1], model.actuator_biasprm[self._motors, 2] = -kp, -kd
        self.data.ctrl[self._motors] = kp * q + kd * dq + tau

    def _on_command(self, data: bytes, now: float) -> None:
        self.commands += 1
        if data != self._last:
            self._last, message = data, deserialize_message(data, self._messages.LowCmd)
            motors = message.motor_cmd[: len(self._motors)]
            rows = np.array([(m.q, m.dq, m.kp, m.kd, m.tau) for m in motors]).T
            self._is_stiff = rows[2].any()
            if fault := self._fault(message):
                self.faults.append(fault)
            else:
                self._in_flight.append((now + DELAY, rows * [m.mode for m in motors]))
        self.stiff_until = now if self._is_stiff else self.stiff_until

    def _fault(self, message: Any) -> str | None:
        if self.vendor:
            return "a command came while the vendor's controller was active"
        if self.is_biped:
            head, tail = bytes([0, _MODE_MACHINE, 0, 0]), bytes(16)
        else:
            head, tail = bytes([0xFE, 0xEF, 0xFF]) + bytes(21), bytes(64)
        spare = bytes(4 if self.is_biped else 12)
        motors = (
            struct.pack("<I5f", m.mode, m.q, m.dq, m.tau, m.kp, m.kd) + spare
            for m in message.motor_cmd
        )
        crc = 0xFFFFFFFF
        for byte in np.frombuffer(head + b"".join(motors) + tail, "<u4").byteswap().tobytes():
            crc = (crc << 8 & 0xFFFFFFFF) ^ _CRC_TABLE[crc >> 24 ^ byte]
        return None if crc == message.crc else "a command has a wrong head or checksum"

    def _on_request(self, request: Request) -> None:
        if request.header.identity.api_id == 1003:
            self.vendor, self._last = "", b""
        answer = Response(data=json.dumps({"form": "0", "name": self.vendor}))
        answer.header.identity = request.header.identity
        self._answers.publish(answer)

    def _noisy(self, values: Any, kind: str) -> Any:
        return values + _NOISE[kind] * self._rng.standard_normal(len(values))

    def _publish(self) -> None:
        data, state = self.data, self._state
        position = self._noisy(data.qpos[self._positions], "q").tolist()
        velocity = self._noisy(data.qvel[self._dofs], "dq").tolist()
        readings = zip(position, velocity, data.actuator_force[self._motors].tolist(), strict=True)
        for motor, reading in zip(state.motor_state, readings, strict=False):
            motor.q, motor.dq, motor.tau_est = reading
        kind, index = self._imu
        axes = (data.site_xmat if kind == mujoco.mjtObj.mjOBJ_SITE else data.xmat)[index]
        motion, turn = np.empty(6), np.empty(4)
        mujoco.mj_objectVelocity(self.model, data, kind, index, motion, 0)
        mujoco.mju_mat2Quat(turn, axes)
        mujoco.mju_quatIntegrate(turn, self._noisy(np.zeros(3), "turn"), 1.0)
        felt, self._imu_velocity = (motion[3:] - self._imu_velocity) / PERIOD, motion[3:]
        imu, axes = state.imu_state, axes.reshape(3, 3)
        imu.quaternion[:], imu.gyroscope[:] = turn, self._noisy(motion[:3] @ axes, "gyro")
        imu.accelerometer[:] = self._noisy((felt + np.array([0, 0, 9.81])) @ axes, "felt")
        (forward, left, turning), keys = self.sticks, sum(1 << _KEYS[key] for key in self.keys)
        remote = struct.pack("<2xH5f16x", keys, -left, -turning, 0.0, 0.0, forward)
        state.wireless_remote[:], state.tick = np.frombuffer(remote, np.uint8), state.tick + 4
        self._states.publish(state)
