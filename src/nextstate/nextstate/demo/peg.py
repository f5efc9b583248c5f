"""The peg demo: a policy misses the hole on a worn arm, and finds it once the arm is identified."""

import json
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from nextstate.core.files import refuse_existing, write_atomically
from nextstate.core.ticks import DIRECT, EpisodePlan, Layers, Outcome
from nextstate.demo.demo import start_rig
from nextstate.demo.insertion import TIME_LIMIT, hole_shift
from nextstate.learning.collect import Collector, CollectSettings
from nextstate.learning.journal import Journal
from nextstate.policy.learned.goals import is_inserted
from nextstate.report.demo_peg import write_peg_report
from nextstate.robot.robot import load_robot
from nextstate.runtime.rig import Episode, Rig
from nextstate.sim.engine import make_engine
from nextstate.sim.gaps.gap import demo_gap
from nextstate.sim.gaps.scene_effects import ObjectError


class PegDemo:
    """One attempt as the policy is, a round of collection in free space, and another attempt."""

    def __init__(
        self, out: Path, engine: str, seed: int, quick: bool, progress: Callable[[str], None]
    ) -> None:
        refuse_existing(out)
        self._out, self._engine, self._seed, self._progress = out, engine, seed, progress
        episodes, duration = (2, 4.0) if quick else (4, 8.0)
        self._settings = CollectSettings(1, episodes, duration, seed)
        self._robot = robot = load_robot("peg")
        x, y, z = shift = hole_shift(seed).tolist()
        self._gap = demo_gap(robot, seed).plus(ObjectError(name="hole", shift=(x, y, z)))
        self._objects = robot.object_poses + np.pad(shift, (0, 4))  # for judging and drawing only
        make_engine(engine, robot).close()  # refused now, it leaves no folder behind

    def run(self, use_ros: bool) -> dict[str, Any]:
        """Write everything under ``out`` and return the summary."""
        robot, out, progress = self._robot, self._out, self._progress
        with closing(Journal(out, robot.spec.name)) as journal:
            write_atomically(file := out / "gap.yaml", self._gap.to_yaml())
            with closing(start_rig(robot, file, self._engine, use_ros, progress)) as rig:
                progress("[2/4] running the policy as it is")
                runs = {"direct": self._attempt(rig, "direct", DIRECT)}
                progress("[3/4] collecting and learning, clear of the hole")
                Collector(rig, robot, journal, self._settings, progress).run()
                progress("[4/4] running the same policy with nextstate")
                runs["nextstate"] = self._attempt(rig, "nextstate", Layers())
            summary = {
                "task": "peg",
                "attempts": {name: self._judge(run) for name, run in runs.items()},
                "robot_seconds": journal.rounds[-1].robot_seconds,
                "transport": rig.transport,
                "engine": self._engine,
                "seed": self._seed,
            }
        write_atomically(out / "summary.json", json.dumps(summary, indent=2) + "\n")
        progress("filming")
        logs = {name: run.log for name, run in runs.items()}
        write_peg_report(out / "report.html", robot, summary, logs, self._objects)
        return summary

    def _attempt(self, rig: Rig, name: str, layers: Layers) -> Episode:
        bag = self._out / "scored" / name
        bag.parent.mkdir(exist_ok=True)
        return rig.run_episode(EpisodePlan(2 * self._seed, TIME_LIMIT, layers=layers), bag)

    def _judge(self, run: Episode) -> dict[str, Any]:
        log, stopped = run.log, run.outcome is not Outcome.COMPLETED
        is_in = [is_inserted(self._robot, position, self._objects) for position in log.position]
        tip = self._robot.tool_position(log.position[-1]) - self._objects[0, :3]
        inserted = is_in[-1] and not stopped
        return {
            "inserted": inserted,
            "seconds": float(log.time[is_in.index(True)] - log.time[0]) if inserted else None,
            "depth": float(-tip[2]),
            "sideways": float(np.hypot(*tip[:2])),
            "stopped": stopped,
        }
