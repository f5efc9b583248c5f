"""What came of a case, as a line for people and a line of JSON."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from nextstate.core.errors import InputError

METHODS = ("direct", "no_model", "model")
_MOTIONS = ("moving", "standing")
_SENSORS = ("sensor_noise", "quantisation", "imu_error")


@dataclass(frozen=True)
class RunFigures:
    """One method's runs of one kind. A figure is None if no run gave it."""

    runs: int
    stops: list[str]  # why, for each run that ended in a fall or in the fallback
    error: float | None  # rad, RMS of the true position about the reference; arms only
    jitter: float | None  # RMS of the command's second difference, over completed runs


@dataclass(frozen=True)
class Score:
    """One method on one case. If ``train`` refused, nothing was run."""

    moving: RunFigures | None = None
    standing: RunFigures | None = None
    lateness: float | None = None  # s of delay plus lag, as ``train`` reported
    refusal: str | None = None

    @property
    def stops(self) -> list[str]:
        """Moving and standing."""
        return [why for motion in (self.moving, self.standing) if motion for why in motion.stops]

    @property
    def runs(self) -> int:
        """Likewise."""
        return sum(motion.runs for motion in (self.moving, self.standing) if motion)


@dataclass(frozen=True)
class Result:
    """A case, and each method that was run on it."""

    set_name: str
    number: int
    robot: str
    rate: float
    is_walker: bool
    severity: float
    effects: list[str]
    lateness: float  # s, the true delay plus lag
    encoder_worth: float  # by how much one encoder step changes the policy's command
    scores: dict[str, Score]

    def line(self) -> str:
        """Each figure is given for each method in turn, and - stands for none."""

        def column(kind: str, figure: str, factor: float = 1.0) -> str:
            motions = [getattr(score, kind) for score in self.scores.values()]
            values = [motion and getattr(motion, figure) for motion in motions]
            return "/".join("-" if value is None else _short(factor * value) for value in values)

        def both(figure: str, factor: float = 1.0) -> str:
            moving, standing = (column(kind, figure, factor) for kind in _MOTIONS)
            return f"{moving}, standing {standing}"

        parts = [f"{self.number:3} {self.robot} {self.rate:g} Hz"]
        parts += [] if self.is_walker else [f"mrad {both('error', 1e3)}"]
        stops = ("-" if each.refusal else str(len(each.stops)) for each in self.scores.values())
        parts += [f"jitter {both('jitter')}", f"stops {'/'.join(stops)}"]
        model = self.scores.get("model", Score())
        reported = "" if model.lateness is None else f", reported {1e3 * model.lateness:.0f}"
        parts.append(f"late {1e3 * self.lateness:.0f} ms{reported}")
        effects = [kind for kind in self.effects if kind not in _SENSORS]
        parts.append(" ".join([f"severity {self.severity:.1f}", *effects]))
        return " | ".join(parts + ([f"refused: {model.refusal}"] if model.refusal else []))


def append_result(path: Path, result: Result) -> None:
    """Add a line, which replaces any earlier one of its case."""
    try:
        with path.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            was_cut = file.read() not in (b"", b"\n")
            file.write(b"\n" * was_cut + json.dumps(asdict(result)).encode() + b"\n")
    except OSError as error:
        raise InputError(f"{path}: cannot write results: {error.strerror}") from error


def read_results(path: Path, set_name: str) -> dict[int, Result]:
    """One set's, by number. A line that an interruption cut short is left out."""
    results = {}
    lines = path.read_text("utf-8", "replace").splitlines() if path.is_file() else []
    for number, line in enumerate(lines, 1):
        try:
            result = _result(json.loads(line))
        except (ValueError, TypeError, KeyError) as error:
            if isinstance(error, ValueError) and '{"set_name"'.startswith(line[:11]):
                continue
            raise InputError(f"{path}: line {number} is no result of bench harm") from error
        if result.set_name == set_name:
            results[result.number] = result
    return dict(sorted(results.items()))


def _result(fields: dict[str, Any]) -> Result:
    scores = {
        method: Score(**score | {k: RunFigures(**score[k]) for k in _MOTIONS if score[k]})
        for method, score in fields["scores"].items()
    }
    return replace(Result(**fields), scores=scores)


def _short(value: float) -> str:
    return f"{float(f'{value:.3g}'):g}"
