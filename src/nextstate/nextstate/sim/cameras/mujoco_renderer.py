"""MuJoCo's OpenGL renderer, on a model of its own that is never stepped."""

import math
import os
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import mujoco
import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.robot.rotations import pose_of_frame
from nextstate.sim.cameras.renderer import FAR, NEAR, Light, Piece, Pinhole
from nextstate.vision.images import Rgb

_WXYZ = [6, 3, 4, 5]  # in a pose


class MujocoRenderer:
    """It draws through EGL, which Mesa provides on a machine with no GPU."""

    def __init__(self, pieces: Sequence[Piece], light: Light) -> None:
        self._gl = _headless_context()
        self._bodies = [piece.body for piece in pieces]
        self._model = model = _model(pieces, light)
        self._data, self._scene = mujoco.MjData(model), mujoco.MjvScene(model, len(pieces) + 1)
        self._options, self._camera = mujoco.MjvOption(), mujoco.MjvCamera()
        self._camera.type, self._camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)

    def render(self, frames: Array, eye: Array, view: Pinhole) -> Rgb:
        model, data, context = self._model, self._data, self._context
        poses = np.array([pose_of_frame(frame) for frame in (eye, *frames[self._bodies])])
        data.mocap_pos[:], data.mocap_quat[:] = poses[:, :3], poses[:, _WXYZ]
        model.cam_fovy[0] = math.degrees(2 * math.atan(view.height / (2 * view.focal)))
        mujoco.mj_kinematics(model, data)
        mujoco.mj_camlight(model, data)
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            model, data, self._options, None, self._camera, everything, self._scene
        )
        self._gl.make_current()
        if view.width > context.offWidth or view.height > context.offHeight:
            size = max(view.width, context.offWidth), max(view.height, context.offHeight)
            mujoco.mjr_resizeOffscreen(*size, context)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
        area = mujoco.MjrRect(0, 0, view.width, view.height)
        image = np.empty((view.height, view.width, 3), np.uint8)
        mujoco.mjr_render(area, self._scene, context)
        mujoco.mjr_readPixels(image, None, area, context)
        return image[::-1]

    def close(self) -> None:
        self._gl.make_current()
        self._context.free()
        self._gl.free()


def _headless_context() -> Any:
    """MuJoCo's own choice was made when it was first imported, and by default needs a display."""
    kind = "osmesa" if os.environ.get("MUJOCO_GL", "").lower() == "osmesa" else "egl"
    try:
        context = import_module(f"mujoco.{kind}").GLContext(1, 1)
        context.make_current()
    except Exception as error:  # PyOpenGL raises all kinds when a library is missing
        raise InputError(
            f"MuJoCo cannot render a camera through {kind}: {error}. On Debian or Ubuntu, run: "
            "sudo apt install libegl1 libegl-mesa0 libgl1-mesa-dri libgl1. Or take the engine "
            "pybullet, which needs none of these"
        ) from error
    return context


def _model(pieces: Sequence[Piece], light: Light) -> Any:
    """Its first mocap body carries the camera, and each of the others a piece."""
    spec = mujoco.MjSpec()
    spec.stat.extent, spec.visual.map.znear, spec.visual.map.zfar = 1.0, NEAR, FAR
    spec.visual.headlight.active = spec.visual.quality.offsamples = 0
    spec.visual.quality.shadowsize = 0
    spec.worldbody.add_light(
        type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
        dir=np.negative(light.direction),
        diffuse=np.multiply(light.direct, light.colour),
        ambient=[light.ambient] * 3,
        castshadow=False,
    )
    spec.worldbody.add_body(mocap=True).add_camera(quat=[0, 1, 0, 0])  # it looks along -z
    for index, piece in enumerate(pieces):
        name, (height, width, _) = str(index), piece.texture.shape
        flat = mujoco.mjtTexture.mjTEXTURE_2D
        texture = spec.add_texture(name=name, type=flat, width=width, height=height, nchannel=3)
        texture.data = piece.texture[::-1].tobytes()
        material = spec.add_material(name=name, specular=0.2)
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
        twice = 1 + (len(piece.corners) == 1)  # a mesh needs four vertices
        corners, normals, uv = (
            np.tile(each.ravel(), twice) for each in (piece.corners, piece.normals, piece.uv)
        )
        spec.add_mesh(
            name=name,
            uservert=corners,
            usernormal=normals,
            usertexcoord=uv,
            userface=np.arange(len(corners) // 3),
            inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL,
        )
        spec.worldbody.add_body(mocap=True).add_geom(
            type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name, material=name, contype=0, conaffinity=0
        )
    return spec.compile()
