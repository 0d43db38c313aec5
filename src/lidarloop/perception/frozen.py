"""A trained detector, rearranged to give the same answers sooner."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from lidarloop.geometry import Floats
from lidarloop.perception.convolutions import Sparse, Winograd
from lidarloop.perception.network import Block, Detector
from lidarloop.training import has_bfloat16


def frozen(detector: Detector) -> Detector:
    """A copy that cannot be trained, and takes one raster at a time."""
    detector = copy.deepcopy(detector).eval().requires_grad_(False)
    blocks = [(name, part) for name, part in detector.named_modules() if isinstance(part, Block)]
    for place, (name, block) in enumerate(blocks):
        detector.set_submodule(name, _fused(block, takes_raster=place == 0))
    return detector


def _fused(block: Block, takes_raster: bool) -> nn.Module:
    convolution, normalisation, rectifier = block
    assert isinstance(convolution, nn.Conv2d)
    assert isinstance(normalisation, nn.BatchNorm2d)
    fused = fuse_conv_bn_eval(convolution, normalisation)
    if not fused.weight.is_cpu or has_bfloat16(fused.weight.device) or fused.stride != (1, 1):
        return nn.Sequential(fused, rectifier)
    weight, bias = (tensor.numpy() for tensor in fused.parameters())
    return _InNumba((Sparse if takes_raster else Winograd)(weight, bias))


class _InNumba(nn.Module):
    def __init__(self, layer: Callable[[Floats], Floats]) -> None:
        super().__init__()
        self._layer = layer

    def forward(self, pictures: Tensor) -> Tensor:
        (picture,) = pictures.permute(0, 2, 3, 1).contiguous().numpy()
        return torch.from_numpy(self._layer(picture))[None].permute(0, 3, 1, 2)
