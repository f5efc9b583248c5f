"""A simulated robot with a reality gap, which behaves as a ros2_control robot does."""

import logging
import math
from collections import deque
from dataclasses import replace
from functools import lru_cache

import numpy as np

from nextstate.core.arrays import Array, matrix_of
from nextstate.core.ticks import Gains, Imu, JointCommand, Mode, State
from nextstate.robot.rotations import frame_of_pose, pose_of_frame
from nextstate.robot.scene.ground import Ground
from nextstate.robot.servo import Servo
from nextstate.sim.backlash import GearPlay, stiction_relief
from nextstate.sim.engine import Drive, Engine
from nextstate.sim.gantry import Gantry
from nextstate.sim.gaps.conditions import LONGEST_DELAY
from nextstate.sim.gaps.effects import ThermalDrift
from nextstate.sim.gaps.gap import Gap
from nextstate.sim.gaps.scene_effects import ObjectError
from nextstate.sim.gaps.scene_sensors import PoseTracker, Stage, WristSensor
from nextstate.sim.gaps.sensors import read_imu, read_joints

_SINKING_TIME = 4.0  # s in which a passive robot comes to lie or hang


class Target:
    """Takes commands of the robot's kind and holds the last one. Brakes hold it until the first.

    The brakes hold a floating base too. A ``passive`` one starts limp: a quadruped on the floor,
    and a biped on a rope, which is worked by the monitor's ``mode``.
    """

    _state: State
    _before: State  # one tick ago
    _command: Array | None

    def __init__(self, engine: Engine, gap: Gap, passive: bool = False) -> None:
        self._passive, self.mode = passive, Mode.DISARMED
        self._engine = engine
        self._robot = robot = engine.robot
        self._gap = gap
        if robot.has_free_base and robot.surroundings.objects:
            logging.getLogger(__name__).warning(
                "A floating robot passes through its scene's objects"
            )
        self._drifts = any(isinstance(effect, ThermalDrift) for effect in gap.effects)
        self._scatters = any(
            isinstance(effect, ObjectError) and (any(effect.scatter) or effect.spin)
            for effect in gap.effects
        )
        self._adds_gravity = bool(robot.spec.command.adds_gravity) and (
            robot.spec.command.kind == "effort"
        )
        self._takes_amperes = robot.uses_amperes and robot.servo.is_identity
        self._backlash = GearPlay(robot, engine.physics_step)
        self._servos_take_play = not (robot.has_contacts or robot.servo.is_identity)
        self._active: list[bool] | None = None
        self._ground: Ground | None = None
        self._has_scene = bool(robot.solid_objects or robot.spec.wrench_sensor)
        self._objects: Array | None = None
        self._sensor_wrench: Array | None = None
        self._pulled = False  # by the gantry, on the last tick
        self.reset(0)

    def reset(self, seed: int, position: Array | None = None) -> None:
        """Start over at rest, at home unless a position is given.

        The seed draws the noise, rough ground, and where scattered objects lie.
        """
        robot = self._robot
        self._rng = np.random.default_rng([seed, 0x7A6])
        self._motor_rng = np.random.default_rng([seed, 0x307])
        self._jitter_rng = np.random.default_rng([seed, 0x717])
        self._motor_noise: dict[float, Array] = {}  # of unit variance, by time constant
        self._ticks, self._seed = 0, seed
        if self._scatters or (
            self._ground and self._ground.roughness and self._ground.seed != seed
        ):
            self._active = None
        self._moves = np.tile(np.eye(4), (len(robot.solid_objects), 1, 1))  # that the gap has made
        self._update_conditions()
        self._hold(robot.at_rest(robot.start_pose(seed) if position is None else position))
        if self._has_scene:
            self.place_objects(self._moved(robot.object_poses))
        self._gantry = Gantry(robot) if self._passive and not robot.legs.is_stable else None
        if self._passive:
            self._go_limp()

    def brake(self) -> None:
        """Stop dead and stay so until the next command."""
        self._hold(self._state.stilled())

    def true_state(self) -> State:
        """The state without sensor errors, for scoring and drawing."""
        return self._state

    def true_objects(self) -> Array:
        """The positions and quaternions (xyzw) of the scene's objects, shape (N, 7), likewise."""
        return self._engine.read_objects()

    def tool_wrench(self) -> Array:
        """The engine's, for scoring."""
        return self._engine.tool_wrench()

    def peak_tool_force(self) -> float:
        """Likewise."""
        return self._engine.peak_tool_force()

    def place_objects(self, poses: Array) -> None:
        """Lay the scene out anew, at rest. Its sensors start over."""
        self._engine.place_objects(poses)
        self._tracker = PoseTracker(self._robot, self._seed)
        self._wrist = WristSensor(self._robot, self._seed)
        self._sense_scene()

    def ground_level(self) -> float:
        """The ground's height under a floating base, in m, for scoring."""
        x, y, _ = self._state.floating_base.position.tolist()
        return self._ground.height(x, y) if self._ground else 0.0

    def coming_noise(self) -> Array | float:
        """The motors' random torque over the next tick, for a benchmark's oracle alone."""
        effort: Array | float = 0.0
        for time, size in self._now.motor_noise.items():
            if time not in self._motor_noise:
                self._motor_noise[time] = self._motor_rng.standard_normal(len(size))
            effort = effort + size * self._motor_noise[time]
        return effort

    def measure(self) -> State:
        """The state as the sensors report it, with a floating base as odometry would."""
        state = self._state
        if self._now.backlash is not None:
            state = self._backlash.rotors(state)
        return read_joints(state, self._now, self._rng)

    def imu(self) -> Imu | None:
        """A floating base's IMU."""
        if self._state.base is None:
            return None
        return read_imu(self._state.base, self._before.floating_base, self._now, self._rng)

    def objects(self) -> Array | None:
        """The objects' poses as they are published, for ``Measurement.objects``."""
        return self._objects

    def sensor_wrench(self) -> Array | None:
        """The wrist sensor's reading, if the robot has one."""
        return self._sensor_wrench

    def stage(self) -> Stage:
        """What its cameras look at. It is for them alone."""
        return Stage(self._ticks, self._seed, self._state.position, self.true_objects())

    def step(self, command: Array | JointCommand | None) -> None:
        """Advance one tick under a new command, or with None under the last."""
        if isinstance(command, JointCommand):
            command = self._take_gains(command)
        elif command is not None:
            self._change_gains(None)
        if command is not None:
            if self._takes_amperes:
                command = command * self._robot.torque_constant
            if self._command is None:
                self._motor = command
            self._command = command
        self._before = self._state
        if self._command is not None:
            self._work_gantry()
            self._engine.drive(self._drive(self._command))
            self._state = self._engine.read_state()
        self._ticks += 1
        self._update_conditions()
        if self._has_scene:
            if (self._now.object_moves != self._moves).any():
                self._engine.place_objects(self._moved(self.true_objects()))
            self._sense_scene()

    def close(self) -> None:
        """Release the engine."""
        self._engine.close()

    def _moved(self, poses: Array) -> Array:
        """The objects after those of the gap's moves that are still to be made."""
        poses, made, self._moves = poses.copy(), self._moves, self._now.object_moves.copy()
        for pose, old, new in zip(poses, made, self._moves, strict=False):
            frame = frame_of_pose(pose)
            frame[:3, :3] = new[:3, :3] @ old[:3, :3].T @ frame[:3, :3]
            frame[:3, 3] += new[:3, 3] - old[:3, 3]
            pose[:] = pose_of_frame(frame)
        return poses

    def _sense_scene(self) -> None:
        self._objects = self._tracker.sense(self._engine, self._now)
        self._sensor_wrench = self._wrist.sense(self._engine, self._now, self._state, self._before)

    def _hold(self, state: State) -> None:
        self._engine.set_state(state)
        self._state = self._before = state
        # One entry for each physics step, newest last; empty while the brakes are on.
        self._in_flight: deque[Array] = deque(
            maxlen=round(LONGEST_DELAY / self._engine.physics_step)
        )
        self._followed = math.inf  # how many physics steps old the acting command is
        self._command = None
        self._gains: Gains | None = None  # of the last command, if it carried any
        self._geared: tuple[Gains, Servo, Servo] | None = None  # see ``_servo``
        self._backlash.centre()

    def _go_limp(self) -> None:
        robot, self.mode = self._robot, Mode.DISARMED
        zero, damping = 0 * robot.home, np.maximum(robot.servo.damping, 0.02 * robot.max_effort)
        for _ in range(round(_SINKING_TIME / robot.period)):
            self.step(JointCommand(zero, zero, Gains(zero, damping), zero))
            self._ticks = 0
        self._hold(self._state.stilled())

    def _work_gantry(self) -> None:
        if self._gantry and ((pull := self._gantry.pull(self._state, self.mode)) or self._pulled):
            parameters = self._now.parameters()
            pushes, self._pulled = parameters.pushes + pull, bool(pull)
            self._engine.set_parameters(replace(parameters, ground=self._ground, pushes=pushes))
            if pull:
                self._engine.set_state(self._gantry.steadied(self._state))

    def _take_gains(self, command: JointCommand) -> Array:
        """Returns the part of its torque that does not depend on the state, as a command."""
        gains = command.gains
        self._change_gains(gains)
        pull = gains.stiffness * command.position + gains.damping * command.velocity
        return np.asarray((pull + command.effort) / self._robot.servo.gain)

    def _change_gains(self, gains: Gains | None) -> None:
        """They act at once, so the commands in flight are rewritten to keep their torque."""
        own, state = self._robot.servo, self._state
        old, new = self._gains or own, gains or own
        if (
            old is new
            or (old.stiffness == new.stiffness).all() & (old.damping == new.damping).all()
        ):
            return
        self._gains = gains
        if self._command is not None:
            shift = (new.stiffness - old.stiffness) * state.position
            shift = (shift + (new.damping - old.damping) * state.velocity) / own.gain
            self._motor = self._motor + shift
            self._in_flight = deque(np.array(self._in_flight) + shift, self._in_flight.maxlen)

    def _servo(self) -> Servo:
        """The gap's, with the commanded gains off by as much as the robot file's are."""
        own, real, gains = self._robot.servo, self._now.servo, self._gains
        if gains is None:
            return real
        if not (self._geared and self._geared[0] is gains and self._geared[1] is real):
            stiffness, damping = (
                asked * np.divide(actual, nominal, out=np.ones_like(asked), where=nominal > 0)
                for asked, actual, nominal in (
                    (gains.stiffness, real.stiffness, own.stiffness),
                    (gains.damping, real.damping, own.damping),
                )
            )
            servo = replace(real, stiffness=stiffness, damping=damping, is_identity=False)
            self._geared = gains, real, servo
        return self._geared[2]

    def _drive(self, command: Array) -> Drive:
        now = self._now
        play = now.backlash if self._servos_take_play else None
        outside = now.outside_efforts or now.stiction is not None or now.backlash is not play
        return Drive(
            self._acting_commands(command),
            gain=now.motor_gain,
            offset=self._noise_effort(),
            disturbance=self._outside_effort if outside else None,
            adds_gravity=self._adds_gravity,
            servo=self._servo(),
            backlash=None if play is None else (self._backlash, play),
        )

    def _acting_commands(self, command: Array) -> Array:
        """What the motors follow on each physics step, after delay and lag."""
        now, step, count = self._now, self._engine.physics_step, self._engine.substeps
        sent = self._in_flight
        sent.extend([command] * count)
        delay = now.delay + (now.jitter and self._jitter_rng.uniform(0.0, now.jitter))
        if not (delay or now.lag):
            self._motor, self._followed = command, 0
            return command
        late = round(delay / step)
        first = len(sent) - count - late
        # Jitter holds a command for longer, and never brings back an older one.
        oldest = int(max(len(sent) - count - 1 - self._followed, 0)) if now.jitter else 0
        arrived = [sent[max(first + index, oldest)] for index in range(count)]
        self._followed = min(late, len(sent) - 1 - oldest)
        if not now.lag:
            self._motor = arrived[-1]
            return arrived[0] if arrived[0] is arrived[-1] else np.array(arrived)
        lagging: Array = _lag_filter(now.lag, step, count).dot(np.array([self._motor, *arrived]))
        self._motor = lagging[-1]
        return lagging[:-1]

    def _noise_effort(self) -> Array | float:
        effort = self.coming_noise()
        for time, noise in self._motor_noise.items():
            kept = math.exp(-self._robot.period / time)
            fresh = self._motor_rng.standard_normal(len(noise))
            self._motor_noise[time] = kept * noise + math.sqrt(1 - kept**2) * fresh
        return effort

    def _outside_effort(self, state: State, motor: Array) -> Array:
        now = self._now
        efforts = [law(state) for law in now.outside_efforts]
        if now.stiction is not None:
            efforts.append(stiction_relief(now.stiction, state))
        if (play := now.backlash) is not None and not self._servos_take_play:
            efforts.append(self._backlash.effort(state, motor, now.servo, now.motor_gain, play))
        return sum(efforts[1:], efforts[0])

    def _update_conditions(self) -> None:
        time = (self._ticks + 1e-6) * self._robot.period
        active = [effect.is_active(time) for effect in self._gap.effects]
        if active != self._active or self._drifts:
            self._now = self._gap.conditions(self._robot, time, self._seed)
        if active != self._active:
            parameters = self._now.parameters()
            self._ground = parameters.ground and replace(parameters.ground, seed=self._seed)
            self._engine.set_parameters(replace(parameters, ground=self._ground))
            if self._now.backlash is None:
                self._backlash.centre()
        self._active = active


@lru_cache(maxsize=16)
def _lag_filter(lag: float, step: float, count: int) -> Array:
    """From the motors' state and each physics step's command, to each step's mean and the state."""
    share = -math.expm1(-step / lag)

    def follow(motor: Array, *commands: Array) -> list[Array]:
        means = []
        for arrived in commands:
            behind = motor - arrived
            motor = motor - share * behind
            means.append(arrived + behind * (share * lag / step))
        return [*means, motor]

    return matrix_of(follow, 1 + count)
