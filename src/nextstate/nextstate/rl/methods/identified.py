"""Training in the identified simulator, and fitting the inverse model that corrects the result."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from nextstate.engines.body_parameters import BodyParameters
from nextstate.files import new_folder
from nextstate.inverse.model import Model
from nextstate.inverse.model_files import load_model, save_model
from nextstate.rl.part import Method, Part
from nextstate.rl.simulation.bodies import Body
from nextstate.robot.robot import Robot, load_robot
from nextstate.training.train import hold_out, train_model
from nextstate.twin.identification import identify
from nextstate.twin.outputs import ROBOT_FILE, SOURCE_URDF, write_models
from nextstate.twin.parameter_file import load_parameters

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
        if job.robot.floats and job.recipe.has("correct"):
            raise self.refusal(
                "on a floating base, correct makes the robot behave as its description does, "
                "so the policy has to train in that. Accepted: one of the two"
            )
        if self.method.folder is not None:
            read = load_model if job.robot.floats else load_parameters
            read(job.path(self.method.folder), job.robot)

    def prepare(self) -> None:
        job, given = self.job, self.method.folder
        folder = job.folder / "identified" if given is None else job.path(given)
        if not folder.exists():
            job.progress("identifying the robot")
            if job.robot.floats:
                save_model(_fit_model(job), job.robot, folder)
            else:
                with new_folder(folder) as scratch:
                    write_models(identify(job.robot, job.logs), scratch)
        (self._use_model if job.robot.floats else self._use_description)(folder)

    def _use_description(self, folder: Path) -> None:
        job, own, fitted = self.job, self.job.robot, load_robot(folder / ROBOT_FILE)
        theirs = {joint.name: joint for joint in fitted.spec.joints}
        kept = {"rotor_inertia", "stiffness", "damping"}
        changes = {
            "description": SOURCE_URDF,
            "description_args": {},
            "packages": fitted.spec.packages,
            "joints": [
                joint.model_copy(update=theirs[joint.name].model_dump(include=kept))
                for joint in own.spec.joints
            ],
        }
        robot = Robot(own.spec.model_copy(update=changes), fitted.description, own.path)
        job.simulator = replace(job.simulator, robot=robot)
        if not job.recipe.has("correct"):
            full = load_parameters(folder, own)
            delay, lag = float(full.delay[0]), float(np.mean(full.lag))
            job.simulator = replace(job.simulator, delay=max(delay, 0.0), lag=lag)

    def _use_model(self, folder: Path) -> None:
        job, robot = self.job, self.job.robot
        model, space = load_model(folder, robot), BodyParameters(robot)
        body = Body(space.engine_parameters(model.values), space.motor_gain(model.values))
        delay = model.timing.delay * robot.period
        job.simulator = replace(job.simulator, body=body, delay=delay, lag=model.timing.lag)


class _CorrectPart(Part[Correct]):
    def prepare(self) -> None:
        job, folder = self.job, self.job.folder / MODEL_FOLDER
        if not folder.exists():
            job.progress("fitting the inverse model")
            save_model(_fit_model(job), job.robot, folder)
        job.report["model"] = str(folder)


def _fit_model(job: "Job") -> Model:
    return train_model(job.robot, *hold_out(job.segments), job.recipe.seed)
