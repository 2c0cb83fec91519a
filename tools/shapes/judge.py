"""Reads shape, style, colour and silhouette off a 16x16 latent of the shapes world.

Train with: python -m tools.shapes.judge latents.pt
It has seen clean pictures only, so look at results too.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from .training import fit_judge
from .world import COLORS, SHAPES, STYLES, Scene, random_scene, silhouette

TRAITS = {"shape": SHAPES, "style": STYLES, "color": COLORS}
WEIGHTS = Path(__file__).with_name("judge.safetensors")
HELD_OUT = 400


def _stack(*layers: tuple[int, int, int]) -> nn.Sequential:
    return nn.Sequential(
        *(
            nn.Sequential(nn.Conv2d(c_in, c_out, 3, stride, 1), nn.BatchNorm2d(c_out), nn.ReLU())
            for c_in, c_out, stride in layers
        )
    )


class Judge(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine = _stack((4, 32, 1), (32, 32, 1))
        self.coarse = _stack((32, 48, 2), (48, 48, 1), (48, 48, 1), (48, 48, 1))
        self.mask = nn.Sequential(_stack((80, 32, 1)), nn.Conv2d(32, 64, 1), nn.PixelShuffle(8))
        self.heads = nn.ModuleDict({trait: nn.Linear(48, len(v)) for trait, v in TRAITS.items()})

    def forward(self, latents: Tensor) -> dict[str, Tensor]:
        """Logits per trait, and per pixel under "mask". Latents are in model space (x 0.18215)."""
        fine = self.fine(latents)
        coarse = self.coarse(fine)
        mask = self.mask(torch.cat([fine, F.interpolate(coarse, scale_factor=2)], 1))[:, 0]
        return {trait: head(coarse.mean((2, 3))) for trait, head in self.heads.items()} | {
            "mask": mask
        }


def _answers(scenes: list[Scene]) -> dict[str, Tensor]:
    traits = {t: torch.tensor([v.index(getattr(s, t)) for s in scenes]) for t, v in TRAITS.items()}
    return traits | {"mask": torch.from_numpy(np.stack([silhouette(s) for s in scenes]))}


@torch.no_grad()
def read(latents: Tensor) -> dict[str, Tensor]:
    judge = Judge().eval()
    judge.load_state_dict(load_file(WEIGHTS))
    return judge(latents.float())


def marks(latents: Tensor, wanted: list[Scene]) -> dict[str, Tensor]:
    """For each latent: 1 for the wanted shape, style and colour, and silhouette overlap (IoU)."""
    seen, answers = read(latents), _answers(wanted)
    mask = seen["mask"] > 0
    overlap = (mask & answers["mask"]).sum((1, 2)) / (mask | answers["mask"]).sum((1, 2))
    return {t: (seen[t].argmax(1) == answers[t]).float() for t in TRAITS} | {"iou": overlap}


def score(latents: Tensor, wanted: list[Scene]) -> dict[str, float]:
    """The mean marks. "obeyed" is the lowest of the three traits' shares."""
    means = {name: mark.mean().item() for name, mark in marks(latents, wanted).items()}
    return means | {"obeyed": min(means[trait] for trait in TRAITS)}


def main(latents_path: str, steps: int = 1200) -> None:
    torch.manual_seed(0)
    latents = torch.load(latents_path)
    scenes = [random_scene(seed) for seed in range(len(latents))]
    answers, judge = _answers(scenes), Judge()

    def loss() -> Tensor:
        batch = torch.randint(len(latents) - HELD_OUT, (48,))
        seen = judge(latents[batch] + 0.4 * torch.rand(48, 1, 1, 1) * torch.randn(48, 4, 16, 16))
        mask = F.binary_cross_entropy_with_logits(seen["mask"], answers["mask"][batch].float())
        return 5 * mask + sum(F.cross_entropy(seen[t], answers[t][batch]) for t in TRAITS)

    fit_judge(judge, loss, 8e-3, steps)
    save_file(judge.state_dict(), WEIGHTS)
    print("held out:", score(latents[-HELD_OUT:], scenes[-HELD_OUT:]))


if __name__ == "__main__":
    main(sys.argv[1])
