"""MMCAT: encoders for points, the image and the 2D box, two multimodal encoders, a box decoder.

Self-attention (SA) runs over one object's tokens, and Batch-SA over objects. Batch-SA has a
group mask. With one group it is the paper's; with a group for each image, an object's answer no
longer depends on what else happens to be in the batch.
"""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from lidarloop.lifter.frustums import CROP_PX
from lidarloop.lifter.views import (
    ABOUT_FEATURES,
    EDGE_FEATURES,
    FROM_BOX,
    FROM_INTENSITY,
    POINT_FEATURES,
    View,
)
from lidarloop.settings import Settings

_PATCH_PX = 8


class Layout(Settings):
    """The sizes of one MMCAT."""

    points: int = Field(gt=0)
    """How many points each frustum is resampled to."""
    point_width: int = Field(gt=0)
    """The hidden layer through which each point passes on its own."""
    point_tokens: int = Field(gt=0)
    """Neighbouring points are pooled into this many tokens. It divides `points`."""
    box_tokens: Literal[0, 1, 4]
    """One for each edge, one for all, or none: then the 2D box gives only the frustum."""
    image: bool
    intensity: bool
    width: int = Field(gt=0)
    heads: int = Field(gt=0)
    expansion: int = Field(gt=0)
    """How much wider than `width` the feed-forward layers are."""
    encoder_blocks: int = Field(ge=0)
    """In each of the point, image and box encoders."""
    multimodal_blocks: int = Field(ge=0)
    """In each of the point-image and point-box encoders."""
    batch_attention: Literal["everywhere", "decoder", "nowhere"]
    decoder_width: int = Field(gt=0)


def pool(tokens: Tensor, groups: int) -> Tensor:
    """(B, groups, W): the largest of each run of (B, T, W) tokens. Far faster than `amax`."""
    runs = tokens.unflatten(1, (groups, -1)).permute(0, 3, 1, 2)
    return functional.max_pool2d(runs, (1, runs.shape[3])).permute(0, 2, 3, 1).flatten(2)


class Attention(nn.Module):
    """Multi-head attention from (B, Q, W) tokens to (B, K, W) tokens, or to themselves."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.norm = heads, nn.LayerNorm(width)
        self.query = nn.Linear(width, width, bias=False)
        self.key_value = nn.Linear(width, 2 * width, bias=False)
        self.out = nn.Linear(width, width, bias=False)

    def forward(
        self, x: Tensor, memory: Tensor | None = None, mask: Tensor | None = None
    ) -> Tensor:
        normed = self.norm(x)
        key, value = self.key_value(normed if memory is None else memory).chunk(2, dim=2)
        query, key, value = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(normed), key, value)
        )
        if mask is None and key.shape[2] < 64:  # On so few tokens the fused kernel is slower.
            mixed = (query @ key.mT * key.shape[3] ** -0.5).softmax(dim=3) @ value
        else:
            mixed = functional.scaled_dot_product_attention(query, key, value, mask)
        return x + self.out(mixed.transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, width: int, expansion: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, expansion * width, bias=False)
        self.down = nn.Linear(expansion * width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.down(self.up(self.norm(x)).relu())


class Block(nn.Module):
    """SA (or attention to a memory), then Batch-SA, then a feed-forward layer."""

    def __init__(self, layout: Layout, across_batch: bool) -> None:
        super().__init__()
        self.within = Attention(layout.width, layout.heads)
        self.across = Attention(layout.width, layout.heads) if across_batch else None
        self.feed = FeedForward(layout.width, layout.expansion)

    def forward(self, x: Tensor, together: Tensor, memory: Tensor | None = None) -> Tensor:
        x = self.within(x, memory)
        if self.across is not None:
            x = self.across(x.transpose(0, 1), mask=together).transpose(0, 1)
        return self.feed(x)


class Encoder(nn.Module):
    def __init__(self, layout: Layout, blocks: int) -> None:
        super().__init__()
        across_batch = layout.batch_attention == "everywhere"
        self.blocks = nn.ModuleList(Block(layout, across_batch) for _ in range(blocks))

    def forward(self, x: Tensor, together: Tensor) -> Tensor:
        for block in self.blocks:
            x = block(x, together)
        return x


class Mmcat(nn.Module):
    """Reads a `View` of N objects, and gives (N, outputs) numbers."""

    def __init__(self, layout: Layout, outputs: int) -> None:
        super().__init__()
        self.layout, width, wide = layout, layout.width, layout.decoder_width
        used = torch.ones(POINT_FEATURES)
        used[FROM_BOX], used[FROM_INTENSITY] = layout.box_tokens > 0, layout.intensity
        self.used: Tensor
        self.register_buffer("used", used, persistent=False)

        self.about = nn.Sequential(
            nn.Linear(ABOUT_FEATURES, width), nn.ReLU(), nn.Linear(width, width)
        )
        self.point_in = nn.Linear(
            POINT_FEATURES, layout.point_width, bias=False
        )  # One feature is constant.
        self.point_up = nn.Linear(layout.point_width, width, bias=False)
        self.point_encoder = Encoder(layout, layout.encoder_blocks)
        if layout.image:
            self.patch_in = nn.Linear(3 * _PATCH_PX**2, width)
            self.patch_places = nn.Parameter(0.1 * torch.randn((CROP_PX // _PATCH_PX) ** 2, width))
            self.image_encoder = Encoder(layout, layout.encoder_blocks)
            self.point_image_encoder = Encoder(layout, layout.multimodal_blocks)
        if layout.box_tokens:
            inputs = 4 * EDGE_FEATURES // layout.box_tokens
            self.edge_in = nn.Sequential(
                nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width)
            )
            self.box_encoder = Encoder(layout, layout.encoder_blocks)
        self.point_box_encoder = Encoder(layout, layout.multimodal_blocks)
        self.memory_norm = nn.LayerNorm(width)
        self.decoder = Block(layout, layout.batch_attention != "nowhere")
        self.widen = nn.Linear(2 * width + ABOUT_FEATURES + 4 * EDGE_FEATURES, wide)
        self.trunk = nn.Sequential(FeedForward(wide, 2), FeedForward(wide, 2), nn.LayerNorm(wide))
        self.head = nn.Linear(wide, outputs)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, view: View, group: Tensor) -> Tensor:
        """`group` is (N,): Batch-SA joins the objects that have the same number."""
        layout, together = self.layout, group[:, None] == group
        points, edges, about, crop = (
            torch.from_numpy(x).to(self.used)
            for x in (view.points, view.edges, view.about, view.crop)
        )
        query = self.about(about)[:, None]
        hidden = functional.linear(points, self.point_in.weight * self.used)
        pooled = pool(self.point_up(hidden.relu()), layout.point_tokens)
        tokens = self.point_encoder(pooled + query, together)

        with_box = tokens
        if layout.box_tokens:
            box = self.edge_in(edges.reshape(len(edges), layout.box_tokens, -1)) + query
            with_box = torch.cat([tokens, self.box_encoder(box, together)], dim=1)
        memory = self.point_box_encoder(with_box, together)
        if layout.image:
            patches = crop.unfold(1, _PATCH_PX, _PATCH_PX).unfold(2, _PATCH_PX, _PATCH_PX)
            image = self.patch_in(patches.flatten(3).flatten(1, 2)) + self.patch_places.to(query)
            with_image = torch.cat([tokens, self.image_encoder(image, together)], dim=1)
            memory = torch.cat([memory, self.point_image_encoder(with_image, together)], dim=1)

        memory = self.memory_norm(memory)
        summary = pool(memory, 1)
        decoded = self.decoder(query + summary, together, memory)
        given = [about, edges.flatten(1) * (layout.box_tokens > 0)]
        x = self.trunk(self.widen(torch.cat([decoded[:, 0], summary[:, 0], *given], dim=1)))
        with torch.autocast(x.device.type, enabled=False):
            return self.head(x.to(points.dtype))
