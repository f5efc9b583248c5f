"""All the files of one export, and which reader makes sense of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nextstate.core.errors import InputError
from nextstate.policy.importers import configs
from nextstate.policy.importers.configs import Config, Context, find_configs
from nextstate.policy.importers.facts import Facts
from nextstate.policy.importers.formats import isaac_lab
from nextstate.policy.importers.formats.deploy import DeployReader
from nextstate.policy.importers.formats.environment import Environment
from nextstate.policy.importers.formats.gymnasium_tasks import GYMNASIUM, read_gymnasium
from nextstate.policy.importers.formats.layouts import guesses
from nextstate.policy.importers.formats.leapp import LeappReader
from nextstate.policy.importers.formats.leapp_bundle import Bundle
from nextstate.policy.importers.formats.limx import ENCODER, read_limx
from nextstate.policy.importers.formats.metadata import Metadata, has_metadata
from nextstate.policy.importers.formats.rl_sar import read_rl_sar
from nextstate.policy.importers.formats.unitree_gym import read_unitree_gym
from nextstate.policy.importers.motion_file import build_in, read_motion
from nextstate.policy.importers.networks import Converter, Networks
from nextstate.policy.importers.onnx_file import COPY
from nextstate.policy.importers.reading import USUAL_RATE, Interpretation, Rates, TermNames
from nextstate.policy.learned.onnx_policy import OnnxPolicy
from nextstate.policy.learned.terms import TERMS
from nextstate.robot.description.description import Description

GUESS = "guess"  # the format of an export that says nothing
_RATES = (USUAL_RATE, 100.0, 25.0, 200.0)  # Hz
_READERS = {
    configs.DESCRIPTORS: isaac_lab.read_descriptors,
    configs.RL_SAR: read_rl_sar,
    configs.LIMX: read_limx,
    configs.UNITREE_GYM: read_unitree_gym,
}


@dataclass(frozen=True)
class Files:
    """What the user named."""

    policy: Path  # a network, or a LEAPP bundle's YAML
    configs: Sequence[Path] = ()
    encoder: Path | None = None
    vecnormalize: Path | None = None


class Export:
    """The file that says the most describes the policy, and an ``env.yaml`` completes it."""

    def __init__(self, files: Files, convert: Converter | None, scratch: Path) -> None:
        self._files, policy = files, files.policy
        is_yaml = policy.suffix in (".yaml", ".yml")
        found, self.warnings = find_configs(policy, [policy] * is_yaml + list(files.configs))
        self._config = next((each for each in found if each.format != configs.ENV), None)
        self._env = next((each for each in found if each.format == configs.ENV), None)
        self.format = self._config.format if self._config else GUESS
        self.source = self._config.path if self._config else policy  # of what is said about it
        self.assumptions: list[str] = []
        self.has_open_history = self.has_open_encoder = False
        self._bundle: Bundle | None = None
        if self._config and self.format == configs.LEAPP:
            if files.encoder or files.vecnormalize:
                raise InputError(f"{self.source}: a bundle is whole. Accepted: no further network")
            self._bundle = Bundle(self._config, scratch)
            return
        if is_yaml:
            raise InputError(
                f"{policy}: is no LEAPP bundle. Name the network, and this as --config"
            )
        encoder = files.encoder or (self._encoder_beside() if self.format == configs.LIMX else None)
        self.networks = Networks(policy, encoder, files.vecnormalize, convert, scratch)
        self.assumptions += self.networks.assumptions
        self.has_open_encoder = bool(encoder) and self.format != configs.LIMX

    def read(
        self, folder: Path, description: Description, facts: Facts, names: TermNames
    ) -> list[Interpretation]:
        """Put the network into a folder, and give each way to read it, the likeliest first."""
        self._folder = folder
        self.network = (self._bundle or self.networks).write(folder)
        encoded = 0 if self._bundle else self.networks.encoder_size
        self.context = Context(self._files.policy, description, facts, names, self.network, encoded)
        self._environment = self._read_environment()
        readings = self._readings()
        if self.source != self._files.policy or self._bundle:
            self.assumptions.insert(0, f"The policy is described by {self.source}")
        if self._environment and self._environment.path != self.source:
            self.assumptions.append(f"What it leaves open comes from {self._environment.path}")
        return [self.completed(each) for each in readings]

    def completed(self, reading: Interpretation) -> Interpretation:
        """With what the training's own settings add."""
        if self._environment is None:
            return reading
        clip = None if self._bundle else self._environment.action_clip()
        reading = replace(reading, action={"clip": clip} | reading.action)
        return self._environment.complete(reading)

    def place_latent(self, is_first: bool) -> None:
        """Join the networks anew, with the encoder's output at one end of the actor's input."""
        self.network = self.networks.write(self._folder, is_first)

    def hints(self) -> list[str]:
        """What may be missing, for when the import goes badly."""
        hints = []
        if (
            (beside := self._encoder_beside())
            and not self._files.encoder
            and self.format != configs.LIMX
        ):
            hints.append(f"If the policy needs {beside}, pass that as --encoder.")
        if self.format == configs.DESCRIPTORS:
            hints.append("IO descriptors leave out each term that has no descriptor of its own.")
        return hints

    def _is_described_by_env(self) -> bool:
        is_alone = self._config is None and not has_metadata(self.networks.actor)
        return is_alone and self._env is not None and isaac_lab.describes_terms(self._env)

    def _read_environment(self) -> Environment | None:
        try:
            return Environment(self._env) if self._env else None
        except InputError as error:
            if self._is_described_by_env() or (self._env and self._env.path in self._files.configs):
                raise
            self.warnings.append(f"A file beside the policy was left out. {error}")
            return None

    def _readings(self) -> list[Interpretation]:
        config, context, environment = self._config, self.context, self._environment
        if self._bundle:
            return LeappReader(self._bundle, context).readings(self._rates("The bundle"))
        actor = self.networks.actor
        metadata = Metadata(actor, context.description, context.facts)
        if config and config.format == configs.DEPLOY:
            readings = DeployReader(config, context).readings(metadata.joints())
            self._add_motion(readings[0], config)
            return readings
        if config:
            readings = _READERS[config.format](config, context)
            if config.format in (configs.LIMX, configs.UNITREE_GYM):
                context.names.find([], {}, str(self.source))
            return readings
        if has_metadata(actor):
            self.format, self.has_open_history = metadata.format, not metadata.gives_history
            rates = self._rates("The metadata")
            return metadata.readings(context.names, self.network.output_size, rates)
        if self._env and environment and self._is_described_by_env():
            self.format, self.source = configs.ENV, environment.path
            return isaac_lab.EnvReader(self._env, environment, context).readings()
        context.names.find([], {}, str(self.source))
        if readings := read_gymnasium(context):
            self.format = GYMNASIUM
            return readings
        return guesses(context, environment.rate if environment else None, actor.input_mean())

    def _rates(self, lacking: str) -> Rates:
        if self._environment:
            return [(self._environment.rate, ())]
        return [(rate, (f"{lacking} gives no rate; {rate:g} Hz is a guess",)) for rate in _RATES]

    def _add_motion(self, reading: Interpretation, deploy: Config) -> None:
        terms = [term["term"] for term in reading.observations if term["term"] in TERMS]
        if any(term.startswith("motion_") for term in terms) and not self.network.has_clock:
            sizes = len(reading.joints), len(self.context.facts.bodies)
            build_in(self._folder / COPY, read_motion(deploy.path, *sizes, 1 / reading.rate))
            self.network = OnnxPolicy(self._folder / COPY)

    def _encoder_beside(self) -> Path | None:
        beside = self._files.policy.with_name(ENCODER)
        return beside if beside.is_file() and beside != self._files.policy else None
