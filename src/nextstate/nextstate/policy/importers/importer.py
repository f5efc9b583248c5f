"""From an export and a description to a folder with a robot file and a copy of the policy."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.core.files import new_folder, refuse_existing, write_atomically
from nextstate.policy.importers.checking import Check, check_policy
from nextstate.policy.importers.drafting import draft, without_gains
from nextstate.policy.importers.export import GUESS, Export, Files
from nextstate.policy.importers.facts import read_facts
from nextstate.policy.importers.formats.layouts import starter
from nextstate.policy.importers.networks import Converter
from nextstate.policy.importers.onnx_file import COPY
from nextstate.policy.importers.reading import Interpretation, TermNames
from nextstate.policy.importers.robot_text import robot_text
from nextstate.policy.importers.rollout import RolloutResult, roll_out
from nextstate.policy.learned.entry_points import entry_point_file, load_entry_point
from nextstate.policy.learned.interface import Actions, Observations
from nextstate.policy.learned.motion import MotionClip, holds_motion
from nextstate.policy.learned.terms import TERMS
from nextstate.robot.description.description import load_description, resolve_description
from nextstate.robot.description.urdf import Notes, listing
from nextstate.robot.drafting.robot_file import reference_from
from nextstate.robot.robot import FILE_IN_FOLDER, Robot, load_robot
from nextstate.robot.spec.robot import RobotSpec

NOTHING = "none"  # the format of an export that says nothing, and fits no known layout
_MOST_ROLLOUTS = 36
_BRISK = 0.3  # m/s or rad/s; standing still passes for following less
_GAIN_FACTORS = (1.0, 2.0, 0.5)
_IMPEDANCE = {"interface": "impedance", "topic": "joint_command"}


@dataclass(frozen=True)
class Imported:
    """The result of an import."""

    format: str
    check: Check
    assumptions: tuple[str, ...]

    def summary(self) -> dict[str, Any]:
        """As plain data."""
        return self.check.summary() | {"format": self.format, "assumptions": self.assumptions}


def import_policy(
    policy: Path,
    description: str | Path,
    out: Path,
    configs: Sequence[Path] = (),
    terms: Mapping[str, str] | None = None,
    encoder: Path | None = None,
    vecnormalize: Path | None = None,
    convert: Converter | None = None,
    impedance: bool = False,
) -> Imported:
    """Write the folder ``out``, whole or not at all.

    ``terms`` says what unknown names mean. TorchScript is refused without a way to ``convert`` it.
    With ``impedance``, the robot's commands carry their gains.
    """
    refuse_existing(out)
    names = TermNames({name: _supplied(name, term) for name, term in (terms or {}).items()})
    with tempfile.TemporaryDirectory() as scratch:
        export = Export(Files(policy, configs, encoder, vecnormalize), convert, Path(scratch))
        importer = _Importer(export, str(description), out, impedance)
        with new_folder(out) as folder:
            try:
                imported = importer.write(folder, names)
            except InputError as error:  # the scratch folder is about to go
                text = str(error).replace(str(folder / FILE_IN_FOLDER), str(export.source))
                text = text.replace(str(folder / COPY), str(policy))
                raise InputError("\n".join([text, *export.warnings, *export.hints()])) from error
    return replace(imported, check=replace(imported.check, robot=load_robot(out.absolute())))


def _supplied(name: str, term: str) -> str:
    """A built-in term, or an entry point that holds from any folder."""
    if term in TERMS:
        return term
    try:
        load_entry_point(term, Path())
    except InputError as error:
        raise InputError(f"--term {name}: {error}") from error
    file, function = entry_point_file(term, Path()), term.rpartition(":")[2]
    return f"{file.resolve()}:{function}" if file else term


class _Importer:
    def __init__(self, export: Export, reference: str, out: Path, impedance: bool) -> None:
        self._export, self._out = export, out
        self._command = _IMPEDANCE if impedance else {}
        self._description = load_description(resolve_description(reference, Path()))
        self._reference = reference_from(reference, self._description, out.resolve(), {})
        self._facts = read_facts(self._description)

    def write(self, folder: Path, names: TermNames) -> Imported:
        self._path, export = folder / FILE_IN_FOLDER, self._export
        readings = export.read(folder, self._description, self._facts, names)
        form = export.format if readings else NOTHING
        if readings:
            reading, verdict = self._choose_with_encoder(self._sized(readings))
            robot, notes = self._robot(reading)
            check = check_policy(robot, export.network, verdict)
            if form == GUESS and not verdict.behaves:
                check.warnings.append(f"No known layout behaves. {self._way_on()}")
        else:
            reading = export.completed(starter(export.context))
            robot, notes = self._robot(reading)
            check = self._check_starter(robot)
        check.warnings.extend([*self._doubts(reading, check, form), *export.warnings])
        if not (check.verdict and check.verdict.behaves):
            check.warnings.extend(export.hints())
        said = (f"{line}." for line in (*export.assumptions, *reading.assumptions))
        assumptions = tuple(dict.fromkeys((*said, *notes.lines(), *self._about_description(robot))))
        size_to_fill = export.network.input_size if form in (GUESS, NOTHING) else None
        write_atomically(self._path, robot_text(robot.spec, assumptions, size_to_fill))
        return Imported(form, check, assumptions)

    def _sized(self, readings: list[Interpretation]) -> list[Interpretation]:
        """With the histories that only the networks' sizes tell."""
        export = self._export
        if export.has_open_encoder:
            return [export.networks.for_both(each, self._width(each)) for each in readings]
        if not export.has_open_history:
            return readings
        history, rest = divmod(export.network.input_size, self._width(readings[0]))
        if rest or history == 1:
            return readings
        note = f"The metadata gives no history; the network's size suggests {history} ticks"
        return [
            replace(
                each, observations=[term | {"history": history} for term in each.observations]
            ).assuming(note)
            for each in readings
        ]

    def _width(self, reading: Interpretation) -> int:
        """How many values a tick has."""
        robot, network = self._robot(reading)[0], self._export.network
        motion = MotionClip(network) if holds_motion(network) else None
        return max(1, sum(Observations(robot, Actions(robot), motion).widths))

    def _choose_with_encoder(
        self, readings: list[Interpretation]
    ) -> tuple[Interpretation, RolloutResult]:
        """Nothing says where the actor takes its encoder's output, so both ends are tried."""
        export = self._export
        if not export.has_open_encoder:
            return self._choose(readings)
        tried = []
        for is_first, place in ((False, "last"), (True, "first")):
            export.place_latent(is_first)
            reading, verdict = self._choose(readings)
            note = f"That the actor takes the encoder's output {place} is a guess"
            tried.append((reading.assuming(note), verdict))
            if verdict.behaves:
                return tried[-1]
        export.place_latent(False)
        return tried[0]

    def _choose(self, readings: list[Interpretation]) -> tuple[Interpretation, RolloutResult]:
        """The first that behaves. Failing that, the likeliest."""
        if self._export.format != GUESS and without_gains(readings[0], self._description):
            readings = [replace(r, gain_factor=gain) for r in readings for gain in _GAIN_FACTORS]
        tried: list[tuple[Interpretation, RolloutResult]] = []
        for reading in readings[:_MOST_ROLLOUTS]:
            robot, _ = self._robot(reading)
            verdict = roll_out(robot, self._export.network, hasty=bool(tried))
            if verdict.behaves and (verdict.is_judged or not tried):
                return reading, verdict
            tried.append((reading, verdict))
            if not robot.has_free_base:  # an arm's rollout cannot tell readings apart
                break
        return tried[0]

    def _doubts(self, reading: Interpretation, check: Check, form: str) -> list[str]:
        """The guesses that could harm a real robot, unless the rollout has settled them."""
        verdict, doubts = check.verdict, []
        walks = verdict and verdict.behaves and verdict.is_judged and check.robot.has_free_base
        if verdict and verdict.asked and np.abs(verdict.asked).max() < _BRISK:
            walks = False
        if reading.is_order_guessed and not walks:
            doubts.append(
                "The order of policy.joints is a guess that the rollout does not confirm. "
                "Compare it with the training's before arming."
            )
        if form != NOTHING and (joints := without_gains(reading, self._description)):
            tested = (
                "It walks with them, but other gains may too"
                if walks
                else "The rollout does not confirm them"
            )
            doubts.append(
                f"No file gives the gains of {listing(joints)}, so they are guesses. {tested}. "
                "Before arming, put the training's stiffness and damping into robot.yaml, or "
                "import again with an env.yaml that has them."
            )
        return doubts

    def _robot(self, reading: Interpretation) -> tuple[Robot, Notes]:
        notes = Notes()
        fields = draft(reading, self._description, self._facts, notes)
        fields["command"] |= self._command
        spec = schema.validate(
            RobotSpec, fields | {"description": self._reference}, self._export.source
        )
        return Robot(spec, self._description, self._path), notes

    def _about_description(self, robot: Robot) -> tuple[str, ...]:
        """A scene frees the base, and keeps what MJCF has beyond URDF."""
        read = self._description.assumptions
        if not robot.has_free_base:
            return read
        kept = () if self._facts.is_mjcf else [line for line in read if "Floating" not in line]
        return (*kept, *robot.scene.notes.lines())

    def _check_starter(self, robot: Robot) -> Check:
        network, actions = self._export.network, Actions(robot)
        observations = Observations(robot, actions)
        warning = (
            f"The export does not describe its observation. The network takes "
            f"{network.input_size} values and gives {network.output_size}. The spec that was "
            f"written as a start gives {observations.size} ({observations.describe()}) and drives "
            f"{actions.size} joints. {self._way_on()}"
        )
        if (observations.size, actions.size) != (network.input_size, network.output_size):
            return Check(robot, observations.widths, None, [warning])
        check = check_policy(robot, network)
        return replace(check, warnings=[*check.warnings, warning])

    def _way_on(self) -> str:
        return (
            f"Complete the policy section of {self._out / FILE_IN_FOLDER}, then run: "
            f"nextstate policy check --robot {self._out}"
        )
