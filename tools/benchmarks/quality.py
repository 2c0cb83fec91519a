"""The quality benchmark: on the shapes model, or on your own checkpoint and pictures."""

import argparse
from pathlib import Path

import torch

from ..paths import OUTPUT
from .ablation import ablation, decoded, strength
from .pictures import own_pictures
from .shortcuts import cifar, decoder, published

PARTS = {part.__name__: part for part in (ablation, decoded, strength, published, cifar, decoder)}


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser("python -m tools quality", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="parts to run")
    parser.add_argument("--scenes", type=int, default=96)
    parser.add_argument("--checkpoint", type=Path, help="your own; needs --pictures")
    parser.add_argument("--pictures", type=Path, help="a folder of pictures and .txt prompts")
    parser.add_argument("--size", type=int, default=512, help="side to which pictures are fitted")
    parser.add_argument("--cfg", type=float, default=7.5)
    options = parser.parse_args()
    if bool(options.checkpoint) != bool(options.pictures):
        parser.error("--checkpoint and --pictures go together")
    OUTPUT.mkdir(exist_ok=True)
    if options.checkpoint:
        own_pictures(options.checkpoint, options.pictures, options.size, options.cfg)
    else:
        for name in options.only:
            PARTS[name](options.scenes)


if __name__ == "__main__":
    main()
