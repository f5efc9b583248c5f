"""The robots that are timed, each across a gap and with a model trained for it."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import yaml

from nextstate.control.model import Model
from nextstate.control.model_files import save_model
from nextstate.control.network import HISTORY_LAGS, Coverage, Network, state_row
from nextstate.core.extras import why_no_network
from nextstate.core.ticks import EpisodePlan, Timing
from nextstate.learning.train import train_model
from nextstate.logs.log import Segment
from nextstate.logs.segments import to_segments
from nextstate.robot.robot import Robot, load_robot
from nextstate.runtime.in_process import InProcessRig
from nextstate.sim.gaps import effects as fx
from nextstate.sim.gaps.gap import Gap, demo_gap
from nextstate_benchmarks import playground_go1
from nextstate_benchmarks.suites.transfer.rigs import Setting
from nextstate_benchmarks.suites.transfer.tasks import load_task, with_estimated_base

_EPISODES, _EPISODE_SECONDS = 5, 4.0  # the last is held out
_FIRST_SEED = 100  # the timed runs follow other trajectories
_GO1_GAP = (fx.Delay(seconds=0.02), fx.Payload(mass=2.0), fx.MotorGain(gain=0.9))


@dataclass(frozen=True)
class Subject:
    """A target, its logs, and what was learned from them."""

    task: str
    gap_name: str
    setting: Setting
    segments: list[Segment]
    model: Model

    def retrain(self) -> None:
        """Do the training's work again."""
        _train(self.setting.robot, self.segments)

    def write(self, folder: Path) -> tuple[Path, Path, Path]:
        """Its robot file, gap file and model, for nodes to read."""
        robot, gap, model = folder / "robot.yaml", folder / "gap.yaml", folder / "model"
        fields = self.setting.robot.spec.model_dump(mode="json", exclude_unset=True)
        robot.write_text(yaml.safe_dump(fields), encoding="utf-8")
        gap.write_text(self.setting.gap.to_yaml(), encoding="utf-8")
        save_model(self.model, self.setting.robot, model)
        return robot, gap, model


def iiwa(notes: list[str]) -> Subject:
    """The demo's arm and gap."""
    robot = load_robot("iiwa")
    return _subject("iiwa", "demo", Setting(robot, demo_gap(robot, 0), robot.source_engine), notes)


def has_go1(data: Path | None) -> bool:
    """Whether the folder of third-party data holds the Go1."""
    return data is not None and (data / playground_go1.FOLDER).is_dir()


def go1(data: Path | None, scratch: Path, notes: list[str]) -> Subject:
    """Late, loaded and weak, with its base estimated from noisy sensors."""
    robot = load_task("go1", data, scratch)
    setting = Setting(robot, Gap().plus(*_GO1_GAP), robot.source_engine)
    return _subject("go1", "mixed", with_estimated_base(setting), notes)


def with_odometry(subject: Subject) -> Subject:
    """A floating robot whose base is measured, so that no estimator runs."""
    robot = subject.setting.robot
    spec = robot.spec.model_copy(
        update={"base": robot.spec.base.model_copy(update={"state": "odom"})}
    )
    setting = replace(subject.setting, robot=Robot(spec, robot.description, robot.path))
    return replace(subject, gap_name=f"{subject.gap_name}_odom", setting=setting)


def at_rate(subject: Subject, rate: float) -> Subject:
    """The same robot and model at another rate. A calibration counts in ticks, and is left out."""
    robot, timing = subject.setting.robot, subject.model.timing
    faster = Robot(robot.spec.model_copy(update={"rate": rate}), robot.description, robot.path)
    timing = Timing(round(timing.delay * rate * robot.period), timing.lag)
    model = replace(subject.model, timing=timing, calibration=None)
    return replace(subject, setting=replace(subject.setting, robot=faster), model=model)


def with_quicker_motors(subject: Subject, factor: float) -> Subject:
    """Its delay and lag divided by a factor, in the gap and in the model."""

    def quicker(effect: fx.AnyEffect) -> fx.AnyEffect:
        if isinstance(effect, fx.Delay):
            return effect.model_copy(update={"seconds": effect.seconds / factor})
        if isinstance(effect, fx.Lag):
            return effect.model_copy(update={"time_constant": effect.time_constant / factor})
        return effect

    gap, timing = Gap(effects=list(map(quicker, subject.setting.gap.effects))), subject.model.timing
    model = replace(subject.model, timing=Timing(round(timing.delay / factor), timing.lag / factor))
    setting = replace(subject.setting, gap=gap)
    return replace(subject, gap_name="demo_quick", setting=setting, model=model)


def _subject(task: str, gap_name: str, setting: Setting, notes: list[str]) -> Subject:
    robot, segments = setting.robot, []
    with closing(InProcessRig(robot, setting.gap, setting.engine)) as rig:
        for seed in range(_FIRST_SEED, _FIRST_SEED + _EPISODES):
            plan = EpisodePlan(seed, _EPISODE_SECONDS, exploration=1.0)
            segments += to_segments(rig.run_episode(plan).log, robot)
    model = _train(robot, segments)
    if reason := why_no_network():
        notes.append(f"{task}: {reason}.")
    elif model.network is None:
        model = _with_silent_network(robot, model)
        notes.append(f"{task}: training kept no network, so one of full size that adds zero runs.")
    return Subject(task, gap_name, setting, segments, model)


def _train(robot: Robot, segments: list[Segment]) -> Model:
    return train_model(robot, segments[:-1], segments[-1:], seed=0)


def _with_silent_network(robot: Robot, model: Model) -> Model:
    """An untrained network takes as long as a trained one."""
    from nextstate.learning.fit_network import Ensemble, export_onnx

    row = state_row(robot.at_rest())
    windows = np.tile(row, (2, len(HISTORY_LAGS) + 1, 1))
    network = Network(export_onnx(Ensemble(windows, model.noise)))
    everywhere = Coverage(row, np.zeros((len(row), len(row))))
    return replace(model, network=network, coverage=model.coverage or everywhere)
