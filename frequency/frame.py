"""The part of a picture to work on, and its size for the model.

Pictures are (batch, height, width, channels). Sizes are (height, width).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch.nn.functional as F
from torch import Tensor

Size = tuple[int, int]

CONTEXT = 1.6  # a crop's side, over that of the paint in it
MOST_ZOOM = 3.0  # beyond this, a model takes the blur of enlargement for the picture's style
MOST_OBLONG = 2.0
GROUND = 0.5  # the grey that shows through transparent pixels


class Box(NamedTuple):
    top: int
    left: int
    height: int
    width: int

    @property
    def size(self) -> Size:
        return self.height, self.width

    def of(self, batch: Tensor) -> Tensor:
        """A view of this part of pictures or masks."""
        return batch.narrow(1, self.top, self.height).narrow(2, self.left, self.width)

    def within(self, outer: "Box") -> "Box":
        """Counted from that box's corner."""
        return self._replace(top=self.top - outer.top, left=self.left - outer.left)


def around(paint: Box, picture: Size, area: float, margin: int = 0) -> Box:
    """The paint with its surroundings, and at least that margin, as far as the picture has room."""
    wanted = np.maximum(crop_sides(np.array(paint.size), area), np.add(paint.size, 2 * margin))
    sides = np.minimum(np.ceil(wanted).astype(int), picture)
    corner = np.clip(np.add(paint[:2], (paint.size - sides) // 2), 0, picture - sides)
    return Box(*corner.tolist(), *sides.tolist())


def middle(size: Sequence[int], shape: Sequence[int]) -> Box:
    """The largest box with that shape in the middle of a picture, as the host would fit it."""
    zoom = min(have / want for have, want in zip(size, shape, strict=True))
    height, width = (max(round(zoom * side), 1) for side in shape)
    return Box((size[0] - height) // 2, (size[1] - width) // 2, height, width)


def crop_sides(paint: np.ndarray, area: float) -> np.ndarray:
    """For paint of sizes (..., 2), seen by a model that works on `area` pixels."""
    least = np.maximum(CONTEXT * paint.max(-1, keepdims=True) / MOST_OBLONG, area**0.5 / MOST_ZOOM)
    return np.maximum(CONTEXT * paint, least)


def fitted(size: Sequence[int], area: float, multiple: int) -> Size:
    """The same shape with about that area, and sides that `multiple` divides."""
    zoom = math.sqrt(area / math.prod(size))
    height, width = (max(round(side * zoom / multiple), 1) * multiple for side in size)
    return height, width


def resized(pictures: Tensor, size: Size) -> Tensor:
    """As they look on a neutral ground, in float32 on the CPU."""
    colours = flattened(pictures)
    if pictures.shape[1:3] == size:
        return colours.cpu()
    scaled = F.interpolate(colours.movedim(-1, 1), size, mode="bicubic", antialias=True)
    return scaled.clamp_(0, 1).movedim(1, -1).cpu()


def flattened(pictures: Tensor) -> Tensor:
    """Their colours in float32, laid on a neutral ground if they have alpha."""
    colours = pictures[..., :3].float()
    if pictures.shape[-1] < 4:
        return colours
    alpha = pictures[..., 3:4].float()
    return (colours * alpha).add_(1 - alpha, alpha=GROUND)
