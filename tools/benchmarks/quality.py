"""The quality benchmark: on the small models, or on your own model and pictures."""

import argparse
from pathlib import Path

import torch

from ..paths import OUTPUT
from .loading import CLIP_TYPES, load_checkpoint, load_parts, shifted
from .scores import own
from .scores.blocks import sweep
from .scores.editing import editor, repeated, restore
from .scores.keeps import recolour, reshape, strength
from .scores.look import look
from .scores.photographs import photographs
from .scores.published import published
from .scores.restyle import restyle

# isort: split
from frequency_guided_diffusion.nodes.pipeline.profiles import profile_of

ON_PHOTOGRAPHS = photographs, editor, repeated, restore
ON_SHAPES = restyle, recolour, reshape, look, strength, published
PARTS = {part.__name__: part for part in (*ON_PHOTOGRAPHS, *ON_SHAPES)}


def existing(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m tools quality", description=__doc__)
    add = parser.add_argument_group("the small models").add_argument
    add(
        "--only", nargs="+", choices=PARTS, default=[*PARTS][:-1], help="default: all but published"
    )
    add("--scenes", type=int, default=96, help="strength takes half, and published a sixth")
    add = parser.add_argument_group("your own model").add_argument
    add("--pictures", type=existing, help="a folder of pictures, each with its prompt in a .txt")
    add("--checkpoint", type=existing, help="one file, or else the next four options")
    add("--diffusion-model", type=existing)
    add("--text-encoders", type=existing, nargs="+")
    add("--clip-type", choices=CLIP_TYPES, metavar="TYPE", help="the CLIP loader's type, as flux")
    add("--vae", type=existing)
    add("--edit", action="store_true", help="an edit model: each prompt is an instruction")
    add("--steps", type=int, default=20)
    add("--cfg", type=float, default=7.5, help="1 for Flux and turbo models")
    add("--shift", type=float, help="of a flow model's schedule; default: the model's own")
    add("--size", type=int, help="the side of the pictures; default: the model's own")
    add(
        "--blocks", nargs="*", metavar="A-B", help="sweep these injected blocks, or the whole depth"
    )
    o = parser.parse_args()
    parts = o.diffusion_model, o.text_encoders, o.clip_type, o.vae
    if any(parts) and (o.checkpoint or not all(parts)):
        parser.error(
            "give --checkpoint, or --diffusion-model, --text-encoders, --clip-type and --vae"
        )
    if bool(o.checkpoint or any(parts)) != bool(o.pictures):
        parser.error("your own model and --pictures go together")
    if o.blocks is not None and not o.pictures:
        parser.error("--blocks needs your own model and --pictures")
    if o.edit and (not o.pictures or o.blocks is not None):
        parser.error("--edit needs your own model and --pictures, and no --blocks")
    if o.scenes < 2:
        parser.error("a standard error needs --scenes of 2 or more")
    return o


def own_model(o: argparse.Namespace) -> None:
    prompts = own.read_prompts(o.pictures)
    model, clip, vae = (
        load_checkpoint(o.checkpoint)
        if o.checkpoint
        else load_parts(o.diffusion_model, o.text_encoders, o.clip_type, o.vae)
    )
    model = shifted(model, o.shift) if o.shift else model
    recipes = (own.EDITS if o.edit else own.METHODS) if o.blocks is None else sweep(model, o.blocks)
    side = o.size or profile_of(model).side
    jobs = list(own.make_jobs((model, clip, vae), prompts, side, o.steps, o.cfg, o.edit))
    name, shift = (o.checkpoint or o.diffusion_model).name, f", shift {o.shift}" if o.shift else ""
    title = f"{name}, {len(jobs)} pictures at {side}x{side}, {o.steps} steps, cfg {o.cfg}{shift}"
    own.compare(title, jobs, recipes, "contact-sheet.png" if o.blocks is None else "blocks.png")


@torch.inference_mode()
def main() -> None:
    options = parse()
    OUTPUT.mkdir(exist_ok=True)
    if options.pictures:
        own_model(options)
    else:
        for name in options.only:
            PARTS[name](options.scenes)


if __name__ == "__main__":
    main()
