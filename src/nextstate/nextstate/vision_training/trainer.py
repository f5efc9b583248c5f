"""The one trainer: first on randomised renders, and then, given photographs, with alignment."""

import logging
import os
import pickle
import time
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nextstate.core.errors import InputError
from nextstate.learning.descent import training_device
from nextstate.vision.model import NETWORK, Model, save_model
from nextstate.vision_training import sensor
from nextstate.vision_training.alignment.method import Method, Step
from nextstate.vision_training.calibration import CloseUp, calibrated, close_ups
from nextstate.vision_training.labels import Example
from nextstate.vision_training.loss import pose_loss, stack
from nextstate.vision_training.network import PoseNetwork, describe_crops
from nextstate.vision_training.photos import Photos
from nextstate.vision_training.recipe import Recipe
from nextstate.vision_training.scenes import Scenes
from nextstate.vision_training.soap import minimise
from nextstate.vision_training.target import Target

WEIGHTS = "weights.pt"
_ALIGNING_RATE = 0.2  # of the recipe's learning rate
_REPORT_EVERY = 30.0  # s
_MOST_THREADS = 8  # a batch is too small to occupy more


def use_cores(threads: int | None = None) -> None:
    """By default all, although ``./run`` holds other commands to one."""
    torch.set_num_threads(threads or min(len(os.sched_getaffinity(0)), _MOST_THREADS))


class Trainer:
    """A network, and the renders that it learns from."""

    def __init__(
        self, target: Target, recipe: Recipe, progress: Callable[[str], None] = lambda text: None
    ) -> None:
        self.card, self.recipe, self._progress = target.card, recipe, progress
        self._device = training_device()
        torch.manual_seed(recipe.seed)
        self.network = PoseNetwork(recipe.backbone, target.surface.brightness, recipe.grey)
        self.network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        card = target.card
        self.scenes = Scenes(
            target.surface,
            card.crop,
            (card.distance[0] / card.diameter, card.distance[1] / card.diameter),
            card.smallest / card.crop,
            recipe.randomise,
            variety=min(2 + recipe.steps // 6, 400),
            rng=np.random.default_rng(recipe.seed),
        )
        self._templates: NDArray[np.uint8] | None = None
        self._recent: deque[Example] = deque(maxlen=40 * recipe.batch)

    def fit(self, checkpoint: Callable[[], None] = lambda: None) -> float:
        """Train on renders alone, calling ``checkpoint`` now and then. Returns the final loss."""
        recipe, network = self.recipe, self.network
        # Gradients from a decoder that is still random would wreck the pretrained layers.
        if first := recipe.steps // 20 if network.pretrained else 0:
            later = torch.nn.ModuleList(network.resnet.stages[1:]).requires_grad_(False)
            self._descend("warming up", first, recipe.learning_rate)
            later.requires_grad_(True)
        steps = recipe.steps - first
        loss = self._descend("training", steps, recipe.learning_rate, checkpoint=checkpoint)
        checkpoint()
        return loss

    def align(self, methods: Sequence[Method], photos: Photos) -> float:
        """Go on training, with the methods. With none it is a control for the extra steps."""
        self._recent.clear()  # a method may have changed what is rendered
        rate = _ALIGNING_RATE * self.recipe.learning_rate
        return self._descend("aligning", self.recipe.align_steps, rate, methods, photos)

    def model(self) -> Model:
        """For a ``Locator`` that runs the network as it now is."""

        def run(images: NDArray[np.float32]) -> NDArray[np.float32]:
            with torch.no_grad():
                output = self.network.eval()(torch.from_numpy(images).to(self._device))
            return np.asarray(output.cpu().numpy())

        return calibrated(
            Model(self.card, self.scenes.shape, self._stored_rotations(), run), self._checks
        )

    def save(self, folder: Path) -> None:
        """Write the model, for a ``Locator``."""
        save_model(self.model(), folder)
        network = self.network.eval().cpu()
        sides = {2: 16 * torch.export.Dim("rows"), 3: 16 * torch.export.Dim("columns")}
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                network,
                (torch.zeros(1, 3, 64, 96),),
                folder / NETWORK,
                input_names=["image"],
                output_names=["maps"],
                dynamic_shapes=[sides],
                external_data=False,
                verbose=False,
            )
        self.network.to(self._device)

    def save_weights(self, path: Path) -> None:
        """Those of the network itself, without what a method added to it."""
        weights = self.network.state_dict().items()
        own = {name: value.cpu() for name, value in weights if "side_input" not in name}
        partial = path.with_suffix(".partial")
        torch.save(own | {"patches": torch.tensor(self.scenes.shape.patches)}, partial)
        partial.replace(path)

    def restore(self, path: Path) -> None:
        """Take the weights that ``save_weights`` wrote, and the patches that they know.

        Dividing the surface again might number its patches differently.
        """
        self.network.side_input = None
        try:
            weights = torch.load(path, weights_only=True)
            patches = weights.pop("patches").numpy()
            self.network.load_state_dict(weights)
        except (RuntimeError, EOFError, KeyError, pickle.UnpicklingError) as error:
            raise InputError(f"{path} is damaged, or not from `vision train`") from error
        if not np.array_equal(patches, self.scenes.shape.patches):
            self.scenes.shape = replace(self.scenes.shape, patches=patches)
            self._templates = None

    def _stored_rotations(self) -> NDArray[np.uint8]:
        if self._templates is None:
            shape, distance = self.scenes.shape, self.scenes.usual_distance
            self._templates = shape.templates(self.recipe.rotations, self.card.crop, distance)
        return self._templates

    @cached_property
    def _checks(self) -> list[CloseUp]:
        return close_ups(self.scenes, min(self.recipe.steps, 80), self.recipe.randomise.camera)

    def _renders(self, wanted: int) -> list[Example]:
        """Half are recent ones again, which the camera's randomisation makes differ."""
        again = wanted // 2 if len(self._recent) == self._recent.maxlen else 0
        fresh = [self.scenes.example() for _ in range(wanted - again)]
        used = [self._recent.popleft() for _ in range(again)]
        self._recent.extend(fresh)
        return fresh + used

    def _loss(self, methods: Sequence[Method], photos: Photos | None, progress: float) -> Tensor:
        size = self.recipe.batch
        examples = [example for method in methods for example in method.examples(size)][:size]
        examples += self._renders(size - len(examples))
        batch = stack([examples[i] for i in self.scenes.rng.permutation(size)], self._device)
        images = sensor.degrade(batch.image, self.recipe.randomise.camera)
        for method in methods:
            images = method.translate(images)
        real = images[:0]
        if photos is not None and methods:
            real = torch.from_numpy(photos.crops(4 * max(size // 8, 1))).to(self._device)
        compared = any(method.compares_features for method in methods)
        crops = torch.cat([images, real]) if compared else images
        across = 4 if len(crops) % 16 == 0 and self.scenes.rng.random() < 0.5 else 2
        output, features = describe_crops(self.network, crops, across)
        step = Step(batch._replace(image=images), real, features[:size], features[size:], progress)
        loss = pose_loss(output[:size], batch, output.new_tensor(self.scenes.shape.patches))
        return sum((method.loss(step) for method in methods), loss)

    def _descend(
        self,
        title: str,
        steps: int,
        rate: float,
        methods: Sequence[Method] = (),
        photos: Photos | None = None,
        checkpoint: Callable[[], None] = lambda: None,
    ) -> float:
        parts = torch.nn.ModuleList([self.network, *methods]).to(self._device).train()
        numbers, started = count(), time.monotonic()
        reported = started

        def loss() -> Tensor:
            nonlocal reported
            done = next(numbers)
            value = self._loss(methods, photos, done / steps)
            if done and (now := time.monotonic()) > reported + _REPORT_EVERY:
                reported, left = now, (now - started) * (steps - done) / done / 60
                checkpoint()
                self._progress(
                    f"{title}: step {done} of {steps}, loss {value:.2f}, {left:.0f} min left"
                )
            return value

        final = minimise(loss, parts.parameters(), steps, rate)
        if not np.isfinite(final):
            raise InputError("training diverged. Lower learning_rate, or the methods' weights")
        return final
