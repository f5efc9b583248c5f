"""ResNet-18, and its weights from ImageNet."""

from pathlib import Path

import torch
from torch import Tensor, nn

from nextstate.core.errors import InputError

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet's colours


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return change.add_(self.downsample(x)).relu_()


class ResNet(nn.Module):
    """Its parts are named as in timm and torchvision, so that their weights load."""

    def __init__(self, stages: int = 4) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.stages: list[nn.Module] = []
        for index in range(stages):
            width = 64 << index
            self.stages.append(
                nn.Sequential(_Block(max(width // 2, 64), width), _Block(width, width))
            )
            self.add_module(f"layer{index + 1}", self.stages[-1])

    def early(self, images: Tensor) -> Tensor:
        """From RGB between 0 and 1 to the first stage's features, at a quarter of the size."""
        mean, deviation = (images.new_tensor(v).view(3, 1, 1) for v in (_MEAN, _DEVIATION))
        x = ((images - mean) / deviation).contiguous(memory_format=torch.channels_last)
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)), 3, 2, 1).relu_()
        features: Tensor = self.get_submodule("layer1")(x)
        return features

    def load(self, source: str) -> None:
        """Take the weights of a safetensors file, or of a model on Hugging Face."""
        from safetensors import SafetensorError
        from safetensors.torch import load_file

        try:
            weights = load_file(_weights_file(source))
            self.load_state_dict(
                {
                    name: weights.get(name, own) if "num_batches" in name else weights[name]
                    for name, own in self.state_dict().items()
                }
            )
        except (SafetensorError, KeyError, RuntimeError) as error:
            raise InputError(
                f"--backbone: {source} is not a ResNet-18 in safetensors form, named as timm's is"
            ) from error


def _weights_file(source: str) -> str:
    if Path(source).is_file():
        return source
    if source.endswith(".safetensors"):
        raise InputError(f"--backbone: there is no file {source}")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(source, "model.safetensors")
        return cached if isinstance(cached, str) else hf_hub_download(source, "model.safetensors")
    except Exception as error:  # the hub's client raises those of its HTTP library too
        raise InputError(
            f"the pretrained network {source} is not on this machine, and could not be downloaded "
            f"from Hugging Face ({type(error).__name__}). Connect once, or copy its "
            "model.safetensors here and give that as --backbone. `vision train --backbone none` "
            "needs no download, and is much less accurate."
        ) from error
