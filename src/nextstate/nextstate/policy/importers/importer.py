"""From an ONNX file and a description to a folder with a robot file and a copy of the policy."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nextstate.core import schema
from nextstate.core.errors import InputError
from nextstate.core.files import new_folder, refuse_existing, write_atomically
from nextstate.policy.importers.checking import Check, check_policy
from nextstate.policy.importers.deploy import DeployReader
from nextstate.policy.importers.deploy_file import deploy_beside
from nextstate.policy.importers.drafting import draft
from nextstate.policy.importers.facts import read_facts
from nextstate.policy.importers.layouts import guesses, starter
from nextstate.policy.importers.metadata import Metadata, has_metadata
from nextstate.policy.importers.motion_file import build_in, read_motion
from nextstate.policy.importers.onnx_file import COPY, OnnxFile
from nextstate.policy.importers.reading import Interpretation, TermNames
from nextstate.policy.importers.robot_text import robot_text
from nextstate.policy.importers.rollout import RolloutResult, roll_out
from nextstate.policy.learned.entry_points import entry_point_file, load_entry_point
from nextstate.policy.learned.interface import Actions, Observations
from nextstate.policy.learned.motion import MotionClip, holds_motion
from nextstate.policy.learned.onnx_policy import OnnxPolicy
from nextstate.policy.learned.terms import TERMS
from nextstate.robot.description.description import load_description, resolve_description
from nextstate.robot.description.urdf import Notes
from nextstate.robot.drafting.robot_file import reference_from
from nextstate.robot.robot import FILE_IN_FOLDER, Robot, load_robot
from nextstate.robot.spec.robot import RobotSpec

GUESS, NOTHING = "guess", "none"  # the formats of an export that says nothing
_MOST_ROLLOUTS = 36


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
    onnx: Path,
    description: str | Path,
    out: Path,
    deploy: Path | None = None,
    terms: Mapping[str, str] | None = None,
) -> Imported:
    """Write the folder ``out``, whole or not at all. ``terms`` says what unknown names mean."""
    refuse_existing(out)
    importer = _Importer(OnnxFile(onnx), str(description), out)
    names = TermNames({name: _supplied(name, term) for name, term in (terms or {}).items()})
    with new_folder(out) as folder:
        try:
            imported = importer.write(folder, deploy or deploy_beside(onnx), names)
        except InputError as error:  # the scratch folder is about to go
            text = str(error).replace(str(folder / FILE_IN_FOLDER), str(importer.source))
            raise InputError(text.replace(str(folder / COPY), str(onnx))) from error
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
    def __init__(self, file: OnnxFile, reference: str, out: Path) -> None:
        self._file, self._out = file, out
        self.source = file.path  # of what is said about the policy
        self._description = load_description(resolve_description(reference, Path()))
        self._reference = reference_from(reference, self._description, out.resolve(), {})
        self._facts = read_facts(self._description)

    def write(self, folder: Path, deploy: Path | None, names: TermNames) -> Imported:
        self._path = folder / FILE_IN_FOLDER
        copy = self._file.copy_into(folder)
        self._network = OnnxPolicy(copy)
        form, readings = self._read(deploy, names)
        if deploy is not None:
            self._add_motion(readings[0], deploy, copy)
        network = self._network
        if readings:
            reading, verdict = self._choose(readings)
            robot, notes = self._robot(reading)
            check = check_policy(robot, network, verdict)
            if form == GUESS and not verdict.behaves:
                check.warnings.append(f"No known layout behaves. {self._way_on()}")
        else:
            form, reading = NOTHING, starter(self._description, self._facts, network)
            robot, notes = self._robot(reading)
            check = self._check_starter(robot)
        found = self._about_description(robot)
        assumptions = (*(f"{line}." for line in reading.assumptions), *notes.lines(), *found)
        assumptions = tuple(dict.fromkeys(assumptions))
        size_to_fill = network.input_size if form in (GUESS, NOTHING) else None
        write_atomically(self._path, robot_text(robot.spec, assumptions, size_to_fill))
        return Imported(form, check, assumptions)

    def _read(self, deploy: Path | None, names: TermNames) -> tuple[str, list[Interpretation]]:
        description, facts, network = self._description, self._facts, self._network
        metadata = Metadata(self._file, description, facts)
        if deploy is not None:
            self.source, reader = deploy, DeployReader(deploy, description, facts)
            readings = reader.readings(names, list(network.inputs), metadata.joints())
            origin = f"The policy is described by {deploy}"
            return "deploy.yaml", [
                replace(each, assumptions=(origin, *each.assumptions)) for each in readings
            ]
        if has_metadata(self._file):
            readings = metadata.readings(names, network.output_size)
            if metadata.gives_history:
                return metadata.format, readings
            return metadata.format, self._with_history(readings)
        names.find([], {}, str(self.source))
        return GUESS, guesses(description, facts, network)

    def _add_motion(self, reading: Interpretation, deploy: Path, copy: Path) -> None:
        terms = [term["term"] for term in reading.observations if term["term"] in TERMS]
        if any(term.startswith("motion_") for term in terms) and not self._network.has_clock:
            sizes = len(reading.joints), len(self._facts.bodies)
            build_in(copy, read_motion(deploy, *sizes, 1 / reading.rate))
            self._network = OnnxPolicy(copy)

    def _with_history(self, readings: list[Interpretation]) -> list[Interpretation]:
        """Older exporters leave the history out, and then only the network's size tells it."""
        robot, _ = self._robot(readings[0])
        motion = MotionClip(self._network) if holds_motion(self._network) else None
        size = Observations(robot, Actions(robot), motion).size
        history, rest = divmod(self._network.input_size, max(size, 1))
        if rest or history == 1:
            return readings
        note = f"The metadata gives no history; the network's size suggests {history} ticks"
        return [
            replace(
                each,
                observations=[term | {"history": history} for term in each.observations],
                assumptions=(*each.assumptions, note),
            )
            for each in readings
        ]

    def _choose(self, readings: list[Interpretation]) -> tuple[Interpretation, RolloutResult]:
        """The first that behaves. Failing that, the likeliest."""
        tried: list[tuple[Interpretation, RolloutResult]] = []
        for reading in readings[:_MOST_ROLLOUTS]:
            robot, _ = self._robot(reading)
            verdict = roll_out(robot, self._network, hasty=bool(tried))
            if verdict.behaves and (verdict.is_judged or not tried):
                return reading, verdict
            tried.append((reading, verdict))
            if not robot.has_free_base:  # an arm's rollout cannot tell readings apart
                break
        return tried[0]

    def _robot(self, reading: Interpretation) -> tuple[Robot, Notes]:
        notes = Notes()
        fields = draft(reading, self._description, self._facts, notes)
        spec = schema.validate(RobotSpec, fields | {"description": self._reference}, self.source)
        return Robot(spec, self._description, self._path), notes

    def _about_description(self, robot: Robot) -> tuple[str, ...]:
        """A scene frees the base, and keeps what MJCF has beyond URDF."""
        read = self._description.assumptions
        if not robot.has_free_base:
            return read
        kept = () if self._facts.is_mjcf else [line for line in read if "Floating" not in line]
        return (*kept, *robot.scene.notes.lines())

    def _check_starter(self, robot: Robot) -> Check:
        network, actions = self._network, Actions(robot)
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
