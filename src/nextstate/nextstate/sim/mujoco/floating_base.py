"""A floating robot with contacts in MuJoCo."""

import copy

from nextstate.core.arrays import Array
from nextstate.core.ticks import State
from nextstate.robot.robot import Robot
from nextstate.robot.scene.blocks import lay
from nextstate.robot.scene.ground import Paving
from nextstate.robot.scene.scene import Scene
from nextstate.robot.servo import Servo
from nextstate.sim.engine import BodyChanges, Drive, EffortLaw, Engine
from nextstate.sim.mujoco.parameters import write_motor_gain, write_parameters
from nextstate.sim.mujoco.window import Viewer, mujoco


class MuJoCoFloatingEngine(Engine):
    """Servos are MuJoCo's own actuators, whose damping it integrates implicitly."""

    _gain: Array | float
    _servo: Servo | None

    def __init__(self, robot: Robot, window: bool = False) -> None:
        super().__init__(robot, window)
        scene = robot.scene
        self.substeps, self.physics_step = scene.substeps, float(scene.model.opt.timestep)
        self._window = Viewer(window)
        self._load(0, robot.at_rest())
        self.set_parameters(BodyChanges())

    def set_state(self, state: State) -> None:
        self._qpos[:], self._qvel[:] = self._scene.coordinates(state)

    def read_state(self) -> State:
        return self._scene.state(self._qpos, self._qvel)

    def step(self, effort: Array | EffortLaw) -> None:
        self.drive(Drive.of_torque(effort, len(self.robot.joints)))

    def drive(self, drive: Drive) -> None:
        model, data, dofs = self._model, self._data, self._scene.dofs
        if drive.gain is not self._gain or drive.servo is not self._servo:
            self._gain, self._servo = drive.gain, drive.servo
            write_motor_gain(model, self.robot, drive.gain, drive.servo)
        if self._paving and self._paving.follow(self.read_state().floating_base.position):
            lay(model, self._scene.blocks, self._paving.blocks)
        self._options.timestep = drive.pace * self.physics_step
        self._warm_start.fill(0.0)  # so that a tick depends on its state alone
        self._applied[dofs] = drive.offset
        if drive.commands.ndim == 1 and drive.disturbance is None:
            self._ctrl[:] = drive.commands
            mujoco.mj_step(model, data, self.substeps)
        else:
            is_held = drive.commands.ndim == 1
            for command in [drive.commands] * self.substeps if is_held else drive.commands:
                self._ctrl[:] = command
                if drive.disturbance is not None:
                    state = self.read_state()
                    outside = drive.disturbance(state, self.motor_effort(drive, command, state))
                    self._applied[dofs] = drive.offset + outside
                mujoco.mj_step(model, data)
        self._window.sync()

    def set_parameters(self, parameters: BodyChanges) -> None:
        ground, scene = parameters.ground, self.robot.scene
        self._paving = Paving(ground, scene.reach) if ground else None
        if (blocks := ground.block_count(scene.reach) if ground else 0) != len(self._scene.blocks):
            self._load(blocks, self.read_state())
        if self._paving:
            lay(self._model, self._scene.blocks, self._paving.blocks)
        write_parameters(self._model, self.robot, parameters, self._scene)
        self._data.xfrc_applied[:] = 0.0
        for push in parameters.pushes:
            self._data.xfrc_applied[self._model.body(push.link).id, :3] += push.force

    def close(self) -> None:
        self._window.close()

    def _load(self, blocks: int, state: State) -> None:
        robot, window = self.robot, self.window
        self._scene = scene = Scene(robot, window, blocks) if window or blocks else robot.scene
        self._model = copy.copy(scene.model)
        self._data = mujoco.MjData(self._model)
        # Views, since MuJoCo makes a new one on each access.
        self._qpos, self._qvel, self._ctrl = self._data.qpos, self._data.qvel, self._data.ctrl
        self._applied, self._warm_start = self._data.qfrc_applied, self._data.qacc_warmstart
        self._options = self._model.opt
        self._gain, self._servo = 1.0, None
        self.set_state(state)
        self._window.show(self._model, self._data, scene.base_body)
