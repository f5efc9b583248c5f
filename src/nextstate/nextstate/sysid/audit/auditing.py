"""Refuses logs that a usual mistake, or another robot, explains far better than the robot does."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nextstate.core.errors import InputError
from nextstate.logs import signals
from nextstate.logs.log import Log, Origin, Segment
from nextstate.logs.segments import to_segments
from nextstate.robot.robot import Robot
from nextstate.sysid.audit.explanation import Explainer, Explanation
from nextstate.sysid.audit.findings import LogFault, another_robot, mistakes_found
from nextstate.sysid.audit.hypothesis import Hypothesis
from nextstate.sysid.audit.samples import Samples, take_samples
from nextstate.sysid.audit.search import best_explanation, without_mistakes

_CONVINCING = 6.0  # nats, beyond what the mistakes themselves cost
_OFTEN_IMPOSSIBLE = 0.25  # of the time
# No gap is this unlikely. In nats: for the robot, and for each of its joints.
_UNLIKELY_GAP = 8.0, 2.0
_OTHER_BODIES = 30.0  # nats by which they have to explain more
_ENOUGH_ALONE = 20.0  # independent samples, below which logs are also judged together


def refuse_wrong_segments(robot: Robot, segments: Sequence[Segment]) -> None:
    """Raise, naming the cause and the lines that mend it, if a log among them is wrong."""
    if finding := audit(robot, segments):
        raise InputError(finding.text())


def refuse_wrong_logs(robot: Robot, logs: Sequence[Log]) -> None:
    """The same for logs of any rate, in which measured effort may stand in for any command."""
    if finding := _audit_logs(robot, logs):
        raise InputError(finding.text())


def causes_and_mends(robot: Robot, log: Log) -> tuple[list[str], list[str]]:
    """What ``inspect`` reports. Both are empty for a sound log."""
    finding = _audit_logs(robot, [log])
    return (finding.causes, finding.mends) if finding else ([], [])


def audit(robot: Robot, segments: Sequence[Segment]) -> LogFault | None:
    """What is wrong, if anything. Of several logs, the one that fits worst is searched."""
    by_log: dict[object, list[Segment]] = {}
    for segment in segments:
        if segment.origin is None or segment.origin.mapping.audit:
            by_log.setdefault(segment.origin or segment.source, []).append(segment)
    if not by_log:
        return None
    with np.errstate(all="ignore"):  # a wrong log may hold numbers of any size
        sampled = ((log, take_samples(robot, log)) for log in by_log.values())
        logs = [(log, Explainer(robot, samples)) for log, samples in sampled if samples]
        logs.sort(key=lambda pair: -_misfit(pair[1]) if len(by_log) > 1 else 0.0)
        if logs and (finding := _judge(robot, *logs[0])):
            return finding
        if len(by_log) == 1 or (logs and logs[0][1].samples.independent >= _ENOUGH_ALONE):
            return None
        first = segments[0].origin or Origin()
        alike = [
            log for log in by_log.values() if (log[0].origin or first).measured == first.measured
        ]
        together = [segment for log in alike for segment in log]
        samples = take_samples(robot, together) if together else None
        return _judge(robot, together, Explainer(robot, samples)) if samples else None


def _audit_logs(robot: Robot, logs: Sequence[Log]) -> LogFault | None:
    steps = [step for log in logs if (step := signals.typical_step(log.time))]
    at_rate = robot.spec.model_copy(update={"rate": 1 / max(steps, default=robot.period)})
    command = at_rate.command.model_copy(update={"kind": "effort"})
    commanded, by_effort = (
        Robot(spec, robot.description, robot.path)
        for spec in (at_rate, at_rate.model_copy(update={"command": command}))
    )
    segments = []
    for log in logs:
        try:
            segments += to_segments(log, commanded)
        except InputError:  # the caller says so, if it cannot use the log either
            try:
                segments += to_segments(replace(log, command=None, in_control=None), by_effort)
            except InputError:
                continue
    # A free swing, or efforts that a driver left at zero, say nothing of the commands.
    driven = {s.origin for s in segments if np.ptp(s.command, axis=0).any()}
    return audit(commanded, [segment for segment in segments if segment.origin in driven])


def _misfit(explain: Explainer) -> float:
    """How far a log is from a perfect fit, for each of its samples."""
    fit = explain(Hypothesis.as_read(explain.samples))
    # A servo's lead is itself large where its commands are wrong.
    size = explain.samples.command.std(axis=0) + 1e-9
    return float(fit.cost() / explain.samples.independent - np.log(size).sum())


def _judge(robot: Robot, segments: Sequence[Segment], explain: Explainer) -> LogFault | None:
    source, origin = segments[0].source, segments[0].origin or Origin()
    try:
        best = best_explanation(robot, explain)
        as_read = without_mistakes(explain)
        if best.mistakes:
            as_read = explain.thoroughly(as_read.hypothesis, best)
        is_mistaken = best.mistakes > 0 and best.gain_over(as_read) > _CONVINCING
        best = best if is_mistaken else as_read
        if _is_another_robot(robot, explain, as_read, best):
            return another_robot(robot, source, as_read, explain.samples)
        return mistakes_found(robot, source, origin, explain, best if is_mistaken else None)
    except np.linalg.LinAlgError:
        return None


def _is_another_robot(
    robot: Robot, explain: Explainer, as_read: Explanation, best: Explanation
) -> bool:
    """Whether even the best hypothesis needs what no robot of this kind could do or be."""
    hypothesis, samples = best.hypothesis, explain.samples
    if best.impossible.max() > _OFTEN_IMPOSSIBLE:
        return True
    if robot.has_contacts:
        return False
    if best.mistakes and not _follows(samples, hypothesis):
        return True
    for_robot, for_joint = _UNLIKELY_GAP
    bound = for_robot + for_joint * len(robot.joints)
    if robot.description.has_guessed_masses or best.solution.surprise < bound:
        return False
    loaded = (Explainer(robot, samples, body)(hypothesis) for body in range(len(robot.joints)))
    best = min(loaded, key=Explanation.cost)
    if best.mistakes and best.solution.surprise > 1.5 * bound:
        return True
    more = explain.with_any_bodies(hypothesis).gain_over(as_read) - best.gain_over(as_read)
    return more > _OTHER_BODIES


def _follows(samples: Samples, hypothesis: Hypothesis) -> bool:
    """Whether servos, if there are any, stay nearer to their commands than to standing still."""
    if samples.kind == "effort":
        return True
    state = samples.position if samples.kind == "position" else samples.velocity
    state = (state * hypothesis.state_scales)[:, list(hypothesis.states)]
    command = (samples.command * hypothesis.command_scales)[:, list(hypothesis.commands)]
    return bool(np.var(command - state, axis=0).sum() < 0.8 * np.var(command, axis=0).sum())
