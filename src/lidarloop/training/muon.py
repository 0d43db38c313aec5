"""Muon (Jordan et al., 2024): momentum whose singular values are all set to about one."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from lidarloop.training.device import fast_precision

_MOMENTUM = 0.95
_QUINTIC = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.Optimizer):
    """For matrices. Its steps are scaled to the size of AdamW's, so one learning rate suits both.

    torch's own always computes in bfloat16, which most CPUs emulate, and one matrix at a time.
    """

    def __init__(self, matrices: Sequence[nn.Parameter], lr: float, weight_decay: float) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[_wide(matrix).shape].append(matrix)
        groups = [{"params": alike} for alike in by_shape.values()]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            matrices = group["params"]
            gradient = torch.stack([_wide(matrix.grad) for matrix in matrices])
            momentum = self.state[matrices[0]].setdefault("momentum", torch.zeros_like(gradient))
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            steps = _orthogonalised(gradient.lerp_(momentum, _MOMENTUM))
            for matrix, step in zip(matrices, steps, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                _wide(matrix).sub_(step, alpha=0.2 * group["lr"] * step.shape[1] ** 0.5)


def _wide(matrix: Tensor) -> Tensor:
    """A view with no more rows than columns. A convolution's kernel must be channels-last."""
    if matrix.ndim == 4:
        matrix = matrix.permute(0, 2, 3, 1).view(len(matrix), -1)
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz iterations on (N, rows, columns), with no more rows than columns."""
    a, b, c = _QUINTIC
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    with fast_precision(x.device):
        for _ in range(5):
            gram = x @ x.mT
            x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
