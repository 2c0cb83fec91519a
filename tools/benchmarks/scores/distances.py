"""Measures for any picture, where there is no judge."""

from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import AutoModel

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
NAMES = "Structure distance", "Colour change", "Likeness to plain sampling"
NOTE = (
    "Structure distance is between the DINOv2 self-similarities of result and source; lower keeps "
    "more. Colour change is between their histograms. Likeness is DINOv2's cosine with what the "
    "prompt alone draws; above the source's own, the result has moved towards the prompt."
)


@cache
def dino() -> Any:
    return AutoModel.from_pretrained("facebook/dinov2-small")


def distances(result: Tensor, source: Tensor, prompted: Tensor) -> Tensor:
    """The measures of NAMES, for pictures of (1, h, w, 3)."""
    small = torch.cat(
        [
            F.interpolate(p.movedim(-1, 1), (224, 224), mode="area")
            for p in (result, source, prompted)
        ]
    )
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (IMAGENET_MEAN, IMAGENET_STD))
    tokens = F.normalize(dino()((small - mean) / std).last_hidden_state, dim=-1)
    patches = tokens[:2, 1:]
    structure = F.mse_loss(*(patches @ patches.mT))
    colour = F.l1_loss(*small[:2].flatten(2).sort().values)  # the earth mover's distance
    return torch.stack([structure, colour, tokens[0, 0] @ tokens[2, 0]])
