"""Rounds of run, record, train, validate and swap."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nextstate.control.model import Model
from nextstate.control.model_files import load_model, save_model
from nextstate.core.errors import InputError
from nextstate.core.ticks import DIRECT, Cycle, EpisodePlan, Outcome, State
from nextstate.learning.from_logs import identify_legged, train_and_try
from nextstate.learning.journal import EpisodeRecord, Journal, RoundRecord
from nextstate.learning.scoring import rms, tracking_errors
from nextstate.learning.train import effort_error
from nextstate.logs.log import Segment
from nextstate.logs.reading import read_log
from nextstate.logs.segments import to_segments
from nextstate.policy.tracking.task import Approach, cycle_sines
from nextstate.policy.tracking.workspace import workspace_of
from nextstate.robot.robot import Robot
from nextstate.runtime.rig import Rig
from nextstate.sysid.audit.auditing import refuse_wrong_segments

_SETTLE = 1.5  # s of each episode that validation skips
_SLOW_TRIAL_SPEED = 0.4
_CLEARLY_LONGER = 1.5
_OFFLINE_TOLERANCE = 1.1  # one short episode cannot tell smaller differences apart


@dataclass(frozen=True)
class CollectSettings:
    """A round runs ``episodes`` with exploration, then direct, a check and a trial without."""

    rounds: int = 3
    episodes: int = 2
    duration: float = 4.9  # s per episode
    seed: int = 0
    start_model: Path | None = None  # in use until a round does better
    cycle: Cycle | None = None  # what the exploring episodes follow, in place of the task
    path: tuple[Path, float] | None = None  # or this file from ``save_path``, for so many s


class Collector:
    """Runs the rounds that a journal still lacks."""

    def __init__(
        self,
        rig: Rig,
        robot: Robot,
        journal: Journal,
        settings: CollectSettings,
        progress: Callable[[str], None],
    ) -> None:
        self._rig, self._robot, self._journal = rig, robot, journal
        self._settings, self._progress = settings, progress
        self._read: dict[Path, tuple[list[Segment], float]] = {}
        self._mishap = ""  # why a real robot must not set off again

    def run(self) -> None:
        """Leaves the best model swapped in."""
        if self._robot.spec.policy.has_reference:
            workspace = workspace_of(self._robot)
            if workspace.problem:
                raise InputError(workspace.problem)
            for note in workspace.notes():
                self._progress(note)
        self._journal.bind(simulated=self._rig.resettable)
        self._journal.publish_best()
        if self._settings.start_model and self._journal.best_model:
            self._progress("going on from this collection's best model, not from --model")
        self._rig.load_model(self._incumbent)
        for number in range(len(self._journal.rounds) + 1, self._settings.rounds + 1):
            record = self._round(number)
            self._journal.add_round(record)
            verdict = "new model swapped in" if record.accepted else "old model kept"
            self._progress(f"round {number}: {verdict}: {record.reason}")
            self._stop_after_mishap()

    def _stop_after_mishap(self) -> None:
        """A real robot that strayed may have hit something, and must not set off again unasked."""
        if self._mishap and not self._rig.resettable:
            raise InputError(f"{self._mishap}, then run the same command to resume")

    @property
    def _incumbent(self) -> Path | None:
        return self._journal.best_model or self._settings.start_model or self._rig.start_model

    def _round(self, number: int) -> RoundRecord:
        name, journal = f"round{number:02d}", self._journal
        explored = [
            self._gather(f"{name}_explore{index}", self._exploring_plan(number, index))
            for index in range(1, self._settings.episodes + 1)
        ]
        plan = self._plan(number, 0)
        # Direct goes first, since a robot holds still with the layers of its last episode.
        runs = {"direct": self._direct(name, plan, max(map(_score, explored)))}
        runs["old"] = self._gather(f"{name}_check", plan)
        # Attempts that a kill left behind follow the check's trajectory too, so they stay out.
        same_path = tuple(f"{name}_{kind}" for kind in ("direct", "check", "trial", "slow"))
        bags = [bag for bag in journal.bags() if not bag.name.startswith(same_path)]
        segments = [segment for bag in bags for segment in self._contents(bag)[0]]
        held_out = self._contents(journal.folder / runs["old"].bag)[0]
        folder, accepted, reason = None, False, "the episodes ended too early to train on"
        if segments and held_out:
            self._progress(f"round {number}: training on {len(bags)} bags")
            refuse_wrong_segments(self._robot, [*segments, *held_out])
            robot, seed, found = self._robot, self._settings.seed, None
            if robot.has_free_base:
                logs = [read_log(bag, robot) for bag in bags if self._contents(bag)[0]]
                found = identify_legged(robot, logs)
            candidate, _ = train_and_try(robot, segments, held_out, seed, self._progress, found)
            folder = journal.unused("models", name)
            save_model(candidate, self._robot, folder)
            accepted, reason = self._validate(name, candidate, folder, plan, runs)
        if not accepted and (bare := self._yield_to_direct(name, folder, runs)):
            folder, accepted = bare, True
            reason += ". Direct did best, so the model has every layer dropped"
        return RoundRecord(
            number=number,
            robot_seconds=round(sum(self._contents(bag)[1] for bag in journal.bags()), 3),
            trained_on=[journal.relative(bag) for bag in bags],
            model=journal.relative(folder) if folder else None,
            accepted=accepted,
            reason=reason,
            tracking_rms={method: run.tracking_rms for method, run in runs.items()},
        )

    def _direct(self, name: str, plan: EpisodePlan, usual: float) -> EpisodeRecord:
        """The policy alone. A real robot goes slowly first, and no faster if that goes badly.

        Straying or sagging toward an obstacle is what to expect of direct, and ends nothing else.
        """
        plan = replace(plan, layers=DIRECT, stop_on_stray=not self._rig.resettable)
        name = f"{name}_direct"
        done = self._journal.episodes.get(name)
        if done and done.conditions == self._conditions(plan):
            return done
        record = None
        if not self._rig.resettable:
            record = self._run(f"{name}_slow", replace(plan, speed=_SLOW_TRIAL_SPEED))
        if record is None or (record.tracking_rms is not None and _score(record) <= 2 * usual):
            record = self._run(name, plan)
        self._journal.add_episode(name, record)
        return record

    def _validate(
        self,
        name: str,
        candidate: Model,
        folder: Path,
        plan: EpisodePlan,
        runs: dict[str, EpisodeRecord],
    ) -> tuple[bool, str]:
        """Offline on the check episode, then on its trajectory, which adds "new" to ``runs``."""
        check, direct = runs["old"], runs["direct"]
        robot, held_out = self._robot, self._contents(self._journal.folder / check.bag)[0]
        old = load_model(self._incumbent, robot) if self._incumbent else Model.untrained(robot)
        ratios = effort_error(robot, candidate, held_out) / effort_error(robot, old, held_out)
        if not (ratio := float(np.exp(np.log(ratios).mean()))) <= _OFFLINE_TOLERANCE:
            return False, f"its error on held-out data is {ratio:.2f} times the old model's"
        if not candidate.layers:
            return False, "on the identified robot, none of its layers beat direct"
        accepted = False
        try:
            self._rig.load_model(folder)
            if not self._rig.resettable:
                slow = self._run(f"{name}_slow", replace(plan, speed=_SLOW_TRIAL_SPEED))
                if slow.tracking_rms is None or slow.tracking_rms > 2 * _score(check):
                    return False, f"the slow trial {_describe(slow)}; the check {_describe(check)}"
            runs["new"] = trial = self._run(f"{name}_trial", plan)
            is_better = _score(trial) < _score(check) or self._outlasts(trial, check)
            accepted = is_better and not self._beats(direct, trial)
            others = f"the old model {_describe(check)}; direct {_describe(direct)}"
            return accepted, f"the trial {_describe(trial)}; {others}"
        finally:
            if not accepted:
                self._rig.load_model(self._incumbent)

    def _yield_to_direct(
        self, name: str, candidate: Path | None, runs: dict[str, EpisodeRecord]
    ) -> Path | None:
        """If direct beat what is in use, swap in a model that corrects nothing, and return it."""
        source = self._incumbent or candidate
        if source is None or not self._beats(runs["direct"], runs["old"]):
            return None
        model = load_model(source, self._robot)
        if self._incumbent and not model.layers:
            return None
        folder = self._journal.unused("models", f"{name}_direct")
        save_model(replace(model, layers=frozenset()), self._robot, folder)
        self._rig.load_model(folder)
        return folder

    def _beats(self, direct: EpisodeRecord, other: EpisodeRecord) -> bool:
        """A walker's reference is its own next step, so only its falls can be compared."""
        if self._robot.has_free_base and other.tracking_rms is not None:
            return False
        return _score(direct) < _score(other) or self._outlasts(direct, other)

    def _outlasts(self, trial: EpisodeRecord, check: EpisodeRecord) -> bool:
        """In simulation, a walker that falls much later has improved, though it still falls."""
        if (
            not (self._robot.has_free_base and self._rig.resettable)
            or check.tracking_rms is not None
        ):
            return False
        new, old = (self._contents(self._journal.folder / each.bag)[1] for each in (trial, check))
        return new > _CLEARLY_LONGER * old

    def _plan(self, number: int, index: int) -> EpisodePlan:
        # Odd, so that no episode here shares its trajectory with an even scoring seed.
        seed = int(np.random.default_rng([self._settings.seed, number, index]).integers(2**30))
        return EpisodePlan(
            2 * seed + 1, self._settings.duration, stop_on_stray=True, stop_when_near=True
        )

    def _exploring_plan(self, number: int, index: int) -> EpisodePlan:
        """A cycle runs once in full or more, and ends near where its way back in was checked."""
        plan, cycle = replace(self._plan(number, index), exploration=1), self._settings.cycle
        if path := self._settings.path:
            return replace(plan, path=str(path[0]), duration=path[1])
        if cycle is None:
            return plan
        home = State(self._robot.home, np.zeros_like(self._robot.home))
        least = Approach(home, cycle_sines(cycle), self._robot).duration + cycle.period
        turns = math.ceil(max(plan.duration, least) / cycle.period)
        return replace(plan, cycle=cycle, duration=turns * cycle.period)

    def _gather(self, name: str, plan: EpisodePlan) -> EpisodeRecord:
        """Run an episode, unless an earlier collection did."""
        done = self._journal.episodes.get(name)
        if done is None or (not plan.exploration and done.conditions != self._conditions(plan)):
            record = self._run(name, plan)
            while record.outcome == Outcome.INTERRUPTED.value and not self._rig.resettable:
                self._progress("paused: the monitor left control. Reset and arm it to go on")
                record = self._run(name, plan)
            self._stop_after_mishap()
            self._journal.add_episode(name, record)
        return self._journal.episodes[name]

    def _conditions(self, plan: EpisodePlan) -> str:
        if not plan.layers.any:
            return f"seed {plan.seed}, {plan.duration:g} s, direct"
        model = load_model(self._incumbent, self._robot).id if self._incumbent else "none"
        return f"seed {plan.seed}, {plan.duration:g} s, against model {model}"

    def _run(self, name: str, plan: EpisodePlan) -> EpisodeRecord:
        bag = self._journal.unused("bags", name)
        bag.parent.mkdir(exist_ok=True)
        episode = self._rig.run_episode(plan, bag)
        error = rms(tracking_errors(episode.log, min(_SETTLE, plan.duration / 2)))
        completed = episode.outcome is Outcome.COMPLETED and math.isfinite(error)
        record = EpisodeRecord(
            bag=self._journal.relative(bag),
            conditions=self._conditions(plan),
            outcome=episode.outcome.value,
            tracking_rms=error if completed else None,
        )
        if episode.outcome is Outcome.STRAYED and plan.layers.any:
            self._mishap = (
                f"{bag}: the robot strayed from what the simulator expects, and now holds still. "
                "Look for a collision, a snag or a wrong robot file"
            )
        if episode.outcome is Outcome.BLOCKED and plan.layers.any:
            self._mishap = f"{bag}: {episode.obstruction}. The robot holds still. See to that"
        why = episode.obstruction and f": {episode.obstruction}"
        self._progress(f"{bag.name}: {_describe(record)}{why}")
        return record

    def _contents(self, bag: Path) -> tuple[list[Segment], float]:
        """A bag's usable segments, and the robot time that it took."""
        if bag not in self._read:
            seconds = 0.0
            try:
                log = read_log(bag, self._robot)
                seconds = float(log.time[-1] - log.time[0])
                self._read[bag] = (to_segments(log, self._robot), seconds)
            except InputError as error:  # a kill can leave a bag with nothing in it yet
                self._progress(f"skipping {error}")
                self._read[bag] = ([], seconds)
        return self._read[bag]


def _score(record: EpisodeRecord) -> float:
    return math.inf if record.tracking_rms is None else record.tracking_rms


def _describe(record: EpisodeRecord) -> str:
    if record.tracking_rms is None:
        return f"ended early ({record.outcome})"
    return f"tracked within {1e3 * record.tracking_rms:.2f} mrad"
