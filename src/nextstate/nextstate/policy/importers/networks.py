"""An export's actor, with its encoder and its normaliser if they are apart, as one file."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.policy.importers.assembly import Assembly
from nextstate.policy.importers.formats.gymnasium_tasks import read_vecnormalize
from nextstate.policy.importers.onnx_file import COPY, OnnxFile, is_torchscript
from nextstate.policy.importers.reading import Interpretation
from nextstate.policy.learned.onnx_policy import OnnxPolicy

Converter = Callable[[Path, Path], None]  # from a TorchScript file to an ONNX file


class Networks:
    """With an encoder, the observation is the encoder's input and then the rest of the actor's.

    Where that rest has the size of the encoder's input, both take the same values.
    """

    def __init__(
        self,
        policy: Path,
        encoder: Path | None,
        vecnormalize: Path | None,
        convert: Converter | None,
        scratch: Path,
    ) -> None:
        self._convert, self._scratch, self._vecnormalize = convert, scratch, vecnormalize
        self.assumptions: list[str] = []
        self.actor = self._as_onnx(policy, "actor")
        self._files = {"actor": self.actor}
        self.encoder_size = self.rest_size = 0
        if encoder:
            self._files["encoder"] = self._as_onnx(encoder, "encoder")
            actor, before = (OnnxPolicy(file.path) for file in self._files.values())
            self.encoder_size = before.input_size
            self.rest_size = actor.input_size - before.output_size
            if self.rest_size < 0:
                raise InputError(
                    f"{encoder}: gives {before.output_size} values, and {policy} takes only "
                    f"{actor.input_size}. Accepted: the encoder of that actor"
                )
            self.assumptions.append(f"The encoder {encoder} is joined to the actor")

    def write(self, folder: Path, is_latent_first: bool = True) -> OnnxPolicy:
        """Put the file into a folder."""
        if not self.encoder_size and not self._vecnormalize:
            return OnnxPolicy(self.actor.copy_into(folder))
        whole, actor = Assembly(self._files), OnnxPolicy(self.actor.path)
        seen = self._normalised(whole, self.encoder_size or actor.input_size)
        if self.encoder_size:
            latent = whole.act("encoder", OnnxPolicy(self._files["encoder"].path), seen)
            rest = seen if self.rest_size == self.encoder_size else whole.sense(self.rest_size)
            seen = whole.op("Concat", *(latent, rest)[:: 1 if is_latent_first else -1], axis=0)
        whole.save(folder / COPY, whole.act("actor", actor, seen))
        return OnnxPolicy(folder / COPY)

    def for_both(self, reading: Interpretation, width: int) -> Interpretation:
        """From a reading with ``width`` values a tick, one for the encoder and the actor."""
        sizes = [size for size in dict.fromkeys((self.encoder_size, self.rest_size)) if size]
        if any(size % max(width, 1) for size in sizes):
            return reading  # and the check of its size says what does not add up
        has_history = any(term.get("history", 1) > 1 for term in reading.observations)
        terms = [
            term | {"history": size // width} for size in sizes for term in reading.observations
        ]
        ticks = " and the actor ".join(str(size // width) for size in sizes)
        stack = reading.stack if has_history else "by_tick"
        note = f"By their sizes, the encoder takes this many ticks of the observation: {ticks}"
        return replace(reading, observations=terms, stack=stack).assuming(note)

    def _normalised(self, whole: Assembly, size: int) -> str:
        seen = whole.sense(size)
        if not self._vecnormalize:
            return seen
        mean, deviation, clip = read_vecnormalize(self._vecnormalize)
        if not len(mean) == len(deviation) == size:
            raise InputError(
                f"{self._vecnormalize}: normalises {len(mean)} values. "
                f"Accepted: the network's {size}"
            )
        seen = whole.op(
            "Div", whole.op("Sub", seen, whole.constant(mean)), whole.constant(deviation)
        )
        return whole.op("Clip", seen, whole.constant(-clip), whole.constant(clip))

    def _as_onnx(self, path: Path, name: str) -> OnnxFile:
        if not is_torchscript(path):
            return OnnxFile(path)
        if self._convert is None:
            raise InputError(
                f"{path}: is TorchScript, and loading that runs the code in it. If you trust where "
                "it came from, add --trust-torchscript. It is then converted to ONNX once"
            )
        self._convert(path, converted := self._scratch / f"{name}.onnx")
        states = len(OnnxPolicy(converted).feeds)
        kept = f"{states} tensor{'s' * (states > 1)} of" if states else "no"
        self.assumptions.append(
            f"{path} was converted from TorchScript, with {kept} recurrent state"
        )
        return OnnxFile(converted)
