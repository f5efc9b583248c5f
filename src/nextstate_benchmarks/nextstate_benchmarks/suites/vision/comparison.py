"""Training one object's models by every method, and scoring each."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np
import torch

from nextstate.core.files import write_atomically
from nextstate.robot.scans.reading import read_scan
from nextstate.vision.locator import Locator
from nextstate.vision_training.alignment.method import Setting
from nextstate.vision_training.alignment.methods import METHODS, make_methods
from nextstate.vision_training.photos import Photos, read_photos
from nextstate.vision_training.recipe import PLAIN, MethodName, Recipe
from nextstate.vision_training.target import read_target
from nextstate.vision_training.trainer import Trainer
from nextstate_benchmarks.suites.vision.photographs import Case
from nextstate_benchmarks.suites.vision.scoring import Frame, score

RANDOMISED, LONGER = "randomised", "randomised, longer"
ALL_METHODS = (RANDOMISED, LONGER, *METHODS, "backgrounds+self_training", "plain")


class Comparison:
    """Every alignment starts from the randomised model. ``kept`` is a folder of finished work."""

    def __init__(
        self, case: Case, recipe: Recipe, kept: Path, progress: Callable[[str], None]
    ) -> None:
        self._case, self._recipe, self._kept, self._progress = case, recipe, kept, progress
        self._target = read_target(case.mesh, case.camera, recipe, "mm")
        self._vertices = read_scan(case.mesh, "mm").points

    def run(self, methods: Sequence[str]) -> Iterator[tuple[str, list[Frame]]]:
        """Each method is scored on all the photographs that it did not see."""
        for method in methods:
            file = self._file(method, "json")
            if not file.is_file():
                self._progress(f"{self._case.name}: {method}")
                write_atomically(file, json.dumps(self._score(method)))
            yield method, json.loads(file.read_text())

    def _score(self, method: str) -> list[Frame]:
        case, unaligned = self._case, method in (RANDOMISED, "plain")
        trainer = self._fitted(method) if unaligned else self._aligned(method)
        locator = Locator(trainer.model())
        labels = [each for each in case.labels if unaligned or each.file not in case.unlabelled]
        return [score(locator, label, self._vertices) for label in labels]

    def _fitted(self, method: str) -> Trainer:
        if method == RANDOMISED:
            trainer = self._trainer
        else:
            trainer = Trainer(
                self._target, self._recipe.model_copy(update={"randomise": PLAIN}), self._progress
            )
        if not (file := self._file(method, "pt")).is_file():
            trainer.fit()
            trainer.save_weights(file)
        trainer.restore(file)
        return trainer

    def _aligned(self, method: str) -> Trainer:
        photos, trainer = self._photos, self._fitted(RANDOMISED)
        trainer.scenes.canonical, trainer.scenes.other_background = False, lambda: None
        # So that a method's figures do not depend on which ran before it.
        trainer.scenes.rng.bit_generator.state = np.random.default_rng(1).bit_generator.state
        torch.manual_seed(1)
        names = cast(list[MethodName], [] if method == LONGER else method.split("+"))
        setting = Setting(trainer.network, trainer.scenes, photos)
        trainer.align(make_methods(dict.fromkeys(names, 1.0), setting), photos)
        return trainer

    @cached_property
    def _trainer(self) -> Trainer:
        return Trainer(self._target, self._recipe, self._progress)

    @cached_property
    def _photos(self) -> Photos:
        trainer, case = self._fitted(RANDOMISED), self._case
        photos = read_photos(case.unlabelled, case.camera)
        return Photos(photos, Locator(trainer.model()), trainer.scenes.rng)

    def _file(self, method: str, suffix: str) -> Path:
        unused = {"align", "align_steps"} if method in (RANDOMISED, "plain") else {"align"}
        made_from = (
            self._recipe.model_dump_json(exclude=unused).encode() + self._case.mesh.read_bytes()
        )
        digest = hashlib.sha256(made_from).hexdigest()[:8]
        return self._kept / f"{self._case.name}-{method}-{digest}.{suffix}"
