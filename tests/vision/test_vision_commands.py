"""``vision train``, ``vision locate`` and the visual ``gap``. Nothing is downloaded."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import linalg
from typer.testing import CliRunner
from vision_tools import CAMERA_INFO, bracket

from nextstate.cli.app import build_app
from nextstate.core.errors import InputError
from nextstate.vision.locator import Locator
from nextstate.vision.model import load_model
from nextstate.vision_training.backbone import ResNet
from nextstate.vision_training.network import PoseNetwork, in_grey
from nextstate.vision_training.trainer import Trainer
from nextstate.vision_training.visual_gap import frechet_distance, kernel_distances

RECIPE = """{steps: 2, batch: 4, crop: 32, rotations: 100, distance: [0.3, 0.6],
    align_steps: 1, align: {dann: 1}}"""
WITHOUT_TORCH = """import sys; from nextstate.cli.app import build_app
build_app()(standalone_mode=False); assert "torch" not in sys.modules"""
NO_EXTRA = "./run setup vision installs it"


def run(*words):
    return CliRunner().invoke(build_app(), list(map(str, words)), catch_exceptions=False).stdout


def write_images(folder, count, brightest, size=(240, 320)):
    folder.mkdir()
    for index in range(count):
        pixels = np.random.default_rng([index, len(folder.name)]).integers(
            brightest, size=(*size, 3)
        )
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{index}.jpg")
    return folder


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vision")
    bracket().export(folder / "bracket.ply")
    (folder / "camera.yaml").write_text(CAMERA_INFO)
    (folder / "recipe.yaml").write_text(RECIPE)
    write_images(folder / "real", 2, 255)
    return folder


def train(files, out, *more):
    words = ["vision", "train", files / "bracket.ply", "--camera", files / "camera.yaml"]
    return run(*words, "--out", out, "--threads", 1, *more)


@pytest.fixture(scope="module")
def model(files):
    options = ["--real", files / "real", "--recipe", files / "recipe.yaml", "--backbone", "none"]
    summary = json.loads(train(files, files / "model", *options, "--json"))
    assert (summary["photographs"], summary["align"]) == (2, {"dann": 1})
    assert summary["found_on_renders"] == 0 and "more --steps" in summary["notes"][-1]
    assert not list(files.glob("*unfinished*"))
    return files / "model"


def test_the_exported_network_is_the_trained_one_at_any_size(model):
    network, images = PoseNetwork("none").eval(), torch.rand(1, 3, 48, 112)
    network.load_state_dict(torch.load(model / "weights.pt"), strict=False)
    wanted = network(images).detach().numpy()
    assert np.allclose(load_model(model).network(images.numpy()), wanted, atol=1e-4)


def test_locate_answers_for_each_image_and_needs_no_torch(files, model, tmp_path):
    images = sorted((files / "real").iterdir())
    assert (
        json.loads(run("vision", "locate", *images, "--model", model, "--json"))["poses"]
        == [None] * 2
    )
    credulous = shutil.copytree(model, tmp_path / "credulous")
    card = json.loads((model / "model.json").read_text()) | {"threshold": 0}
    (credulous / "model.json").write_text(json.dumps(card))
    command = [
        sys.executable,
        "-c",
        WITHOUT_TORCH,
        "vision",
        "locate",
        images[0],
        "--model",
        credulous,
        "--json",
    ]
    (pose,) = json.loads(subprocess.check_output(command))["poses"]
    assert len(pose["position"]) == 3 and np.linalg.norm(pose["orientation"]) == pytest.approx(1)


def test_mistakes_are_named_before_any_training(files, model, tmp_path):
    wide = write_images(tmp_path / "wide", 1, 255, (180, 320))
    for options, message in [
        (["--real", wide], r"0\.jpg: the image is 320 x 180"),
        (["--real", model / "model.json"], "is not a folder"),
        (["--recipe", files / "recipe.yaml"], "align needs photographs"),
        (["--distance", 1, 0.5], "nearest and then the farthest"),
        (["--colour", "reddish"], "reddish"),
        (["--start", model, "--real", files / "real", "--unit", "in"], "Check --unit"),
        (
            ["--start", model, "--real", files / "real", "--recipe", tmp_path / "r.yaml"],
            "another mesh",
        ),
    ]:
        (tmp_path / "r.yaml").write_text("crop: 48")
        with pytest.raises(InputError, match=message):
            train(files, tmp_path / "out", *options)
    assert not (tmp_path / "out").exists()
    with pytest.raises(InputError, match="already exists"):
        train(files, model)
    with pytest.raises(InputError, match=r"has no model\.json"):
        run("vision", "locate", wide / "0.jpg", "--model", wide)


def test_an_interrupted_training_keeps_what_it_learned(files, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    (recipe := tmp_path / "r.yaml").write_text("{steps: 2, batch: 4, crop: 32, backbone: none}")
    monkeypatch.setattr(Trainer, "save", interrupt)
    train(files, tmp_path / "out", "--recipe", recipe, "--grey")
    (kept,) = tmp_path.glob("out*")
    train(files, tmp_path / "more", "--start", kept, "--steps", 1)
    first, more = (
        torch.load(next(tmp_path.glob(f"{name}.unfinished-*/weights.pt")))["head.weight"]
        for name in ("out", "more")
    )
    assert 0 < (more - first).abs().max() < 0.01
    assert json.loads(next(tmp_path.glob("more*/model.json")).read_text())["grey"]


def test_a_grey_network_sees_a_colour_image_as_a_mono_camera_would(model):
    images = torch.rand(1, 3, 32, 32)
    for grey in (True, False):
        network = PoseNetwork("none", grey=grey).eval()
        assert torch.allclose(network(images), network(in_grey(images)), atol=1e-5) is grey
    ramp = np.arange(27, dtype=np.uint8).reshape(3, 3, 3)
    problems = [Locator.load(model).colour_problem(each) for each in (ramp, ramp // 3)]
    assert problems[0] is None and "--grey" in problems[1]


def test_offline_the_message_says_how_to_get_the_backbone(files, tmp_path, monkeypatch):
    constants = pytest.importorskip("huggingface_hub.constants", reason=NO_EXTRA)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    with pytest.raises(InputError, match=r"could not be downloaded.*--backbone none"):
        train(files, tmp_path / "out")


def test_gap_tells_unlike_folders_from_like_ones(tmp_path, monkeypatch):
    safetensors = pytest.importorskip("safetensors.torch", reason=NO_EXTRA)
    monkeypatch.setattr("nextstate.vision_training.visual_gap._SIDE", 32)
    torch.manual_seed(0)
    safetensors.save_file(ResNet().state_dict(), weights := tmp_path / "random.safetensors")
    first, like, dark = (
        write_images(tmp_path / name, 6, brightest, (32, 32))
        for name, brightest in [("a", 255), ("like", 255), ("darker", 100)]
    )
    none = json.loads(run("gap", first, like, "--backbone", weights, "--json"))
    text = run("gap", first, dark, "--backbone", weights, "--out", tmp_path / "gap")
    some = json.loads((tmp_path / "gap" / "summary.json").read_text())
    assert some["p_value"] < 0.02 and none["p_value"] > 0.05
    assert some["frechet_distance"] > none["frechet_distance"]
    assert "ResNet-18" in text and "FID" not in text
    assert (tmp_path / "gap" / "report.html").read_text().count("data:image/jpeg") == 12
    with pytest.raises(InputError, match="or two folders of images"):
        run("gap", first)


def test_the_frechet_distance_is_that_of_the_textbook():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(50, 4)) @ rng.normal(size=(4, 4)), 1 + rng.normal(size=(30, 4))
    first, second = np.cov(a.T), np.cov(b.T)
    spread = np.trace(first + second - 2 * linalg.sqrtm(first @ second)).real
    assert frechet_distance(a, b) == pytest.approx(np.square(a.mean(0) - b.mean(0)).sum() + spread)


def test_the_kernel_distance_is_unbiased_for_three_images_against_five():
    rng, split = np.random.default_rng(0), (np.arange(8) < 3)[None]
    for shift in (0.0, 0.5):
        many = np.arange(1500) < 750
        wanted = (
            shift
            and kernel_distances(rng.normal(size=(1500, 16)) + shift * many[:, None], many[None])[0]
        )
        few = [
            kernel_distances(rng.normal(size=(8, 16)) + shift * split.T, split) for _ in range(1500)
        ]
        assert np.mean(few) == pytest.approx(wanted, abs=0.1)
