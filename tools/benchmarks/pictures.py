"""Quality on your own checkpoint and pictures, where there is no judge."""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import Tensor
from transformers import AutoModel

from ..host.executor import Executor
from ..host.inprocess import call
from ..host.wired import Job
from ..paths import OUTPUT
from ..sheet import to_picture, write_sheet
from .measures import decode
from .report import estimate, table

# isort: split
import comfy.sd

KEEPS = ("structure", "style", "appearance", "layout", "contours")
IMAGENET_MEAN, IMAGENET_STD = (
    torch.tensor([0.485, 0.456, 0.406]),
    torch.tensor([0.229, 0.224, 0.225]),
)


def own_pictures(checkpoint: Path, folder: Path, side: int, cfg: float) -> None:
    """Each picture in the folder has its target prompt in a .txt file of the same name."""
    suffixes = Image.registered_extensions()
    paths = sorted(
        p for p in folder.iterdir() if p.suffix.lower() in suffixes and p.suffix != ".txt"
    )
    if not paths:
        sys.exit(f"{folder} holds no pictures.")
    if missing := [p.name for p in paths if not p.with_suffix(".txt").exists()]:
        sys.exit(f"Add a .txt file with the target prompt beside: {', '.join(missing)}")
    model, clip, vae = comfy.sd.load_checkpoint_guess_config(str(checkpoint))[:3]
    dino, executor = AutoModel.from_pretrained("facebook/dinov2-small"), Executor()
    distances, sheet = defaultdict(list), []
    for path in paths:
        prompt = path.with_suffix(".txt").read_text("utf-8-sig").strip()
        picture = ImageOps.fit(
            ImageOps.exif_transpose(Image.open(path)).convert("RGB"), (side, side)
        )
        image = torch.from_numpy(np.array(picture))[None] / 255
        positive, empty = (call("CLIPTextEncode", clip=clip, text=text) for text in (prompt, ""))
        job = Job(model, vae, image, call("VAEEncode", pixels=image, vae=vae), positive, empty, cfg)
        results = {"img2img 0.6": job.ksampler(denoise=0.6)}
        results |= {keep: job.translate(executor, keep=keep, max_megapixels=16.0) for keep in KEEPS}
        sheet.append([(f"source\n{prompt}", picture)])
        for name, latent in results.items():
            result = decode(job, latent)
            pair = torch.cat(
                [F.interpolate(p.movedim(-1, 1), (224, 224), mode="area") for p in (image, result)]
            )
            distances[name].append([structure_distance(dino, pair), colour_distance(pair)])
            sheet[-1].append((name, to_picture(result[0])))
    rows = ([name, *(estimate(d, 4) for d in torch.tensor(v).T)] for name, v in distances.items())
    table(
        f"{checkpoint.name}, {len(paths)} pictures",
        ["Method", "DINO distance", "Colour distance"],
        rows,
    )
    write_sheet(OUTPUT / "contact-sheet.png", checkpoint.name, sheet)


def structure_distance(dino: torch.nn.Module, pair: Tensor) -> float:
    """Mean squared difference between two pictures' patch-to-patch cosine similarities."""
    pixels = (pair - IMAGENET_MEAN.view(3, 1, 1)) / IMAGENET_STD.view(3, 1, 1)
    patches = F.normalize(dino(pixels).last_hidden_state[:, 1:], dim=-1)
    return F.mse_loss(*(patches @ patches.mT)).item()


def colour_distance(pair: Tensor) -> float:
    """Earth mover's distance between two pictures' histograms, averaged over the channels."""
    return F.l1_loss(*pair.flatten(2).sort().values).item()
