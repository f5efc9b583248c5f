"""A floating robot with contacts in PyBullet."""

import copy
import itertools
import math
import tempfile
from pathlib import Path

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.core.ticks import Base, State
from nextstate.robot.robot import Robot
from nextstate.robot.rotations import rotation_matrix
from nextstate.robot.scene.ground import Ground, Paving
from nextstate.robot.scene.scene import Scene
from nextstate.sim.contact_materials import (
    floor_materials,
    own_material,
    spring_and_damper,
)
from nextstate.sim.engine import BodyChanges, Drive, EffortLaw, Engine
from nextstate.sim.mujoco.parameters import write_parameters
from nextstate.sim.pybullet.client import Client, pybullet
from nextstate.sim.pybullet.floor import Floor
from nextstate.sim.pybullet.scene_urdf import UrdfWriter
from nextstate.sim.translation import warn_of_omissions

_FLOOR, _SOLE, _HULL = 1, 2, 4  # collision groups
_NO_INERTIA = 1e-9  # kg m^2
_MOST_LINKS = 128  # of which PyBullet can report a state
_LOAD_FLAGS = (
    pybullet.URDF_USE_IMPLICIT_CYLINDER
    | pybullet.URDF_USE_SELF_COLLISION
    | pybullet.URDF_USE_SELF_COLLISION_INCLUDE_PARENT
)


class PyBulletFloatingEngine(Engine):
    """The scene's MuJoCo model, translated. Contacts, limits and the solver are PyBullet's own.

    Each joint's flywheel has its rotor inertia plus the physics step times its damping. That is
    implicit damping as MuJoCo integrates it, and keeps the servo of a light link stable.
    """

    def __init__(self, robot: Robot, window: bool = False) -> None:
        super().__init__(robot, window)
        self._scene = scene = Scene(robot, visuals=True) if window else robot.scene
        self.substeps, self.physics_step = scene.substeps, float(scene.model.opt.timestep)
        warn_of_omissions("PyBullet", scene, robot.description.path)
        self._model = model = copy.copy(scene.model)  # holds the parameters, and is never stepped
        self._writer = UrdfWriter(scene, window)
        if self._writer.link_count > _MOST_LINKS:
            raise InputError(
                f"{robot.description.path}: takes {self._writer.link_count} links in PyBullet. "
                f"Accepted: up to {_MOST_LINKS}. Use MuJoCo, or fewer collision shapes"
            )
        # PyBullet's joints: the robot's, then those of a planar base.
        rails = np.arange(scene.base_dofs if scene.planar else 0)
        self._dofs = np.concatenate([scene.dofs, rails])
        self._positions = np.concatenate([scene.positions, rails])
        self._zero = model.qpos0[self._positions]
        self._spring = model.jnt_stiffness[model.dof_jntid[self._dofs]]
        self._relaxed = model.qpos_spring[self._positions]
        resists = (model.dof_armature + model.dof_damping)[self._dofs] > 0
        self._geared = np.flatnonzero(resists | (self._dofs >= scene.base_dofs))
        self._client = Client(window)
        self._state = robot.at_rest()
        self._masses: Array = np.empty(0)
        self._surfaces: Array = np.empty(0)
        self._ground: Ground | None = None
        self.set_parameters(BodyChanges())

    def set_state(self, state: State) -> None:
        client, body = self._client, self._body
        qpos, qvel = self._scene.coordinates(state)
        self._position, self._velocity = qpos[self._positions], qvel[self._dofs]
        if not self._scene.planar:
            base = state.floating_base
            spin = rotation_matrix(base.orientation) @ base.angular_velocity
            pose = base.position.tolist(), base.orientation.tolist()
            pybullet.resetBasePositionAndOrientation(body, *pose, client.id)
            pybullet.resetBaseVelocity(body, base.velocity.tolist(), spin.tolist(), client.id)
        client.place(body, self._joints, self._position - self._zero, self._velocity)
        speed = self._velocity[self._geared]
        client.place(self._wheels, list(range(len(speed))), 0.0 * speed, speed)
        for group in self._forgetful:  # setting a filter drops the remembered contact points
            pybullet.setCollisionFilterGroupMask(*group, client.id)
        self._state = self._scene.state(qpos, qvel)

    def read_state(self) -> State:
        return self._state

    def step(self, effort: Array | EffortLaw) -> None:
        self.drive(Drive.of_torque(effort, len(self.robot.joints)))

    def drive(self, drive: Drive) -> None:
        client, servo, limit = self._client, drive.servo or self.robot.servo, self.robot.max_effort
        count, step = len(limit), drive.pace * self.physics_step
        if step != self._step:
            self._set_step(step)
        commands = drive.commands if drive.commands.ndim > 1 else [drive.commands] * self.substeps
        self._floor.follow(self._state.floating_base.position)
        is_servo = not servo.is_identity
        command_before, saturated_before = None, None
        for command in commands:
            position, velocity = self._position, self._velocity
            if is_servo or command is not command_before:
                asked = servo.effort(command, State(position[:count], velocity[:count]))
                limited = np.minimum(np.maximum(asked, -limit), limit)
                motor, follows = drive.gain * limited, asked == limited
                if (saturated := follows.tobytes()) != saturated_before:
                    self._set_flywheels(drive.gain * servo.damping * follows)
                command_before, saturated_before = command, saturated
            torque = self._spring * (self._relaxed - position) - self._damping * velocity
            torque[:count] += motor + drive.offset
            if drive.disturbance is not None:
                torque[:count] += drive.disturbance(self._whole_state(), motor)
            for link, force in self._pushes:
                centre = pybullet.getLinkState(self._body, link, 0, 1, client.id)[0]
                frame = pybullet.WORLD_FRAME
                pybullet.applyExternalForce(self._body, link, force, centre, frame, client.id)
            client.step(self._body, self._joints, torque)
            joints = pybullet.getJointStates(self._body, self._joints, client.id)
            self._position = self._zero + [joint[0] for joint in joints]
            self._velocity = np.array([joint[1] for joint in joints])
        self._state = self._whole_state()
        if self.window:
            self._follow()

    def set_parameters(self, parameters: BodyChanges) -> None:
        model = self._model
        write_parameters(model, self.robot, parameters, self._scene)
        masses = np.c_[model.body_mass, model.body_ipos, model.body_iquat, model.body_inertia]
        ground = parameters.ground
        if (ground is None) != (self._ground is None):
            self._writer = UrdfWriter(self._scene, self.window, meets_edges=ground is not None)
        # A loaded link's centre cannot be moved.
        if not np.array_equal(masses, self._masses) or ground != self._ground:
            self._masses, self._surfaces, self._ground = masses, np.empty(0), ground
            self._build()
        surfaces = np.array([parameters.ground_friction, parameters.ground_softness])
        if not np.array_equal(surfaces, self._surfaces):
            self._surfaces = surfaces
            self._set_materials()
        pybullet.setGravity(*parameters.gravity, physicsClientId=self._client.id)
        self._damping = model.dof_damping[self._dofs]
        self._pushes = [
            (self._links[f"body{model.body(push.link).id}"], push.force)
            for push in parameters.pushes
        ]
        self._set_step(self.physics_step)

    def close(self) -> None:
        self._client.close()

    def _whole_state(self) -> State:
        scene, client, count = self._scene, self._client, len(self.robot.joints)
        if scene.planar:
            qpos, qvel = np.empty((2, len(self._dofs)))
            qpos[self._positions], qvel[self._dofs] = self._position, self._velocity
            return scene.state(qpos, qvel)
        place, turn = map(np.array, pybullet.getBasePositionAndOrientation(self._body, client.id))
        velocity, spin = map(np.array, pybullet.getBaseVelocity(self._body, client.id))
        # PyBullet may give either sign, and MuJoCo's never jumps.
        turn *= math.copysign(1.0, turn @ self._state.floating_base.orientation)
        base = Base(place, turn, velocity, spin @ rotation_matrix(turn))
        return State(self._position[:count], self._velocity[:count], base)

    def _build(self) -> None:
        client, model = self._client, self._model
        pybullet.resetSimulation(physicsClientId=client.id)
        pybullet.setPhysicsEngineParameter(
            solverResidualThreshold=1e-10,  # the gears need the solver to converge
            useSplitImpulse=0,  # with it, a joint far past its limit is never pushed back
            contactSlop=0.0,
            deterministicOverlappingPairs=1,
            enableFileCaching=0,
            physicsClientId=client.id,
        )
        with tempfile.TemporaryDirectory() as folder:
            path = self._writer.write(model, Path(folder))
            self._body = client.load(path, fixed=self._scene.planar, flags=_LOAD_FLAGS)
        joints, self._links = client.indices(self._body)
        self._joints = [joints[f"joint{joint}"] for joint in model.dof_jntid[self._dofs]]
        self._inertia = np.ones(len(self._geared))
        geared = [self._joints[index] for index in self._geared]
        self._wheels = client.add_flywheels(self._body, geared, self._inertia)
        paving = Paving(self._ground, self._scene.reach) if self._ground else None
        self._floor = Floor(client, paving)
        self._filter_collisions()
        self.set_state(self._state)

    def _filter_collisions(self) -> None:
        body, client, links = self._body, self._client.id, self._links
        hulls = [part for part in self._writer.colliders if part.meets is not None]
        for link in (-1, *links.values()):
            pybullet.setCollisionFilterGroupMask(body, link, 0, 0, client)
        for part in self._writer.colliders:
            if part.meets is None:
                pybullet.setCollisionFilterGroupMask(body, links[part.link], _SOLE, _FLOOR, client)
        for one, other in itertools.combinations(hulls, 2):
            if other.geoms[0] not in (one.meets or ()):
                pair = links[one.link], links[other.link]
                pybullet.setCollisionFilterPair(body, body, *pair, 0, client)
        self._forgetful = [(body, links[part.link], _HULL, _HULL) for part in hulls]
        self._forgetful += [(floor, -1, _FLOOR, _SOLE) for floor in self._floor.bodies]

    def _set_materials(self) -> None:
        """PyBullet multiplies frictions, puts springs in series and adds dampers."""
        on_floor = floor_materials(self._model, self._scene)
        for part in self._writer.colliders:
            if part.meets is None:
                material = on_floor[part.geoms[0]]
                sliding, damping = material.sliding, material.damping
            else:  # which gives MuJoCo's values for two parts that are alike
                material = own_material(self._scene.model, part.geoms[0])
                sliding, damping = math.sqrt(material.sliding), material.damping / 4
            self._client.change(
                self._body,
                self._links[part.link],
                lateralFriction=sliding,
                spinningFriction=material.spinning,
                rollingFriction=material.rolling,
                contactStiffness=material.stiffness,
                contactDamping=damping,
            )

    def _set_step(self, step: float) -> None:
        client, model, self._step = self._client, self._model, step
        # One rate pushes every joint back from past its limit.
        last = model.njnt - 1
        spring, damper = spring_and_damper(model, model.jnt_solref[last], model.jnt_solimp[last])
        share = step * spring / (step * spring + damper)
        pybullet.setPhysicsEngineParameter(fixedTimeStep=step, erp=share, physicsClientId=client.id)
        client.set_dry_friction(self._body, self._joints, model.dof_frictionloss[self._dofs])
        passive = model.dof_armature[self._dofs] + step * self._damping
        self._passive_inertia = np.maximum(passive[self._geared], _NO_INERTIA)

    def _set_flywheels(self, servo_damping: Array) -> None:
        """``servo_damping`` is zero for a servo that is saturated."""
        inertia = self._passive_inertia.copy()
        inertia[: len(self.robot.joints)] += self._step * servo_damping
        for wheel in np.flatnonzero(inertia != self._inertia).tolist():
            self._client.change(self._wheels, wheel, localInertiaDiagonal=[inertia[wheel]] * 3)
        self._inertia = inertia

    def _follow(self) -> None:
        client, scene = self._client.id, self._scene
        yaw, pitch, distance = pybullet.getDebugVisualizerCamera(client)[8:11]
        x, y, _ = self._state.floating_base.position.tolist()
        z = scene.height / 2 + (self._ground.height(x, y) if self._ground else 0.0)
        pybullet.resetDebugVisualizerCamera(distance, yaw, pitch, [x, y, z], client)
