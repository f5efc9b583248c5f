"""An exported network, with the recurrent state that it carries from tick to tick."""

from pathlib import Path
from typing import Any

import numpy as np

from nextstate.arrays import Array
from nextstate.errors import InputError


class OnnxPolicy:
    """The first input is the observation and the first output the action.

    Each further input is recurrent state, fed from the next output of the same shape.
    """

    def __init__(self, path: Path) -> None:
        import onnxruntime  # slow to import, and not needed by the tracker

        options = onnxruntime.SessionOptions()
        # Worker threads would spin between ticks and take a core from the other nodes.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # its errors come back as exceptions
        try:
            self._session = onnxruntime.InferenceSession(
                str(path), options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(f"{path}: not a usable ONNX file: {error}") from error
        self._observation, *memory = self._session.get_inputs()
        action, *outputs = self._session.get_outputs()
        self._shape = _shape(self._observation)
        self._type = np.float64 if self._observation.type == "tensor(double)" else np.float32
        self.input_size, self.output_size = int(np.prod(self._shape)), int(np.prod(_shape(action)))
        self._blank = {each.name: np.zeros(_shape(each), self._type) for each in memory}
        self._outputs = [action.name]
        for each in memory:
            feeding = next((out for out in outputs if _shape(out) == _shape(each)), None)
            if feeding is None:
                raise InputError(
                    f"{path}: no output has the shape of the input '{each.name}', so it is no "
                    "recurrent state. Accepted: one observation, and state that outputs feed"
                )
            outputs.remove(feeding)
            self._outputs.append(feeding.name)
        self.reset()

    def reset(self) -> None:
        """Clear the recurrent state."""
        self._memory = dict(self._blank)

    def __call__(self, observation: Array) -> Array:
        feed = {self._observation.name: observation.astype(self._type).reshape(self._shape)}
        action, *memory = self._session.run(self._outputs, feed | self._memory)
        self._memory = dict(zip(self._memory, memory, strict=True))
        return np.asarray(action, dtype=float).ravel()


def _shape(port: Any) -> list[int]:
    """A dimension with a name in place of a size is the batch."""
    return [size if isinstance(size, int) else 1 for size in port.shape]
