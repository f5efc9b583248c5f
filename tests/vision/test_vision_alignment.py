"""Each alignment method's own mechanism."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from vision_tools import CAMERA, bracket, photograph

from nextstate.learning.descent import minimise
from nextstate.vision.crops import Photo
from nextstate.vision.fitting import Fit
from nextstate.vision.locator import Guess
from nextstate.vision_training.alignment.method import Setting, Step
from nextstate.vision_training.alignment.methods import METHODS, make_methods
from nextstate.vision_training.loss import pose_loss, stack
from nextstate.vision_training.network import FEATURES, describe_crops
from nextstate.vision_training.photos import Photos
from nextstate.vision_training.recipe import PLAIN, Recipe
from nextstate.vision_training.sensor import degrade
from nextstate.vision_training.target import read_target
from nextstate.vision_training.trainer import Trainer

GREEN = (0, 90, 0)  # the photographs' background


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    mesh = tmp_path_factory.mktemp("mesh") / "bracket.ply"
    bracket().export(mesh)
    return read_target(mesh, CAMERA, Recipe(crop=32))


@pytest.fixture
def trainer(target):
    return Trainer(
        target, Recipe(steps=1, batch=4, crop=32, backbone="none", randomise=PLAIN, align_steps=1)
    )


def setting_of(trainer, confidence=0.9):
    """With one photograph, in which a locator has found the true pose."""
    rotation, centre = (
        Rotation.from_euler("xyz", (0.7, 0.5, 0.2)).as_matrix(),
        np.array([0.8, -0.4, 5]),
    )
    image = photograph(trainer.scenes.shape, rotation, centre)
    image[~image.any(-1)] = GREEN
    guess = Guess(Fit(rotation, centre, 0, 1, 1), confidence, [])
    locator = SimpleNamespace(card=trainer.card, guess=lambda photo: guess)
    return Setting(
        trainer.network, trainer.scenes, Photos([Photo(image, CAMERA)], locator, trainer.scenes.rng)
    )


def step_of(features, real_features, images=None, real=None, canonical=None):
    return Step(
        SimpleNamespace(image=images, canonical=canonical), real, features, real_features, 1.0
    )


def squares(count, brightness=0.0):
    """Crops with a bright square at a random place, on a random grey."""
    images = (0.1 + brightness + 0.2 * torch.rand(count, 1, 1, 1)).repeat(1, 3, 16, 16)
    for image, (row, col) in zip(images, torch.randint(10, (count, 2)), strict=True):
        image[:, row : row + 6, col : col + 6] = 0.6 + brightness
    return images


def test_the_pose_loss_teaches_the_network_its_labels(trainer):
    batch = stack([trainer.scenes.example() for _ in range(4)], "cpu")
    patches = torch.tensor(trainer.scenes.shape.patches).float()

    def loss():
        return pose_loss(describe_crops(trainer.network, batch.image, 2)[0], batch, patches)

    before = loss().item()
    assert minimise(loss, trainer.network.parameters(), 10, 3e-3) < 0.8 * before


@pytest.mark.parametrize("name", ["dann", "mmd"])
def test_features_of_photographs_are_drawn_to_those_of_renders(name):
    torch.manual_seed(0)
    method, shift = METHODS[name](None, 1.0), (0.3 * torch.randn(FEATURES, 1, 1)).requires_grad_()

    def loss():
        rendered, real = torch.randn(2, 64, FEATURES, 1, 1)
        return method.loss(step_of(rendered, real + shift))

    if name == "dann":
        assert (
            minimise(loss, method.parameters(), 30, 0.01) < 0.3
        )  # its classifier tells them apart
    (gradient,) = torch.autograd.grad(loss(), shift)
    assert torch.cosine_similarity(gradient.flatten(), shift.flatten(), 0) > 0.5


def test_mmd_is_unbiased_for_small_batches():
    torch.manual_seed(0)
    method = METHODS["mmd"](None, 1.0)
    values = [method.loss(step_of(*torch.randn(2, 4, FEATURES, 1, 1))) for _ in range(50)]
    assert abs(np.mean(values)) < 0.02


def test_the_autoencoder_makes_features_hold_both_kinds_of_image():
    torch.manual_seed(0)
    method, images = METHODS["autoencoder"](None, 1.0), torch.cat([squares(2), squares(2, 0.4)])
    codes = (0.01 * torch.randn(4, FEATURES, 2, 2)).requires_grad_()
    step = lambda: step_of(codes[:2], codes[2:], images[:2], images[2:])  # noqa: E731
    method.loss(step()).backward()
    assert codes.grad.flatten(1).any(1).all()
    minimise(lambda: method.loss(step()), [codes, *method.parameters()], 60, 0.02)
    errors = (0.5 + 0.3 * method.decoder(codes) - torch.nn.functional.avg_pool2d(images, 2)).abs()
    assert errors.mean((1, 2, 3)).max() < 0.03


def test_the_contrastive_loss_makes_a_photograph_known_through_another_camera():
    torch.manual_seed(0)
    layer = torch.nn.Sequential(
        torch.nn.Conv2d(3, FEATURES, 16, 16), torch.nn.BatchNorm2d(FEATURES)
    )
    network = SimpleNamespace(describe=lambda images: (layer(images), layer(images)))
    method = METHODS["contrastive"](Setting(network, None, None), 1.0)
    real = 0.4 + 0.1 * (squares(8) > 0.5)  # faint beside what a camera changes

    def loss():
        images = squares(8)
        return method.loss(
            step_of(layer(images), layer(chosen := real[torch.randperm(8)]), images, chosen)
        )

    def margin():
        """By how much a crop is more like its own photograph than like any other."""
        first, second = (
            torch.nn.functional.normalize(method.projection(layer(x).mean((2, 3))))
            for x in (real, degrade(real.repeat(8, 1, 1, 1), 1.0))
        )
        alike, own = second @ first.T, torch.eye(8).repeat(8, 1)
        return ((alike * own).sum(1) - (alike - 2 * own).max(1).values).mean().item()

    before = margin()
    minimise(loss, [*layer.parameters(), *method.parameters()], 80, 2e-3)
    assert margin() > before + 0.07


def test_rcan_translates_renders_and_photographs_to_the_canonical_look(trainer):
    torch.manual_seed(0)
    method = METHODS["rcan"](Setting(trainer.network, trainer.scenes, None), 1.0)

    def canonical(images, level=0.5):
        return torch.where(images > level, 0.9, 0.43)

    def step():
        images = squares(4)
        return step_of(None, None, images, squares(4), canonical(images))

    minimise(lambda: method.loss(step()), method.parameters(), 50, 0.01)
    real = squares(4)
    error = (method.canonical.image(real) - canonical(real)).square().mean()
    assert error < 0.4 * (0.43 - canonical(real)).square().mean()
    # The photographs have a say in it, and the pose network reads the translation.
    probe = step()._replace(real=real.requires_grad_())
    method.eval().loss(probe).backward()
    trainer.network(torch.rand(2, 3, 32, 32)).sum().backward()
    assert (
        real.grad.any() and method.canonical.reader.weight.grad.any() and trainer.scenes.canonical
    )


def test_graspgan_gives_renders_the_real_look_and_leaves_the_object_where_it_is():
    torch.manual_seed(0)
    method, warm = METHODS["graspgan"](None, 1.0), torch.tensor([0.2, 0.0, -0.1]).view(3, 1, 1)

    def loss():
        method.translate(squares(8))
        return method.loss(step_of(None, None, real=squares(4) + warm))

    minimise(loss, method.parameters(), 80, 2e-3)
    change = (method.translate(images := squares(16)) - images)[:8]
    assert change.mean((0, 2, 3)).tolist() == pytest.approx([0.2, 0.0, -0.1], abs=0.09)
    assert change.std((2, 3)).max() < 0.1  # the square stands out by 0.3 or more
    # Where the critic asks for nothing, all that would alter the content is undone.
    torch.nn.init.zeros_(method.critic.layers[-1].weight)
    minimise(loss, method.generator.parameters(), 25, 5e-3)
    left = (method.translate(images) - images)[:8]
    assert left.std((2, 3)).mean() < 0.6 * change.std((2, 3)).mean()


def test_backgrounds_come_from_the_photographs_but_never_hold_the_object(trainer):
    (method,) = make_methods({"backgrounds": 2.0}, setting_of(trainer))
    bare = method.examples(40)
    assert len(bare) > 5 and all(each.image.max() < 0.5 and not each.centre.any() for each in bare)
    empty = [
        each.image
        for each in (trainer.scenes.example() for _ in range(60))
        if not each.outline.any()
    ]
    assert np.mean(np.array(empty)[:, 0] == 0) > 0.6 and np.max(empty) < 0.5


def test_self_training_labels_photographs_by_the_poses_found_in_them(trainer):
    (method,) = make_methods({"self_training": 1.0}, setting_of(trainer))
    examples, errors = method.examples(150), []
    for example in examples:
        assert np.mean((example.image[0] > 0.45) != (example.outline[0] > 0.55)) < 0.03
        rows, cols = np.nonzero(example.outline[0, 2::4, 2::4] * example.covered[0] == 1)
        shown = (255 * example.image[:, 4 * rows + 2, 4 * cols + 2] - 200) / 100
        errors += np.abs(shown - example.points[:, rows, cols]).ravel().tolist()
    assert np.median(errors) < 0.05  # diameters
    assert 10 < sum(example.outline.any() for example in examples) < len(examples)
    assert not make_methods({"self_training": 1.0}, setting_of(trainer, 0.1))[0].examples(60)


def test_restored_weights_bring_their_own_patches(trainer, tmp_path):
    shape = trainer.scenes.shape
    trainer.save_weights(tmp_path / "weights.pt")
    trainer.scenes.shape = replace(shape, patches=shape.patches[::-1])
    trainer.restore(tmp_path / "weights.pt")
    assert np.array_equal(trainer.scenes.shape.patches, shape.patches)


def test_the_trainer_trains_every_method_together(trainer):
    setting = setting_of(trainer)
    methods = make_methods(dict.fromkeys(METHODS, 1.0), setting)
    trainer.align(methods, setting.photos)
    assert all(weight.grad is not None for method in methods for weight in method.parameters())
