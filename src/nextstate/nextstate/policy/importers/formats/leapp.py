"""What the inputs and outputs of a LEAPP bundle mean. Scales and history are inside its models."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nextstate.core.errors import InputError
from nextstate.policy.importers.configs import Context
from nextstate.policy.importers.facts import at_centre_of_mass
from nextstate.policy.importers.formats.leapp_bundle import Bundle, Port
from nextstate.policy.importers.joint_orders import distinct, in_robot_order, isaac_orders
from nextstate.policy.importers.reading import (
    Interpretation,
    Rates,
    Term,
    accepted_params,
    check_count,
    match_joints,
)
from nextstate.robot.spec.robot import CommandKind

_QUATERNION = "base_quat_xyzw"
_BY_KIND = {
    "state/joint/position": "joint_pos",
    "state/joint/velocity": "joint_vel",
    "state/body/linear_velocity": "base_lin_vel",
    "state/body/angular_velocity": "base_ang_vel",
    "state/body/rotation": _QUATERNION,
    "command/body/velocity": "velocity_commands",
}
# A kind does not say which body or frame is meant, and the property that Isaac Lab read does.
_BY_PROPERTY = {
    "joint_pos": "joint_pos",
    "joint_vel": "joint_vel",
    "projected_gravity_b": "projected_gravity",
    **dict.fromkeys(("root_quat_w", "root_link_quat_w"), _QUATERNION),
    **{f"root{of}_lin_vel_b": "base_lin_vel" for of in ("", "_com", "_link")},
    **{f"root{of}_ang_vel_b": "base_ang_vel" for of in ("", "_com", "_link")},
}
_AT_CENTRE = ("root_lin_vel_b", "root_com_lin_vel_b")
_COMMAND_KINDS: dict[str, CommandKind] = {
    "target/joint/position": "position",
    "target/joint/velocity": "velocity",
    "target/joint/effort": "effort",
    "target/joint/torques": "effort",
}


class LeappReader:
    """Gains and the default pose are in no field, so they are measured on the pipeline."""

    def __init__(self, bundle: Bundle, context: Context) -> None:
        self._bundle, self._context, self._path = bundle, context, bundle.path
        self._targets = [bundle.outputs[key] for key in bundle.targets]
        self._probed = bundle.probe()
        kinds = sorted({port.kind for port in self._targets})
        if len(kinds) > 1 or kinds[0] not in _COMMAND_KINDS:
            raise InputError(
                f"{self._path}: its outputs are {' and '.join(kinds)}. "
                f"Accepted: one of {', '.join(_COMMAND_KINDS)}"
            )
        self._kind = _COMMAND_KINDS[kinds[0]]

    def readings(self, rates: Rates) -> list[Interpretation]:
        """``rates`` are tried if the bundle has none, each with what it assumes."""
        description, ports = self._context.description, self._joint_ports()
        named = [self._named(port) for port in ports if port.elements]
        if len(named) == len(ports):
            readings = [self._reading([])]
        else:
            every = self._context.facts.actuated or list(description.joints)
            orders = [(each, "that of its other joint values") for each in named]
            orders += [(every, "the description's"), *isaac_orders(description, every)]
            size = next(port.size for port in ports if not port.elements)
            orders = [order for order in distinct(orders) if len(order[0]) == size] or orders[:1]
            note = "Some joint values have no element_names, so their order is a guess: "
            readings = [
                replace(self._reading(order), is_order_guessed=True).assuming(note + origin)
                for order, origin in orders
            ]
        turns = [port for port in self._bundle.inputs.values() if _meaning(port) == _QUATERNION]
        if any(not port.elements for port in turns):
            readings = [
                each.with_term(_QUATERNION, f"base_quat_{order}").assuming(f"Rotations are {order}")
                for each, order in itertools.product(readings, ("xyzw", "wxyz"))
            ]
        rates = [(self._bundle.rate, ())] if self._bundle.rate else rates
        return [replace(each, rate=hz).assuming(*notes) for hz, notes in rates for each in readings]

    def _joint_ports(self) -> list[Port]:
        sensed = [port for port in self._bundle.inputs.values() if "joint" in _meaning(port)]
        return [*sensed, *self._targets]

    def _named(self, port: Port, otherwise: Sequence[str] = ()) -> list[str]:
        source = f"{self._path}: {port.name}: element_names"
        joints = match_joints(port.elements, self._context.description, source) or list(otherwise)
        check_count(joints, port.size, "of its values", source)
        return joints

    def _reading(self, unnamed: list[str]) -> Interpretation:
        listed = (self._named(port, unnamed) for port in self._joint_ports())
        joints = list(dict.fromkeys(itertools.chain(*listed)))
        driven = [name for port in self._targets for name in self._named(port, unnamed)]
        pose = dict(zip(driven, self._default_pose(), strict=False))
        stiffness, damping = self._gains("kp", driven), self._gains("kd", driven)
        is_bare = any(not port.isaaclab_connection for port in self._bundle.inputs.values())
        return Interpretation(
            joints=joints,
            observations=self._observations(joints, unnamed),
            action={"scale": 1.0, "offset": 0.0, "joints": None if driven == joints else driven},
            kind=self._kind,
            default_pose=[pose.get(name) for name in joints],
            stiffness=[stiffness.get(name) or None for name in joints],
            damping=[damping.get(name) or None for name in joints],
            command_order=in_robot_order(joints, self._context.description),
            assumptions=("A body's state is taken to be the base's, in its own frame",) * is_bare,
        )

    def _observations(self, joints: list[str], unnamed: list[str]) -> list[Term]:
        ports, names = list(self._bundle.inputs.values()), self._context.names
        meanings = {port.name: _meaning(port) for port in ports}
        found = names.find([port.name for port in ports], meanings, f"{self._path}: inputs")
        terms: list[Term] = []
        end = 0
        for port, term in zip(ports, found, strict=True):
            start, end, params = end, end + port.size, {}
            if "joint" in _meaning(port) and self._named(port, unnamed) != joints:
                params = accepted_params(term, {"joints": self._named(port, unnamed)})
            if term == _QUATERNION and port.elements and port.elements[0].endswith("w"):
                term = term if names.is_supplied(port.name) else "base_quat_wxyz"
            added: list[Term] = [{"term": term, "params": params}]
            if port.isaaclab_connection.endswith(_AT_CENTRE):
                added = at_centre_of_mass(added, self._context.description)
            if term == "velocity_commands" and port.size > 3:
                self._check_unused(port, slice(start + 3, end))
                added.append({"term": "constant", "params": {"values": [0.0] * (port.size - 3)}})
            terms += added
        return terms

    def _check_unused(self, port: Port, further: slice) -> None:
        changed = self._bundle.probe(further)
        if not all(np.allclose(changed[key], self._probed[key]) for key in self._bundle.targets):
            raise InputError(
                f"{self._path}: {port.name}: has {port.size} values, and the policy uses those "
                f"after the three velocities. Supply all with --term {port.name}=file.py:function"
            )

    def _gains(self, kind: str, driven: list[str]) -> dict[str, float]:
        gains: dict[str, float] = {}
        for key, port in self._bundle.outputs.items():
            if port.kind == kind:
                if np.ptp(self._probed[key], axis=0).any():
                    raise InputError(
                        f"{self._path}: {port.name}: changes with time. Accepted: fixed gains"
                    )
                values = (float(f"{value:.7g}") for value in self._probed[key][0])
                gains |= zip(self._named(port, driven), values, strict=True)
        return gains

    def _default_pose(self) -> list[float]:
        """The targets for an action of zero, if the pipeline remembers its last action."""
        targets = np.hstack([self._probed[key] for key in self._bundle.targets])
        for actions in (self._probed[key] for key in self._bundle.remembered):
            if self._kind == "position" and actions.shape == targets.shape:
                spread = actions - actions.mean(0)
                scale = (spread * targets).sum(0) / np.maximum((spread**2).sum(0), 1e-30)
                offsets = targets - scale * actions
                if np.ptp(offsets, axis=0).max() < 1e-4 and not np.allclose(actions, targets):
                    return list((offsets.mean(0).round(4) + 0.0).tolist())
        return []


def _meaning(port: Port) -> str:
    """The term for an input, or "" if there is none."""
    if port.isaaclab_connection.startswith("state:"):
        _, owner, name = (*port.isaaclab_connection.split(":"), "")[:3]
        return _BY_PROPERTY.get(name, "") if owner == "robot" else ""
    return _BY_KIND.get(port.kind, "projected_gravity" if "projected_gravity" in port.name else "")
