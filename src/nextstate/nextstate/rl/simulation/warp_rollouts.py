"""A batch of MuJoCo models in MuJoCo Warp: on a GPU, or on one core where there is none."""

import copy
from typing import Any

import mujoco
import mujoco_warp
import numpy as np
import torch
import warp

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.learning.descent import training_device
from nextstate.rl.simulation.device import DeviceArray, DeviceMemory
from nextstate.rl.simulation.rollouts import Rollouts

# All that a robot's parameters and its ground write into a model.
FIELDS = (
    *("gravity", "jnt_solimp", "pair_friction", "pair_solref", "pair_solimp"),
    *(f"body_{name}" for name in ("mass", "subtreemass", "ipos", "iquat", "inertia", "invweight0")),
    *(f"dof_{name}" for name in ("frictionloss", "damping", "armature", "invweight0")),
    *("dof_solref", "dof_solimp", "geom_friction", "geom_solref", "geom_solimp"),
    *(f"geom_{name}" for name in ("pos", "quat", "size", "aabb", "rbound")),
    *(f"actuator_{name}" for name in ("gainprm", "biasprm", "forcerange")),
)
_UNSUPPORTED = int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE | mujoco.mjtDisableBit.mjDSBL_AUTORESET)
_MOST_CONTACTS = 32  # of one robot; Warp warns of any beyond


class WarpRollouts(Rollouts):
    """The host keeps one model to edit, and each robot's ``FIELDS`` as a row of a table.

    Only the fields in which robots differ take a row for each on the device.
    """

    def __init__(self, size: int) -> None:
        device = training_device()
        super().__init__(size, DeviceMemory(device))
        warp.config.log_level = warp.LOG_WARNING
        warp.init()
        self._device = warp.device_from_torch(str(device))
        self._stream = warp.stream_from_torch(device) if self._device.is_cuda else None

    def describe(self, model: Any, substeps: int, pushed: int) -> None:
        self._substeps, self._pushed = substeps, pushed
        self._described, self._edited = copy.copy(model), copy.copy(model)
        self._described.opt.disableflags &= ~_UNSUPPORTED
        self._views = [_field(self._edited, name).reshape(-1) for name in FIELDS]
        ends = np.cumsum([0, *map(len, self._views)])
        self._columns = dict(zip(FIELDS, map(slice, ends, ends[1:]), strict=True))
        self._first = np.concatenate(self._views)
        self._table = np.tile(self._first, (self.size, 1))
        self._changed: list[int] = []  # since the last roll; the last is in the edited model
        self._varied: dict[str, Any] = {}
        self._graph: Any = None

    def edit(self, index: int) -> Any:
        self._keep_edit()
        self._changed.append(index)
        for view, columns in zip(self._views, self._columns.values(), strict=True):
            view[:] = self._table[index, columns]
        return self._edited

    def roll(
        self, qpos: Array, qvel: Array, ctrl: Array | None, applied: Array, push: Array | None
    ) -> tuple[Array, Array]:
        self._send_edits()
        self._qpos[:], self._qvel[:], self._applied[:] = qpos, qvel, applied
        self._push[:] = 0.0 if push is None else push
        if ctrl is not None:
            self._ctrl[:] = ctrl
        self._guess.tensor.nan_to_num_(0.0, 0.0, 0.0)  # of a robot that blew up
        self.advance()
        return self._qpos, self._qvel

    def advance(self) -> None:
        """Queue one tick of physics alone, from the last state and under the last commands."""
        warp.capture_launch(self._graph, self._stream)

    def _keep_edit(self) -> None:
        if self._changed:
            self._table[self._changed[-1]] = np.concatenate(self._views)

    def _send_edits(self) -> None:
        if self._graph is not None and not self._changed:
            return
        self._keep_edit()
        indices, self._changed = np.unique(self._changed).astype(int), []
        differs = (self._table[indices] != self._first).any(axis=0)
        names = {name for name, columns in self._columns.items() if differs[columns].any()}
        if self._graph is None or not names <= self._varied.keys():
            self._load(names | self._varied.keys())
            indices = np.arange(self.size)
        rows, places = self.memory.put(self._table[indices]), self.memory.put(indices)
        for name, field in self._varied.items():
            field[places] = rows[:, self._columns[name]].reshape(len(indices), *field.shape[1:])
        if "geom_pos" in self._varied:
            self._move_ground(indices)
        if self._graph is None:
            with warp.ScopedDevice(self._device):
                self._record()

    def _move_ground(self, indices: Any) -> None:
        """Warp places the world's own shapes only when it makes its data."""
        ground = slice(int(self._described.body_geomnum[0]))
        for name, placed in (
            ("geom_pos", self._data.geom_xpos),
            ("geom_quat", self._data.geom_xquat),
        ):
            poses = self._table[indices, self._columns[name]].reshape(
                len(indices), placed.shape[1], -1
            )
            _shared(placed)[indices, ground] = poses[:, ground]

    def _load(self, varied: set[str]) -> None:
        described, self._graph = self._described, None
        shapes = (described.geom_contype | described.geom_conaffinity)[described.geom_bodyid > 0]
        contacts = min(2 * (np.count_nonzero(shapes) + described.npair), _MOST_CONTACTS)
        constraints = described.nv + described.njnt + described.neq * 6 + 4 * contacts
        with warp.ScopedDevice(self._device):
            try:
                model = mujoco_warp.put_model(
                    described, dict.fromkeys(varied - {"gravity"}, self.size)
                )
            except (NotImplementedError, ValueError) as error:
                raise InputError(f"physics: warp cannot step this robot: {error}") from error
            if "gravity" in varied:
                model.opt.gravity = warp.zeros(self.size, dtype=warp.vec3)
            overflow = mujoco_warp.OverflowType  # plain MuJoCo too ends its iterations silently
            model.opt.warn_overflow &= ~int(overflow.ITERATIONS | overflow.LS_ITERATIONS)
            data = mujoco_warp.make_data(
                described, self.size, njmax=16 * (int(constraints) // 16 + 1)
            )
            self._model, self._data = model, data  # the graph holds only their addresses
            warp.synchronize_device()
        self._varied = {name: _shared(_field(model, name)) for name in varied}
        self._qpos, self._qvel = _shared(data.qpos), _shared(data.qvel)
        self._push = _shared(data.xfrc_applied)[:, self._pushed, :3]
        self._guess = _shared(data.qacc_warmstart)

    def _record(self) -> None:
        """A tick's thousands of kernels as one launch."""
        model, data = self._model, self._data
        self._inputs = ctrl, applied = [
            warp.zeros((self._substeps, *each.shape)) for each in (data.ctrl, data.qfrc_applied)
        ]
        if self._stream:
            warp.synchronize_stream(self._stream)
        mujoco_warp.step(model, data)  # compiles
        with warp.ScopedCapture() as capture:
            for step in range(self._substeps):
                if self._described.nu:
                    warp.copy(data.ctrl, ctrl[step])
                warp.copy(data.qfrc_applied, applied[step])
                mujoco_warp.step(model, data)
        warp.synchronize_device()
        self._graph = capture.graph
        self._ctrl, self._applied = (_shared(each).swapaxes(0, 1) for each in self._inputs)


def _field(model: Any, name: str) -> Any:
    return getattr(model.opt if name == "gravity" else model, name)


def _shared(array: Any) -> Any:
    """The same memory."""
    return DeviceArray(warp.to_torch(array) if array.size else torch.zeros(array.shape))
