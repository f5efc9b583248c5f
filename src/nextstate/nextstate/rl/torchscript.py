"""TorchScript to ONNX, with whatever the module remembers between calls as recurrent state.

Loading TorchScript runs its code, so this is imported only when the user asks for it. It is no
part of ``nextstate.policy``, which must never import torch.
"""

import io
import warnings
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

from nextstate.core.errors import InputError
from nextstate.policy.learned.onnx_policy import OnnxPolicy

_OPSET = 18
_WIDEST = 4096  # the longest observation that is looked for
_TICKS = 50  # over which the copy is compared with the original
_TOLERANCE = 1e-3  # of the largest action
_RESETS = ("reset", "reset_memory")  # of Isaac Lab and rsl_rl, and of legged_gym
_WAY_OUT = "Export it as ONNX where it was trained, with any state as inputs and outputs"


def convert(source: Path, target: Path) -> None:
    """Write ``target``, and check that it acts as ``source`` does over a run of ticks."""
    with (
        torch.no_grad(),
        torch.jit.optimized_execution(False),  # type: ignore[attr-defined]
        warnings.catch_warnings(action="ignore"),
        torch.backends.mkldnn.flags(enabled=False),  # it fuses an LSTM into what ONNX lacks
        redirect_stdout(io.StringIO()),  # some scripts print on every call
    ):
        try:
            script = _Script(source)
            target.write_bytes(script.as_onnx())
            _compare(_Script(source, script.size), OnnxPolicy(target))
        except Exception as error:  # the file's code can raise anything
            cause = str(error).strip().rpartition("\n")[2][:200]
            raise InputError(f"{source}: cannot be converted: {cause}. {_WAY_OUT}") from error


class _Script:
    """A module as at the start of an episode. Its state is in attributes, arguments or both."""

    def __init__(self, path: Path, size: int | None = None) -> None:
        self._path = path
        self._module: Any = torch.jit.load(path, map_location="cpu").eval()
        for name in _RESETS:
            if hasattr(self._module, name):
                with suppress(RuntimeError):  # it may want arguments
                    getattr(self._module, name)()
        self._kept = {place: getattr(*place).clone() for place in self._tensor_attributes()}
        self._passed = self._passed_state()
        self.size = size or self._observation_size()

    def act(self, observation: Tensor) -> Tensor:
        """One tick, which moves the state on."""
        state = iter(self._passed)
        arguments = [
            next(state) if count is None else tuple(next(state) for _ in range(count))
            for count in self._state_arguments()
        ]
        action, *rest = _flat(self._module(observation, *arguments))
        shapes = [each.shape for each in self._passed]
        if [each.shape for each in rest[: len(shapes)]] != shapes:
            raise RuntimeError("it does not give back the state that it takes")
        self._passed = rest[: len(shapes)]
        return action

    def as_onnx(self) -> bytes:
        """Each state goes in and out less its first value, so that zeros start an episode."""
        passed = self._passed
        for _ in range(3):
            self.act(_random(self.size, 0))
        places = [at for at, first in self._kept.items() if not torch.equal(getattr(*at), first)]
        starts = [*(self._kept[place] for place in places), *passed]

        def tick(observation: Tensor, *changes: Tensor) -> tuple[Tensor, ...]:
            state = [change + start for change, start in zip(changes, starts, strict=True)]
            for place, value in zip(places, state, strict=False):
                setattr(*place, value)
            self._passed = state[len(places) :]
            action = self.act(observation)
            state = [*(getattr(*place) for place in places), *self._passed]
            return action, *(value - start for value, start in zip(state, starts, strict=True))

        # ONNX's exporter takes a script's attributes for constants, and loses writes into slices.
        # So the operators of one call are recorded, and then made to write nothing in place.
        inputs = (_random(self.size, 0), *map(torch.zeros_like, starts))
        pure = make_fx(torch.func.functionalize(make_fx(tick)(*inputs)), _AS_ONNX_HAS_THEM)(*inputs)
        stream, names = io.BytesIO(), [f"state{index}" for index in range(len(starts))]
        torch.onnx.export(
            pure,
            inputs,
            stream,  # type: ignore[arg-type]
            input_names=["obs", *(f"{name}_in" for name in names)],
            output_names=["actions", *(f"{name}_out" for name in names)],
            opset_version=_OPSET,
            dynamo=False,
        )
        return stream.getvalue()

    def _tensor_attributes(self) -> Iterator[tuple[Any, str]]:
        """Buffers and plain attributes alike, each as its module and its name."""
        graph = self._module.inlined_graph  # its nodes live only as long as it does
        names = sorted({node.s("name") for node in graph.findAllNodes("prim::GetAttr")})
        for module in self._module.modules():
            weights = dict(module.named_parameters(recurse=False))
            for name in names:
                if name not in weights and isinstance(getattr(module, name, None), Tensor):
                    yield module, name

    def _state_arguments(self) -> list[int | None]:
        """For each required argument after the observation, its length if it is a tuple."""
        arguments = self._module.forward.schema.arguments[2:]
        return [
            len(each.type.elements()) if each.type.kind() == "TupleType" else None
            for each in arguments
            if not each.has_default_value()
        ]

    def _passed_state(self) -> list[Tensor]:
        """Zeros of the shape that the module's one LSTM or GRU takes."""
        if not (count := sum(each or 1 for each in self._state_arguments())):
            return []
        layers = {name: w for name, w in self._module.named_parameters() if "weight_hh" in name}
        if not layers:
            raise RuntimeError("it takes several inputs, and has no LSTM or GRU")
        name, weight = next(iter(layers.items()))
        shape = (1, weight.shape[1]) if name.endswith("hh") else (len(layers), 1, weight.shape[1])
        return [torch.zeros(shape) for _ in range(count)]

    def _observation_size(self) -> int:
        """The file does not hold it. The layers' widths are likeliest, and 1 would broadcast."""
        widths = {weight.shape[-1] for weight in self._module.parameters() if weight.ndim == 2}
        passed = self._passed
        for size in [*sorted(widths - {1}), *range(2, _WIDEST + 1)]:
            try:
                self.act(torch.zeros(1, size))
            except (RuntimeError, torch.jit.Error):
                continue
            finally:
                self._passed = passed
                for place, first in self._kept.items():
                    setattr(*place, first.clone())
            return int(size)
        raise RuntimeError(f"it takes no row of up to {_WIDEST} values")


def _slice_scatter(
    whole: Tensor, part: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Tensor:
    places = torch.arange(whole.shape[dim])[start:end:step]
    return whole.index_copy(dim, places, part)


def _index_put(whole: Tensor, indices: list[Any], part: Tensor, accumulate: bool = False) -> Any:
    """For ``whole[:, places] = part``, whose colon the exporter cannot read."""
    *before, places = indices
    if accumulate or not before or any(each is not None for each in before):
        return NotImplemented
    dim = len(before)
    return whole.index_copy(dim, places, part.expand_as(whole.index_select(dim, places)))


_AS_ONNX_HAS_THEM: dict[Any, Any] = {
    torch.ops.aten.index_put.default: _index_put,
    torch.ops.aten.copy.default: lambda old, new, *_: new.to(old.dtype).expand(old.shape),
    torch.ops.aten.slice_scatter.default: _slice_scatter,
    torch.ops.aten.select_scatter.default: lambda whole, part, dim, index: _slice_scatter(
        whole, part.unsqueeze(dim), dim, index, index + 1 or None
    ),
}


def _flat(output: Any) -> list[Tensor]:
    if isinstance(output, Tensor):
        return [output]
    parts = output.values() if isinstance(output, dict) else output
    return [tensor for part in parts for tensor in _flat(part)]


def _random(size: int, seed: int) -> Tensor:
    return 0.5 * torch.randn(1, size, generator=torch.Generator().manual_seed(seed))


def _compare(script: _Script, copy: OnnxPolicy) -> None:
    for tick in range(_TICKS):
        observation = _random(script.size, tick + 1)
        found = copy(observation.numpy().ravel())
        wanted = script.act(observation).numpy().ravel()
        if not np.abs(found - wanted).max() <= _TOLERANCE * max(np.abs(wanted).max(), 1e-3):
            raise RuntimeError(
                f"the copy acts differently on tick {tick}, so the script is random, branches, or "
                "keeps state that is no tensor"
            )
