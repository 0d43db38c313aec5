"""The two uses of MMCAT: proposing a box of any yaw, and refining a box that is nearly right.

Boxes here are (N, 7) tensors of centre, size and yaw, in the frames of a `Stance`.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lidarloop.geometry import Floats
from lidarloop.lifter.frustums import Frustums
from lidarloop.lifter.mmcat import Layout, Mmcat
from lidarloop.lifter.views import Stance, view

YAW_BINS = 8
"""Over half a turn: which end is the front is a separate question."""
_BIN_RAD = math.pi / YAW_BINS
_SHORTEST_M = 0.05
_MEASUREMENTS = 14
_EDGE_PX = 0.3
# How length, width and height, and then the centre, follow from the faces and the yaw.
_SIZES = torch.tensor(np.kron(np.eye(3, 4), (-1, 1))[:, :7])
_BOX_FROM_FACES = torch.cat([_SIZES.abs() / 2, _SIZES, torch.eye(7)[6:]])


@dataclass(frozen=True)
class Proposals:
    """A box for each yaw bin."""

    boxes: Tensor
    """(N, YAW_BINS, 7)."""
    bin_logit: Tensor
    front_logit: Tensor
    """(N, YAW_BINS): that the box's +x end is the front."""
    hit_logit: Tensor
    """(N, YAW_BINS): that the box is good enough to keep."""

    def loss(self, wanted: Tensor, weight: Tensor) -> Tensor:
        """(N,). The bins near the true yaw learn the box, under a distance-IoU loss."""
        middles = _BIN_RAD * torch.arange(YAW_BINS, device=wanted.device)
        away = _half_turn(wanted[:, 6:] - middles).abs() / _BIN_RAD
        near = (1.25 - away).clamp(0, 1)
        wanted = wanted[:, None].expand_as(self.boxes)
        front = _front_loss(self.front_logit, self.boxes, wanted)
        boxes = ((_distance_iou_loss(self.boxes, wanted) + 0.15 * front) * near).sum(1) / near.sum(
            1
        )
        bins = functional.cross_entropy(self.bin_logit, (1 - away).clamp(min=0), reduction="none")
        return weight * (boxes + 0.3 * bins)


class Proposer(nn.Module):
    """From a guess that knows only the range."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.mmcat = Mmcat(layout, YAW_BINS * 10)

    def forward(
        self, frustums: Frustums, stance: Stance, group: Tensor, phase: Floats
    ) -> Proposals:
        size = frustums.rough_size
        share = np.where(frustums.cut[:, ::2].any(axis=1), 0.5, 0.25)
        reach_m = 0.6 + share * size[:, 0] + 0.01 * stance.guess.range_m
        seen = view(frustums, stance, self.mmcat.layout.points, reach_m, phase)
        out = self.mmcat(seen, group).unflatten(1, (YAW_BINS, 10))
        rough = out.new_tensor(size)[:, None]
        middles = torch.arange(YAW_BINS, device=out.device)[:, None]
        centre = out[..., :3] * (0.3 + rough[..., :1] * out.new_tensor([0.15, 0.1, 0]))
        sizes = rough * (0.2 * out[..., 3:6]).clamp(-2, 2).exp()
        boxes = torch.cat([centre, sizes, _BIN_RAD * (middles + out[..., 6:7] / 2)], dim=2)
        return Proposals(boxes, *out[..., 7:].unbind(dim=2))


@dataclass(frozen=True)
class Refinement:
    """A Gaussian over how far the guess's faces and yaw should move."""

    moves: Tensor
    """(N, 7): back, front, right, left, bottom and top in metres, and yaw about the centre."""
    covariance: Tensor
    half_size: Tensor
    """(N, 3) of the guess."""
    front_logit: Tensor
    hit_logit: Tensor

    @property
    def boxes(self) -> Tensor:
        box = self.moves @ _BOX_FROM_FACES.to(self.moves).T
        sizes = (box[:, 3:6] + 2 * self.half_size).clamp(min=_SHORTEST_M)
        return torch.cat([_turned(box[:, :3], box[:, 6]), sizes, box[:, 6:]], dim=1)

    @property
    def box_covariance(self) -> Tensor:
        """(N, 7, 7) of centre, size and yaw."""
        linear = _BOX_FROM_FACES.to(self.moves)
        return linear @ self.covariance @ linear.T

    def loss(self, wanted: Tensor, weight: Tensor) -> Tensor:
        """(N,): distance-IoU, the likelihood of the truth under heavy tails, and facing."""
        yaw = _half_turn(wanted[:, 6])
        centre, growth = _turned(wanted[:, :3], -yaw), wanted[:, 3:6] / 2 - self.half_size
        faces = torch.stack([centre - growth, centre + growth], dim=2).flatten(1)
        error = (torch.cat([faces, yaw[:, None]], dim=1) - self.moves)[..., None]
        root = torch.linalg.cholesky(self.covariance.double().cpu()).to(error.device)
        surprise = torch.linalg.solve_triangular(root, error.double(), upper=False)[..., 0]
        # Student's t with four degrees of freedom, along each of the whitened axes.
        likelihood = 2.5 * torch.log1p(surprise**2 / 4) + root.diagonal(dim1=1, dim2=2).log()
        boxes = self.boxes
        front = _front_loss(self.front_logit, boxes, wanted)
        return weight * (
            2 * _distance_iou_loss(boxes, wanted)
            + 0.07 * likelihood.sum(dim=1).float()
            + 0.3 * front
        )


class Refiner(nn.Module):
    """The network measures, and geometry decides.

    It gives fourteen measurements, each with an error bar: six faces, the yaw, three sizes, and
    the gap between the box and each edge of the 2D box. The box is their least-squares fit. So an
    exact 2D box is met exactly, a rough one is doubted, and a hidden face follows from the size.
    """

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.mmcat = Mmcat(layout, 2 * _MEASUREMENTS + 1 + 16)
        self.judge = nn.Sequential(nn.Linear(16 + 17, 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(
        self, frustums: Frustums, stance: Stance, group: Tensor, phase: Floats
    ) -> Refinement:
        size, layout = stance.guess.size, self.mmcat.layout
        seen = view(frustums, stance, layout.points, 0.3 + 0.06 * size[:, 0], phase)
        out = self.mmcat(seen, group)
        with torch.autocast(out.device.type, enabled=False):
            values, doubts, front, verdict = out.split([_MEASUREMENTS, _MEASUREMENTS, 1, 16], dim=1)
            guessed, rough = out.new_tensor(size), out.new_tensor(frustums.rough_size)
            measured = [
                0.15 * values[:, :6],
                0.06 * values[:, 6:7],
                rough * (0.12 * values[:, 7:10]).clamp(-2, 2).exp() - guessed,
                0.08 * values[:, 10:] - out.new_tensor(seen.edge_gap_m),
            ]
            edge_rows = out.new_tensor(seen.edge_rows) * (layout.box_tokens > 0)
            fixed_rows = torch.cat([torch.eye(7), _SIZES]).to(out).expand(len(out), -1, -1)
            rows = torch.cat([fixed_rows, edge_rows], dim=1)
            sigma = (3.5 * torch.tanh(doubts / 3.5) - 1.7).exp()
            moves, covariance = _least_squares(rows, torch.cat(measured, dim=1), sigma)
            spreads = covariance.diagonal(dim1=1, dim2=2).log() / 2 + 2
            evidence = torch.cat([spreads, torch.tanh(3 * moves.abs()), guessed.log()], dim=1)
            hit = self.judge(torch.cat([verdict, evidence.detach()], dim=1))
        if not self.training:
            # In use a projected box is taken at its word. Left to itself, the network blames the
            # calibration where a data set's labels sit more loosely on their points than it knows.
            sure = torch.from_numpy(frustums.projected).to(out.device)
            error_m = out.new_tensor(_EDGE_PX * frustums.pixel_rad * stance.guess.range_m + 0.002)
            measured[-1] = torch.where(sure, -out.new_tensor(seen.edge_gap_m), measured[-1])
            sigma[:, -4:] = torch.where(
                sure, sigma[:, -4:].minimum(error_m[:, None]), sigma[:, -4:]
            )
            moves, covariance = _least_squares(rows, torch.cat(measured, dim=1), sigma)
        return Refinement(moves, covariance, guessed / 2, front[:, 0], hit[:, 0])


def _least_squares(rows: Tensor, measured: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
    """The x that best gives `rows @ x = measured`, and its covariance."""
    weighted = (rows / sigma[..., None] ** 2).double().transpose(1, 2)
    # On the CPU, since threads that call CUDA's linalg first may crash (pytorch/pytorch#90613).
    covariance = torch.linalg.inv((weighted @ rows.double()).cpu()).to(rows.device)
    best = covariance @ (weighted @ measured.double()[..., None])
    return best[..., 0].to(rows), covariance.to(rows)


def _half_turn(angle: Tensor) -> Tensor:
    """The same axis, within a quarter turn of zero."""
    return (angle + math.pi / 2) % math.pi - math.pi / 2


def _turned(points: Tensor, angle: Tensor) -> Tensor:
    (x, y, z), cos, sin = points.unbind(dim=-1), angle.cos(), angle.sin()
    return torch.stack([cos * x - sin * y, sin * x + cos * y, z], dim=-1)


def _front_loss(logit: Tensor, boxes: Tensor, wanted: Tensor) -> Tensor:
    agrees = (boxes[..., 6] - wanted[..., 6]).cos() > 0
    return functional.binary_cross_entropy_with_logits(logit, agrees.to(logit), reduction="none")


def _distance_iou_loss(boxes: Tensor, wanted: Tensor) -> Tensor:
    """1 - IoU, plus the distance of the centres over the diagonal of a box around both.

    The IoU is taken as if the boxes were aligned, less what the angle between them would cost.
    """
    offset = _turned(boxes[..., :3] - wanted[..., :3], -wanted[..., 6]).abs()
    size, true_size = boxes[..., 3:6], wanted[..., 3:6]
    reach = (size + true_size) / 2
    length, width, height = (
        torch.minimum(reach - offset, torch.minimum(size, true_size)).relu().unbind(-1)
    )
    slenderness = true_size[..., 0] / true_size[..., 1]
    twist = _half_turn(boxes[..., 6] - wanted[..., 6]).abs() * (slenderness + 1 / slenderness) / 5
    shared = length * width * height
    volumes = size[..., 0] * size[..., 1] * size[..., 2] + true_size.prod(dim=-1)
    around = torch.maximum(reach + offset, torch.maximum(size, true_size))
    distance = (offset.square().sum(-1) / around.square().sum(-1) + 1e-6).sqrt()
    return 1 - shared / (volumes - shared) + distance + twist
