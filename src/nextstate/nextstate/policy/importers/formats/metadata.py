"""The ONNX metadata of mjlab and BeyondMimic: lists with commas, and inner lists with ``;``."""

import math
from dataclasses import replace

from nextstate.core.errors import InputError
from nextstate.policy.importers.facts import Facts, at_centre_of_mass
from nextstate.policy.importers.onnx_file import OnnxFile
from nextstate.policy.importers.reading import (
    MJLAB_GAIT,
    Column,
    Interpretation,
    Rates,
    Term,
    TermNames,
    accepted_params,
    check_count,
    finite_range,
    match_joints,
    one_if_equal,
)
from nextstate.robot.description.description import Description

_OTHER_GAITS = (0.8, 0.5, 1.0)  # s
_HISTORY_KEYS = ("observation_terms_history_length", "observation_history_lengths")
_MOTOR = (1.0, 0.0)  # the gains that mjlab exports for an actuator whose PD law is in Python
_VELOCITY_WORDS = ("twist", "vel", "joystick")


def has_metadata(file: OnnxFile) -> bool:
    """Whether the file describes its observation."""
    return "observation_names" in file.metadata


class Metadata:
    """The keys of one export."""

    def __init__(self, file: OnnxFile, description: Description, facts: Facts) -> None:
        self._file, self._description, self._facts = file, description, facts
        self._is_beyond_mimic = _HISTORY_KEYS[1] in file.metadata
        self.gives_history = any(key in file.metadata for key in _HISTORY_KEYS)
        self.format = "BeyondMimic metadata" if self._is_beyond_mimic else "mjlab metadata"

    def joints(self, key: str = "joint_names") -> list[str]:
        """A list of joints, as the description names them."""
        return match_joints(self._words(key), self._description, self._source(key))

    def readings(self, names: TermNames, action_size: int, rates: Rates) -> list[Interpretation]:
        """No key gives the rate or a gait's period, so the usual ones are offered."""
        if "joint_names" not in self._file.metadata:
            raise InputError(f"{self._source('joint_names')}: is missing. Accepted: with --config")
        joints = self.joints()
        driven = self._driven(joints, action_size)
        scale = self._numbers("action_scale") or [1.0]
        if len(scale) > 1:
            check_count(scale, len(driven), "action", self._source("action_scale"))
        stiffness, damping = self._gains(joints, driven)
        first = Interpretation(
            joints=joints,
            observations=self._observations(names),
            action={"scale": one_if_equal(scale), "joints": None if driven == joints else driven},
            default_pose=self._for_joints("default_joint_pos", joints, joints),
            stiffness=stiffness,
            damping=damping,
        )
        if "action_scale" not in self._file.metadata:
            first = first.assuming("The metadata has no action_scale, so it is taken as 1")
        if None in stiffness:
            first = first.assuming(
                "The metadata's stiffness of 1 and damping of 0 stand for an explicit actuator, "
                "and are not used"
            )
        gaits = [first]
        if first.observes("gait_phase"):
            periods = (MJLAB_GAIT["period"], *_OTHER_GAITS)
            gaits = [_with_gait(first, period) for period in periods]
        return [replace(gait, rate=hz).assuming(*notes) for hz, notes in rates for gait in gaits]

    def _gains(self, joints: list[str], driven: list[str]) -> tuple[Column, Column]:
        stiffness = self._for_joints("joint_stiffness", joints, driven)
        damping = self._for_joints("joint_damping", joints, driven)
        if not stiffness or not damping:
            return stiffness, damping
        pairs = zip(stiffness, damping, strict=True)
        known = [(None, None) if pair == _MOTOR else pair for pair in pairs]
        return [pair[0] for pair in known], [pair[1] for pair in known]

    def _driven(self, joints: list[str], action_size: int) -> list[str]:
        """``joint_names`` includes passive joints, which only the description can tell apart."""
        if given := self.joints("action_joint_names"):
            return given
        actuated = [name for name in joints if name in self._facts.actuated]
        return actuated if len(actuated) == action_size else joints

    def _for_joints(self, key: str, joints: list[str], some: list[str]) -> list[float]:
        if not (values := self._numbers(key)):
            return []
        if len(values) == len(some) != len(joints):
            return [values[some.index(name)] if name in some else 0.0 for name in joints]
        check_count(values, len(joints), "of joint_names", self._source(key))
        return values

    def _observations(self, names: TermNames) -> list[Term]:
        given, source = self._words("observation_names"), self._source("observation_names")
        # Both name a term by its key in the task, where joint_pos stands for joint_pos_rel.
        meanings = dict.fromkeys(("command", "commands", "generated_commands"), self._command())
        terms = names.find(given, meanings | {"joint_pos": "joint_pos_rel"}, source)
        count, history_key = len(terms), _HISTORY_KEYS[self._is_beyond_mimic]
        histories = self._per_term(history_key, count, [1.0])
        scales = self._per_term("observation_terms_scale", count, [1.0])
        clips = self._per_term("observation_terms_clip", count, [])
        if any(len(each) != 1 or not 0 <= each[0] <= 1000 or each[0] % 1 for each in histories):
            raise InputError(f"{self._source(history_key)}: accepted are whole numbers to 1000")
        params = self._params()
        observations = [
            {
                "term": term,
                "scale": one_if_equal(scale),
                "clip": finite_range(clip),
                "history": max(1, int(history[0])),
                "params": accepted_params(term, params),
            }
            for term, scale, clip, history in zip(terms, scales, clips, histories, strict=True)
        ]
        if self._is_beyond_mimic:  # which trains in Isaac Lab
            return at_centre_of_mass(observations, self._description)
        return self._facts.at_sensors(observations)

    def _command(self) -> str:
        """The term that ``command`` stands for, or "" if it is neither a velocity nor a motion."""
        commands = self._words("command_names") or ["twist"]
        if commands == ["motion"]:
            return "motion_command"
        is_velocity = any(word in name for name in commands for word in _VELOCITY_WORDS)
        return "velocity_commands" if is_velocity else ""

    def _params(self) -> dict[str, object]:
        params: dict[str, object] = {}
        if observed := self.joints("observation_joint_names"):
            params["joints"] = observed
        anchor, bodies = self._file.metadata.get("anchor_body_name"), self._words("body_names")
        if anchor in bodies:
            params |= {"link": anchor, "body": bodies.index(anchor)}
        return params

    def _per_term(self, key: str, count: int, default: list[float]) -> list[list[float]]:
        if not (words := self._words(key)):
            return [default] * count
        check_count(words, count, "of observation_names", self._source(key))
        return [
            default if word == "None" else [self._number(part, key) for part in word.split(";")]
            for word in words
        ]

    def _numbers(self, key: str) -> list[float]:
        numbers = [self._number(word, key) for word in self._words(key)]
        if not all(map(math.isfinite, numbers)):
            raise InputError(f"{self._source(key)}: got an infinity. Accepted: finite numbers")
        return numbers

    def _number(self, word: str, key: str) -> float:
        try:
            number = float(word)
        except ValueError:
            number = math.nan
        if math.isnan(number):
            raise InputError(f"{self._source(key)}: got '{word}'. Accepted: numbers")
        return number

    def _words(self, key: str) -> list[str]:
        """A list that was no ``list`` in the exporter comes as Python prints it."""
        words = (
            word.strip(" \t\r\n[]()'\"") for word in self._file.metadata.get(key, "").split(",")
        )
        return [word for word in words if word]

    def _source(self, key: str) -> str:
        return f"{self._file.path}: metadata: {key}"


def _with_gait(reading: Interpretation, period: float) -> Interpretation:
    note = f"The metadata gives no gait period; {period:g} s is a guess"
    return reading.with_term("gait_phase", "", **MJLAB_GAIT | {"period": period}).assuming(note)
