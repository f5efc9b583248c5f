"""Small robots and networks in the forms that trainers export."""

import numpy as np
import onnx
import yaml
from onnx import TensorProto, helper, numpy_helper
from scipy.spatial.transform import Rotation

from nextstate.core.ticks import Base, State
from nextstate.policy.learned.goals import Goal
from nextstate.policy.learned.policy import LearnedPolicy

LEGS = {"FL": (1, 1), "FR": (1, -1), "RL": (-1, 1), "RR": (-1, -1)}
JOINTS = [f"{leg}_hip_joint" for leg in LEGS]


def table_mjcf(path, base="", foot='type="sphere" size="0.03"', rest=""):
    """A table on four swinging legs, with no floor, no actuators and a mesh that is missing."""
    legs = "".join(
        f"""<body name="{leg}_foot" pos="{0.2 * x} {0.1 * y} 0">
              <joint name="{leg}_hip_joint" axis="0 1 0" range="-60 60"/>
              <inertial pos="0 0 -0.2" mass="0.3" diaginertia="1e-4 1e-4 1e-4"/>
              <geom name="{leg}" pos="0 0 -0.2" {foot}/>
            </body>"""
        for leg, (x, y) in LEGS.items()
    )
    path.write_text(
        f"""<mujoco model="table">
          <asset><mesh name="gone" file="gone.stl"/></asset>
          <worldbody><body name="trunk" pos="0 0 1">
            <freejoint/><geom type="box" size="0.2 0.1 0.02"/>{base}{legs}
          </body></worldbody>{rest}
        </mujoco>"""
    )
    return path


def _link(name, mass, height, shape):
    origin = f'<origin xyz="0 0 {height}"/>'
    moments = " ".join(f'i{axis}{axis}="{mass * 1e-3}"' for axis in "xyz")
    return f"""<link name="{name}">
      <inertial>{origin}<mass value="{mass}"/>
        <inertia {moments} ixy="0" ixz="0" iyz="0"/></inertial>
      <collision>{origin}<geometry>{shape}</geometry></collision></link>"""


def _hinge(name, parent, child, place):
    return f"""<joint name="{name}" type="revolute"><parent link="{parent}"/><child link="{child}"/>
      <origin xyz="{place}"/><axis xyz="0 1 0"/>
      <limit lower="-1" upper="1" effort="30" velocity="10"/></joint>"""


def quadruped_urdf(path, parts=("hip",)):
    """Its feet collide through a mesh that is missing."""
    text = _link("trunk", 3, 0, '<box size="0.4 0.2 0.04"/>')
    for leg, (x, y) in LEGS.items():
        parent, place = "trunk", f"{0.2 * x} {0.1 * y} 0"
        for part in parts:
            text += _link(f"{leg}_{part}", 0.3, -0.2, '<mesh filename="package://gone/leg.stl"/>')
            text += _hinge(f"{leg}_{part}_joint", parent, f"{leg}_{part}", place)
            parent, place = f"{leg}_{part}", "0 0 -0.05"
    path.write_text(f'<robot name="quadruped">{text}</robot>')
    return path


def arm_urdf(path):
    ball = '<sphere radius="0.02"/>'
    links = "".join(_link(name, 1, -0.1, ball) for name in ("mount", "upper", "lower"))
    joints = _hinge("shoulder", "mount", "upper", "0 0 1")
    joints += _hinge("elbow", "upper", "lower", "0 0 -0.2")
    path.write_text(f'<robot name="arm">{links}{joints}</robot>')
    return path


def save(path, nodes, inputs, outputs, constants, metadata=None, **options):
    """``inputs`` maps names to shapes. Outputs declare none."""
    graph = helper.make_graph(
        nodes,
        "policy",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, s) for name, s in inputs.items()],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, metadata or {})
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, **options)
    return path


def weights(inputs, outputs):
    return np.random.default_rng(inputs).normal(0, 0.01, (inputs, outputs)).astype(np.float32)


def linear(path, matrix, metadata=None, **options):
    """actions = obs @ matrix"""
    nodes = [helper.make_node("MatMul", ["obs", "w"], ["actions"])]
    inputs, constants = {"obs": ["batch", len(matrix)]}, {"w": np.float32(matrix)}
    return save(path, nodes, inputs, ["actions"], constants, metadata, **options)


def wrapped(source, path, before, after, metadata=None):
    """actions = source(obs @ before) @ after"""
    graph = onnx.load(source).graph
    nodes = [
        helper.make_node("MatMul", ["outer", "before"], [graph.input[0].name]),
        *graph.node,
        helper.make_node("MatMul", [graph.output[0].name, "after"], ["actions"]),
    ]
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    constants |= {"before": np.float32(before), "after": np.float32(after)}
    save(path, nodes, {"outer": [1, len(before)]}, ["actions"], constants, metadata)
    model = onnx.load(path)
    model.opset_import[0].version = 11
    onnx.save(model, path)
    return path


def as_csv(values):
    return ",".join(f"{value:.3f}" if not isinstance(value, str) else value for value in values)


def random_state(rng, joints):
    orientation = Rotation.from_rotvec(rng.normal(size=3)).as_quat()
    base = Base(rng.normal(size=3), orientation, rng.normal(size=3), rng.normal(size=3))
    return State(rng.normal(size=joints), rng.normal(size=joints), base)


def in_base(state, vector):
    return Rotation.from_quat(state.base.orientation).inv().apply(vector)


def write_yaml(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.dump(data, sort_keys=False))  # tuples and slices get Python's tags
    return path


def ticks(robot, count=4):
    """Random states and velocity commands, each with the command that the policy then gives."""
    policy, rng = LearnedPolicy(robot), np.random.default_rng(0)
    for tick in range(count):
        state, velocity = random_state(rng, len(robot.joints)), rng.normal(size=3)
        yield state, velocity, policy.act(state, Goal(tick * robot.period, velocity, np.zeros(3)))


def isaac_term(function, **fields):
    return {"func": f"isaaclab.envs.mdp.observations:{function}", "params": {}} | fields


def isaac_env(terms, actuators, pose, **action):
    """As Isaac Lab dumps a velocity task, at 25 Hz."""
    ranges = {"lin_vel_x": (-0.5, 1.0), "lin_vel_y": (-0.5, 0.5), "ang_vel_z": (-1.0, 1.0)}
    action = {
        "class_type": "isaaclab.envs.mdp.actions.joint_actions:JointPositionAction",
        "joint_names": [".*"],
        "offset": 0.0,
        "use_default_offset": True,
    } | action
    return {
        "sim": {"dt": 0.005},
        "decimation": 8,
        "scene": {"robot": {"init_state": {"joint_pos": pose}, "actuators": actuators}},
        "observations": {"policy": {"concatenate_terms": True, **terms}, "critic": {}},
        "actions": {"joint_pos": action},
        "commands": {"base_velocity": {"ranges": ranges}},
    }
