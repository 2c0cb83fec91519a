"""Quality on your own model and pictures."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from ...host.inprocess import call
from ...host.wired import Job, Latent
from ...paths import OUTPUT
from ...sheet import to_picture, write_sheet
from ..loading import Loaded
from ..recipes import Recipe, flowedit, img2img, plain
from ..report import estimate, table
from .distances import NAMES, NOTE, dino, distances

# isort: split
from frequency_guided_diffusion.nodes.host.vae import decode, encode
from frequency_guided_diffusion.nodes.pipeline.plan import KEEPS, SURROUNDINGS

UNCHANGED = "keep the picture unchanged"

Method = Callable[[Job], Tensor]
"""From a job to its picture."""


def decoded(job: Job, recipe: Recipe) -> Tensor:
    return decode(job.vae, recipe(job)["samples"])


def finished(job: Job, keep: str) -> Tensor:
    return job.translate(keep=keep)[1]


METHODS: dict[str, Method] = {
    "img2img, denoise 0.6": partial(decoded, recipe=partial(img2img, denoise=0.6)),
    "FlowEdit, from 0.7": partial(decoded, recipe=partial(flowedit, denoise=0.7)),
    **{keep: partial(finished, keep=keep) for keep in KEEPS},
}
EDITS = {SURROUNDINGS: METHODS[SURROUNDINGS]}


def read_prompts(folder: Path) -> dict[Path, str]:
    """Each picture in the folder has its target prompt in a .txt file of the same name."""
    suffixes = Image.registered_extensions().keys() - {".txt"}
    paths = sorted(path for path in folder.glob("*") if path.suffix.lower() in suffixes)
    if not paths:
        sys.exit(f"{folder} holds no pictures.")
    if missing := [path.name for path in paths if not path.with_suffix(".txt").exists()]:
        sys.exit(f"Add a .txt file with the target prompt beside: {', '.join(missing)}")
    return {path: path.with_suffix(".txt").read_text("utf-8-sig").strip() for path in paths}


def make_jobs(
    loaded: Loaded, prompts: Mapping[Path, str], side: int, steps: int, cfg: float, edit: bool
) -> Iterator[tuple[str, Job]]:
    model, clip, vae = loaded
    for path, prompt in prompts.items():
        upright = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
        image = torch.from_numpy(np.array(ImageOps.fit(upright, (side, side))))[None] / 255
        latent = {"samples": encode(vae, image)}
        text = partial(_instruction, clip, image, latent) if edit else partial(_description, clip)
        described = text(UNCHANGED) if edit else None
        yield (
            prompt,
            Job(model, vae, image, latent, text(prompt), text(""), cfg, steps, 0, described),
        )


def _description(clip: Any, text: str) -> Any:
    return call("CLIPTextEncode", clip=clip, text=text)


def _instruction(clip: Any, image: Tensor, latent: Latent, text: str) -> Any:
    """Qwen-Image-Edit's text encoder looks at the picture too."""
    if "Qwen" in type(getattr(clip, "tokenizer", None)).__name__:
        words = call("TextEncodeQwenImageEditPlus", clip=clip, prompt=text, image1=image)
    else:
        words = _description(clip, text)
    return call("ReferenceLatent", conditioning=words, latent=latent)


def compare(
    title: str, jobs: Sequence[tuple[str, Job]], recipes: Mapping[str, Method], sheet: str
) -> None:
    """Print a table, and write a contact sheet of that name with a row for each prompt's job."""
    dino()  # a failed download should not come after the sampling
    measured, rows = defaultdict(list), []
    for prompt, job in jobs:
        prompted = decoded(job, plain)
        results = {name: method(job) for name, method in recipes.items()}
        results = {"source": job.image, "plain sampling": prompted} | results
        for name, result in results.items():
            measured[name].append(distances(result, job.image, prompted))
        rows.append([(f"{name}\n{prompt}", to_picture(r[0])) for name, r in results.items()])
    lines = ([name, *(estimate(d, 4) for d in torch.stack(m).T)] for name, m in measured.items())
    write_sheet(OUTPUT / sheet, title, rows)
    table(title, ["Method", *NAMES], lines, f"{NOTE} Look at {OUTPUT / sheet} too.")
