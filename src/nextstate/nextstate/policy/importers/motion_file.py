"""The motion that unitree_rl_mjlab keeps beside ``deploy.yaml``, built into the network's copy.

The copy then has the form of a BeyondMimic export, so one kind of file runs.
"""

import zipfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError
from nextstate.policy.learned.motion import OUTPUTS
from nextstate.policy.learned.onnx_policy import CLOCK


def read_motion(deploy: Path, joints: int, bodies: int, period: float) -> dict[str, Array]:
    """Each of the motion's arrays, with one frame for each tick of ``period`` seconds."""
    found = sorted(deploy.parent.glob("*.npz"))
    if len(found) != 1:
        raise InputError(
            f"{deploy}: observations: the policy tracks a motion, and {len(found)} .npz files lie "
            "beside this one. Accepted: the one that it was trained on"
        )
    try:
        with np.load(found[0]) as file:
            motion = {name: np.asarray(file[name], dtype=float) for name in OUTPUTS}
            step = period * float(file["fps"].item()) if "fps" in file else 1.0  # frames a tick
    except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        accepted = f"Accepted: NumPy's arrays {', '.join(OUTPUTS)}"
        raise InputError(f"{found[0]}: not a motion: {error}. {accepted}") from error
    frames = motion[OUTPUTS[0]].size // joints
    shapes = ((joints,), (joints,), (bodies, 3), (bodies, 4))
    for (name, values), shape in zip(motion.items(), shapes, strict=True):
        if not frames or values.shape != (frames, *shape) or not np.isfinite(values).all():
            raise InputError(
                f"{found[0]}: {name}: has shape {values.shape}. Accepted: finite frames of shape "
                f"{shape}, with the bodies of the MJCF description that it was made from"
            )
    if not 0.01 <= step <= 100:
        raise InputError(f"{found[0]}: fps: got {step / period:g}. Accepted: about the policy's")
    ticks = np.arange(0, frames - 0.5, step).round().astype(int)
    return {name: values[ticks] for name, values in motion.items()}


def build_in(network: Path, motion: dict[str, Array]) -> None:
    """Give an ONNX file a clock, and the motion's frame at that time as further outputs."""
    model = onnx.load_model_from_string(network.read_bytes())
    graph = model.graph
    constants = {f"motion/{name}": values for name, values in motion.items()}
    constants["motion/last"] = np.array(len(motion[OUTPUTS[0]]) - 1.0)
    for name, values in constants.items():
        graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    graph.input.append(helper.make_tensor_value_info(CLOCK, TensorProto.FLOAT, [1, 1]))
    graph.node.append(helper.make_node("Min", [CLOCK, "motion/last"], ["motion/time"]))
    graph.node.append(
        helper.make_node("Cast", ["motion/time"], ["motion/frame"], to=TensorProto.INT64)
    )
    for name in motion:
        graph.node.append(helper.make_node("Gather", [f"motion/{name}", "motion/frame"], [name]))
        graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
    network.write_bytes(model.SerializeToString())
