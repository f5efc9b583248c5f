"""Arrays on a GPU that NumPy code can compute with.

NumPy hands each call on such an array to it (NEP 13 and 18), and it has torch do the work. So one
copy of the motors, sensors, observations and rewards serves both places, and so does a user's.
A call that is not listed here still gives the right answer, on a copy in the host's memory.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache, partialmethod
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin
from torch import Tensor

from nextstate.core.arrays import Array
from nextstate.rl.simulation.memory import Memory

_CONSTANT = 256  # values; host arrays up to this size are sent once, and remembered
_ALIKE = (
    "add subtract multiply true_divide floor_divide remainder negative square sqrt sign "
    "exp expm1 log log1p sin cos tan tanh arcsin arccos arctan arctan2 hypot floor ceil "
    "minimum maximum matmul less less_equal greater greater_equal not_equal isfinite isnan "
    "logical_and logical_or logical_not bitwise_and bitwise_or"
)
_RENAMED = {"absolute": "abs", "power": "pow", "equal": "eq", "rint": "round"}
_UFUNCS = {
    getattr(np, ours): getattr(torch, theirs)
    for ours, theirs in ({name: name for name in _ALIKE.split()} | _RENAMED).items()
} | {np.invert: torch.bitwise_not}


def _reduction(reduce: Callable[..., Tensor], **fixed: Any) -> Callable[..., Tensor]:
    def reduced(values: Tensor, axis: Any = None, *, keepdims: bool = False) -> Tensor:
        axes = tuple(range(values.ndim)) if axis is None else axis
        return reduce(values, dim=axes, keepdim=keepdims, **fixed)

    return reduced


def _norm(values: Tensor, *, axis: int, keepdims: bool = False) -> Tensor:
    return values.square().sum(axis, keepdim=keepdims).sqrt()


# Each takes only those of NumPy's arguments that it honours.
_FUNCTIONS: dict[Any, Callable[..., Tensor]] = {
    np.sum: _reduction(torch.sum),
    np.mean: _reduction(torch.mean),
    np.var: _reduction(torch.var, correction=0),
    np.max: _reduction(torch.amax),
    np.min: _reduction(torch.amin),
    np.any: _reduction(torch.any),
    np.all: _reduction(torch.all),
    np.linalg.norm: _norm,
    np.concatenate: lambda parts, axis=0: torch.cat(parts, axis),
    np.stack: lambda parts, axis=0: torch.stack(parts, axis),
    np.where: lambda mask, one, other: torch.where(mask, one, other),
    np.clip: lambda values, low, high: torch.clamp(values, low, high),
    np.roll: lambda values, shift, axis: torch.roll(values, int(shift), axis),
    np.repeat: lambda values, count, axis: values.repeat_interleave(count, axis),
    np.zeros_like: lambda values: torch.zeros_like(values),
    np.ones_like: lambda values: torch.ones_like(values),
}


class DeviceArray(NDArrayOperatorsMixin):
    """Its numbers have single precision. ``np.asarray`` copies it to the host."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.shape, self.ndim = tensor, tuple(tensor.shape), tensor.ndim

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        values = self.tensor.cpu().numpy()
        return values.astype(dtype or (float if values.dtype.kind == "f" else values.dtype))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", (None,))
        if method == "__call__" and ufunc in _UFUNCS and not options:
            result = DeviceArray(_UFUNCS[ufunc](*map(self._operand, inputs)))
        else:
            result = getattr(ufunc, method)(*_on_host(inputs), **_on_host(options))
        if out is None:
            return result
        out[...] = result
        return out

    def __array_function__(self, function: Any, types: Any, given: Any, options: Any) -> Any:
        if function in (np.zeros, np.empty):  # with ``like``
            return DeviceArray(self.tensor.new_zeros(given[0]))
        if function in _FUNCTIONS:
            try:
                return DeviceArray(_FUNCTIONS[function](*self._arguments(given), **options))
            except (TypeError, RuntimeError):  # an option or a type that only NumPy takes
                pass
        return function(*_on_host(given), **_on_host(options))

    def __getitem__(self, index: Any) -> "DeviceArray":
        parts = index if isinstance(index, tuple) else (index,)
        if any(isinstance(part, slice) and (part.step or 1) < 0 for part in parts):
            return DeviceArray(as_tensor_on(np.asarray(self)[index].copy(), self.tensor.device))
        return DeviceArray(self.tensor[self._index(parts)])

    def __setitem__(self, index: Any, values: Any) -> None:
        given = self._operand(values).to(self.tensor.dtype)
        if given.untyped_storage().data_ptr() == self.tensor.untyped_storage().data_ptr():
            given = given.clone()  # NumPy allows the two to overlap
        self.tensor[self._index(index if isinstance(index, tuple) else (index,))] = given

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator["DeviceArray"]:
        return map(DeviceArray, self.tensor)

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __float__(self) -> float:
        return float(np.asarray(self))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "tensor":
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def _method(self, function: Any, *given: Any, **options: Any) -> Any:
        return function(self, *given, **options)

    sum, mean = partialmethod(_method, np.sum), partialmethod(_method, np.mean)
    max, min = partialmethod(_method, np.max), partialmethod(_method, np.min)
    any, all = partialmethod(_method, np.any), partialmethod(_method, np.all)

    def reshape(self, *shape: Any) -> "DeviceArray":
        """As NumPy's, and so are the next four."""
        return DeviceArray(self.tensor.reshape(*shape))

    def swapaxes(self, one: int, other: int) -> "DeviceArray":
        return DeviceArray(self.tensor.swapaxes(one, other))

    def copy(self) -> "DeviceArray":
        return DeviceArray(self.tensor.clone())

    def astype(self, dtype: Any, copy: bool = True) -> "DeviceArray":
        kind = {"f": torch.float32, "b": torch.bool}.get(np.dtype(dtype).kind, torch.int64)
        return DeviceArray(self.tensor.to(kind, copy=copy))

    def take(self, indices: Any, axis: int) -> "DeviceArray":
        return self[(*[slice(None)] * (axis % self.ndim), indices)]

    def _operand(self, value: Any) -> Tensor:
        """Never to be written to, since constants are shared."""
        if isinstance(value, DeviceArray):
            return value.tensor
        values = np.asarray(value)
        if values.size > _CONSTANT:
            return _sent(values, self.tensor.device)
        return _constant(values.tobytes(), values.dtype, values.shape, self.tensor.device)

    def _arguments(self, given: Any) -> list[Any]:
        """With tensors in place of arrays."""
        return [
            self._arguments(each)
            if isinstance(each, list | tuple)
            else self._operand(each)
            if isinstance(each, np.ndarray | DeviceArray)
            else each
            for each in given
        ]

    def _index(self, parts: tuple[Any, ...]) -> tuple[Any, ...]:
        """A host's mask becomes indices here, where counting them does not wait for the GPU."""
        index: list[Any] = []
        for part in parts:
            if isinstance(part, np.ndarray) and part.dtype == bool:
                index += map(self._operand, part.nonzero())
            elif isinstance(part, np.ndarray | list | DeviceArray):
                index.append(self._operand(part))
            else:
                index.append(part)
        return tuple(index)


class DeviceMemory(Memory):
    """That of a torch device."""

    def __init__(self, device: torch.device) -> None:
        self.device, self._generator = device, torch.Generator(device)

    def put(self, values: Any) -> Any:
        if isinstance(values, DeviceArray):
            return values
        return DeviceArray(_sent(np.asarray(values), self.device))

    def normal(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        self._generator.manual_seed(int(rng.integers(2**62)))
        drawn: Array = self.of_tensor(
            torch.randn(shape, generator=self._generator, device=self.device)
        )
        return drawn

    def of_tensor(self, tensor: Any) -> Any:
        return DeviceArray(tensor.to(self.device))


def as_tensor_on(values: Any, device: torch.device) -> Tensor:
    """In single precision, from either kind of array. It may share their memory."""
    given = values.tensor if isinstance(values, DeviceArray) else torch.as_tensor(values)
    return given.to(device, torch.float32)


def _sent(values: Any, device: torch.device) -> Tensor:
    own = np.array(values, dtype=np.float32 if values.dtype.kind == "f" else None, order="C")
    return torch.from_numpy(own).to(device, non_blocking=True)


@lru_cache(maxsize=1024)
def _constant(content: bytes, dtype: Any, shape: tuple[int, ...], device: torch.device) -> Tensor:
    return _sent(np.frombuffer(content, dtype).reshape(shape), device)


def _on_host(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _on_host(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_on_host, value))
    return np.asarray(value) if isinstance(value, DeviceArray) else value
