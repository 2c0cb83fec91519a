"""Names the style of a latent in the model's space.

Train with: python -m tools.scenes.judge latents.pt
It passes pictures whose subject is gone, so look at results too.
"""

import sys
from functools import cache
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from ..shapes.training import fit_judge
from .world import STYLES

WEIGHTS = Path(__file__).with_name("judge.safetensors")
HELD_OUT, BATCH, STEPS = 300, 48, 1500


def network() -> nn.Module:
    layers = [nn.Conv2d(4, 48, 3), nn.GELU(), nn.Conv2d(48, 64, 3, 2), nn.GELU()]
    layers += [nn.Conv2d(64, 64, 3), nn.GELU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(64, len(STYLES)))


@cache
def trained() -> nn.Module:
    (judge := network()).load_state_dict(load_file(WEIGHTS))
    return judge.requires_grad_(False)


def styles(latents: Tensor) -> Tensor:
    """Indices into STYLES."""
    return trained()(latents).argmax(1)


def main(latents_path: str) -> None:
    torch.manual_seed(0)
    scenes = torch.load(latents_path)
    latents = torch.cat([scene[0] for scene in scenes])
    labels = torch.tensor([STYLES.index(t.split(", ")[-1]) for scene in scenes for t in scene[1]])
    judge, chances = network(), labels.bincount()[labels[HELD_OUT:]] ** -0.5

    def loss() -> Tensor:
        batch = HELD_OUT + torch.multinomial(chances, BATCH)
        noise = 0.2 * torch.rand(BATCH, 1, 1, 1) * torch.randn_like(latents[batch])
        return F.cross_entropy(judge(latents[batch] + noise), labels[batch])

    fit_judge(judge, loss, 6e-3, STEPS)
    save_file({name: weight.half() for name, weight in judge.state_dict().items()}, WEIGHTS)
    print("held out:", (styles(latents[:HELD_OUT]) == labels[:HELD_OUT]).float().mean().item())


if __name__ == "__main__":
    main(sys.argv[1])
