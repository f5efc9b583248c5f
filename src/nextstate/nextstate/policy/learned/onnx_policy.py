"""An exported network, with the recurrent state that it carries from tick to tick."""

import copy
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from nextstate.core.arrays import Array
from nextstate.core.errors import InputError

CLOCK = "time_step"  # the input by which a motion-tracking export looks up its reference
_ACTIONS = ("actions", "action", "continuous_actions")
_TYPES = {"double": np.float64, "float16": np.float16, "int64": np.int64, "int32": np.int32}
_DIRECTION = re.compile(r"in(put)?|out(put)?|next|new|prev|[^a-z]|[n0]$")


class OnnxPolicy:
    """An input that an output of its shape can feed is recurrent state.

    The observation is split among the other inputs, in their order.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._session = path, _open(path)
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        inputs = self._session.get_inputs()
        self._blank = {port.name: _zeros(port) for port in inputs}
        try:  # outputs often declare no shape, so they are measured
            values = self._session.run(None, self._blank)
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(f"{path}: the network fails on an input of zeros: {error}") from error
        self.outputs = [port.name for port in self._session.get_outputs()]
        shapes = {name: np.shape(value) for name, value in zip(self.outputs, values, strict=True)}
        self.has_clock = CLOCK in self._blank
        sensed = [name for name in self._blank if name != CLOCK]
        if not sensed:
            raise InputError(f"{path}: the network has no input. Accepted: an observation")
        action = next((name for name in _ACTIONS if name in shapes), None)
        self._feeds = self._pair(sensed, {n: shape for n, shape in shapes.items() if n != action})
        action = action or next(name for name in shapes if name not in self._feeds.values())
        self._wanted = [action, *self._feeds.values()]
        self.inputs = {name: self._blank[name].size for name in sensed if name not in self._feeds}
        self.input_size, self.output_size = sum(self.inputs.values()), math.prod(shapes[action])
        self.action, self.feeds = action, self._feeds  # output names; the latter by state input
        self.reset()

    def reset(self) -> None:
        """Clear the recurrent state, and rewind the clock."""
        self._feed = dict(self._blank)
        self.ticks = 0

    def fork(self) -> "OnnxPolicy":
        """A copy whose calls leave this one's recurrent state alone."""
        other = copy.copy(self)
        other._feed = dict(self._feed)
        return other

    def __call__(self, observation: Array) -> Array:
        feed, start = self._feed, 0
        for name, size in self.inputs.items():
            blank = self._blank[name]
            feed[name] = observation[start : start + size].astype(blank.dtype).reshape(blank.shape)
            start += size
        action, *memory = self._session.run(self._wanted, feed)
        feed.update(zip(self._feeds, memory, strict=True))
        self.ticks += 1
        if self.has_clock:
            feed[CLOCK] = np.full_like(feed[CLOCK], self.ticks)
        return np.asarray(action, dtype=float).ravel()

    def look_up(self, outputs: list[str]) -> list[Array]:
        """Outputs that depend on the clock alone, for the coming tick."""
        return [np.asarray(value, dtype=float) for value in self._session.run(outputs, self._feed)]

    def _pair(self, inputs: list[str], shapes: dict[str, tuple[int, ...]]) -> dict[str, str]:
        """The output that feeds each state: the one named alike, or else the next of its shape."""
        observation = next((name for name in inputs if name.startswith("obs")), inputs[0])
        states = [name for name in inputs if name != observation]
        feeds: dict[str, str] = {}
        for by_name in (True, False):
            for state in [name for name in states if name not in feeds]:
                for output, shape in shapes.items():
                    is_free = output not in feeds.values() and len(feeds) + 1 < len(self.outputs)
                    is_alike = _stem(output) == _stem(state) or not (
                        by_name or self.has_clock or output == self.outputs[0]
                    )
                    if is_free and is_alike and shape == self._blank[state].shape:
                        feeds[state] = output
                        break
        return feeds


def _open(path: Path) -> Any:
    import onnxruntime  # slow to import, and not needed by the tracker

    options = onnxruntime.SessionOptions()
    # Worker threads would spin between ticks and take a core from the other nodes.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # its errors come back as exceptions
    try:
        return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no base class
        raise InputError(f"{path}: not a usable ONNX file: {error}") from error


def _zeros(port: Any) -> Any:
    """A dimension with a name in place of a size is the batch."""
    shape = [size if isinstance(size, int) else 1 for size in port.shape]
    return np.zeros(shape, _TYPES.get(port.type.removeprefix("tensor(")[:-1], np.float32))


def _stem(name: str) -> str:
    """What ``h_in`` and ``h_out``, or ``c0`` and ``cn``, have in common."""
    return _DIRECTION.sub("", name.lower())
