"""The libraries that the base install leaves out, and what to tell someone who needs one."""

from importlib.util import find_spec

from nextstate.core.errors import InputError

EXTRA_OF_MODULE = {  # a message names the first that is missing
    "torch": "train",
    "onnxscript": "train",
    "mujoco": "mujoco",
    "gymnasium": "mujoco",
    "imageio": "rl",
    "stable_baselines3": "rl",
    "sb3_contrib": "rl",
    "tensorboard": "rl",
    "ray": "ray",
    "mujoco_warp": "warp",
    "warp": "warp",
    "h5py": "formats",
    "pyarrow": "formats",
    "av": "view",
    "trimesh": "view",
    "viser": "view",
    "huggingface_hub": "vision",
    "safetensors": "vision",
    "coacd": "scans",
    "fast_simplification": "scans",
    "ruamel": "scans",
}


def missing(module: str, needed_by: str, extra: str | None = None) -> InputError:
    """The error for an optional module. nextstate is not on PyPI, so the command names a path."""
    return InputError(
        f"{needed_by} needs {module}, which is not installed. "
        f'In a clone of nextstate, run: pip install ".[{extra or EXTRA_OF_MODULE[module]}]"'
    )


def require(extra: str, needed_by: str) -> None:
    """Raise unless an extra's libraries are there, without the cost of importing them."""
    included = {"mujoco", "train", "rl"} if extra == "rl" else {extra}
    for module, its_extra in EXTRA_OF_MODULE.items():
        if its_extra in included and find_spec(module) is None:
            raise missing(module, needed_by, extra)


def why_no_network() -> str | None:
    """Why models trained here get every layer but the network, or None if they can have one."""
    try:
        require("train", "the model will have no network. Training one")
    except InputError as error:
        return str(error)
    return None
