"""Where a batch of robots keeps its arrays."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nextstate.core.arrays import Array

_Number = TypeVar("_Number", bound=np.generic)


class Memory:
    """The host's, as NumPy arrays. ``device.DeviceMemory`` is the other."""

    def put(self, values: NDArray[_Number]) -> NDArray[_Number]:
        """An array that lives here, and that NumPy code takes for one of its own."""
        return values

    def normal(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Standard normal values."""
        return rng.standard_normal(shape)

    def of_tensor(self, tensor: Any) -> Any:
        """A torch tensor's values."""
        return tensor.cpu().numpy()
