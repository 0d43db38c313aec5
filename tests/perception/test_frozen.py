"""The quick ways to detect are held against torch's own layers."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from lidarloop.perception import raster
from lidarloop.perception.convolutions import Sparse, Winograd
from lidarloop.perception.frozen import frozen
from lidarloop.perception.model import Model
from tests.perception.made_up import random_yard


@pytest.mark.parametrize("layer", [Sparse, Winograd])
@pytest.mark.parametrize("size", [(1, 1), (3, 9), (8, 8), (50, 21), (33, 70)])
@pytest.mark.parametrize("filled", [0, 0.03, 1])
def test_a_convolution_of_any_size_is_that_of_torch(layer, size, filled):
    rng = np.random.default_rng(size)
    channels, outputs = rng.integers(1, 20, 2)
    picture, weight, bias = (
        rng.standard_normal(shape, np.float32)
        for shape in ((*size, channels), (outputs, channels, 3, 3), outputs)
    )
    picture *= rng.random(picture.shape) < filled
    tensors = map(torch.from_numpy, (picture.transpose(2, 0, 1), weight, bias))
    expected = functional.conv2d(*tensors, padding=1).relu().permute(1, 2, 0)
    np.testing.assert_allclose(layer(weight, bias)(picture), expected, atol=1e-3)


@pytest.mark.parametrize("capabilities", [{}, {"avx512_bf16": True}])
def test_a_frozen_detector_answers_as_the_one_that_it_leaves_unchanged(capabilities, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    detector, window = Model.shipped(torch.device("cpu")).network.detector, raster.Window.whole(25)
    picture = np.zeros((1, window.cells, window.cells, raster.CHANNELS), np.float32)
    raster.draw(random_yard(0).cloud, window, picture[0])
    before = detector(torch.from_numpy(picture))
    assert before[0].max() > 0
    for answering in (frozen(detector), detector):
        torch.testing.assert_close(answering(torch.from_numpy(picture)), before, atol=1e-3, rtol=0)
    assert all(weight.requires_grad for weight in detector.parameters())
