"""Training in the identified simulator, and fitting the inverse model that corrects the result."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from nextstate.control.model import Model
from nextstate.control.model_files import load_model, save_model
from nextstate.core.files import new_folder, write_atomically
from nextstate.learning.from_logs import identify_legged
from nextstate.learning.logged_base import with_estimated_base
from nextstate.learning.train import hold_out, train_model
from nextstate.learning.vetting import vet_model
from nextstate.policy.learned.source_spec import JOINT_FIELDS
from nextstate.rl.named_source import TorqueOffset
from nextstate.rl.part import Method, Part
from nextstate.rl.simulation.bodies import Body
from nextstate.robot.description.description import Description, load_description
from nextstate.robot.description.packages import package_folders
from nextstate.robot.robot import Robot, load_robot
from nextstate.sim.engine import BodyChanges
from nextstate.sim.floating.body_parameters import BodyParameters
from nextstate.sysid.offline.identification import identify
from nextstate.sysid.results.export_urdf import identified_urdf
from nextstate.sysid.results.outputs import ROBOT_FILE, SOURCE_URDF, write_models
from nextstate.sysid.results.parameter_file import load_parameters

if TYPE_CHECKING:
    from nextstate.rl.job import Job

MODEL_FOLDER = "model"


class Identified(Method):
    """The recipe's ranges then lie around the result."""

    kind: Literal["identified"] = "identified"
    folder: str | None = None  # from identify, or for a floating base from train; None fits logs

    def part(self, job: "Job") -> Part[Any]:
        return _IdentifiedPart(self, job)


class Correct(Method):
    """The inverse model predicts across the delay, so training leaves an identified one out."""

    kind: Literal["correct"] = "correct"
    needs_logs = True

    def part(self, job: "Job") -> Part[Any]:
        return _CorrectPart(self, job)


class _IdentifiedPart(Part[Identified]):
    @property
    def reads_logs(self) -> bool:
        return self.method.folder is None

    def check(self) -> None:
        job = self.job
        if self.method.folder is not None:
            read = load_model if job.robot.inverts_simulator else load_parameters
            read(job.path(self.method.folder), job.robot)

    def prepare(self) -> None:
        job, given = self.job, self.method.folder
        folder = job.folder / "identified" if given is None else job.path(given)
        if not folder.exists():
            job.progress("identifying the robot")
            if job.robot.inverts_simulator:
                save_model(_fit_model(job), job.robot, folder)
            else:
                with new_folder(folder) as scratch:
                    write_models(identify(job.robot, job.logs, progress=job.progress), scratch)
        (self._use_model if job.robot.inverts_simulator else self._use_description)(folder)

    def _use_description(self, folder: Path) -> None:
        """The result's source is the fitted robot file. Only the full fit has the timing."""
        job, own, fitted = self.job, self.job.robot, load_robot(folder / ROBOT_FILE)
        joints = [joint.model_dump(include=JOINT_FIELDS) for joint in fitted.spec.joints]
        job.robot = _refitted(own, fitted.description, fitted.spec.packages, joints)
        job.simulator = replace(job.simulator, robot=job.robot)
        if job.recipe.has("correct"):
            return
        full, path = load_parameters(folder, own), job.folder / "simulator.urdf"
        write_atomically(path, identified_urdf(own, full, mounted=False))
        packages = package_folders(fitted.spec.packages, folder)
        joints = [
            {
                name: value
                for name in JOINT_FIELDS
                if (value := float(getattr(full, name)[index])) > 0
            }
            for index in range(len(own.joints))
        ]
        gain = full.gain if own.spec.command.kind == "effort" else np.ones(len(joints))
        job.simulator = replace(
            job.simulator,
            robot=_refitted(own, load_description(path, {}, packages), {}, joints),
            body=None if (gain == 1.0).all() else Body(BodyChanges(), gain),
            delay=max(float(full.delay[0]), 0.0),
            lag=float(np.mean(full.lag)),
            groundings=(TorqueOffset(full.offset),),
        )

    def _use_model(self, folder: Path) -> None:
        job, robot = self.job, self.job.robot
        model, space = load_model(folder, robot), BodyParameters(robot)
        body = Body(space.engine_parameters(model.values), space.motor_gain(model.values))
        delay = model.timing.delay_time(robot.period)
        job.simulator = replace(job.simulator, body=body, delay=delay, lag=model.timing.lag)


class _CorrectPart(Part[Correct]):
    def prepare(self) -> None:
        job, folder = self.job, self.job.folder / MODEL_FOLDER
        if not folder.exists():
            job.progress("fitting the inverse model")
            save_model(_fit_model(job), job.robot, folder)
        job.report["model"] = str(folder)


def _refitted(
    robot: Robot, description: Description, packages: dict[str, str], joints: list[dict[str, Any]]
) -> Robot:
    """With the policy, task and limits that it has, and another description."""
    changes = {"description": SOURCE_URDF, "description_args": {}, "packages": packages}
    pairs = zip(robot.spec.joints, joints, strict=True)
    updated = [joint.model_copy(update=fitted) for joint, fitted in pairs]
    return Robot(
        robot.spec.model_copy(update={**changes, "joints": updated}), description, robot.path
    )


def _fit_model(job: "Job") -> Model:
    found = None
    if job.robot.has_free_base:
        found = identify_legged(
            job.robot, [with_estimated_base(log, job.robot) for log in job.logs]
        )
    model = train_model(job.robot, *hold_out(job.segments), job.recipe.seed, found)
    for warning in vet_model(job.robot, model):
        job.progress(f"warning: {warning}")
    return model
