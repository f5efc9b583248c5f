"""The methods by their names in a recipe."""

from collections.abc import Mapping

from nextstate.vision_training.alignment import features, photographs, pixels
from nextstate.vision_training.alignment.method import Method, Setting
from nextstate.vision_training.recipe import MethodName

METHODS: dict[MethodName, type[Method]] = {
    "backgrounds": photographs.Backgrounds,
    "self_training": photographs.SelfTraining,
    "dann": features.Dann,
    "mmd": features.Mmd,
    "autoencoder": features.Autoencoder,
    "contrastive": features.Contrastive,
    "rcan": pixels.Rcan,
    "graspgan": pixels.GraspGan,
}


def make_methods(weights: Mapping[MethodName, float], setting: Setting) -> list[Method]:
    """Some change the setting's network or scenes."""
    return [METHODS[name](setting, weight) for name, weight in weights.items()]
