"""What the judge cannot see, measured on decoded pictures."""

import numpy as np
import skimage.data
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import Tensor

from ..host.inprocess import call
from ..host.wired import Job, Latent
from ..shapes import judge
from ..shapes.tasks import Task, pictures
from ..shapes.vae import ThriftyVAE, real_vae
from ..shapes.world import LATENT_SCALE, random_scene, silhouette

# isort: split
from frequency_guided_diffusion.frequency.alignment import edge_mask, grey


def photographs(side: int) -> Tensor:
    """scikit-image's astronaut, cat, coffee and rocket."""
    arrays = (
        getattr(skimage.data, name)() for name in ("astronaut", "chelsea", "coffee", "rocket")
    )
    fitted = [ImageOps.fit(Image.fromarray(array), (side, side)) for array in arrays]
    return torch.from_numpy(np.array(fitted)) / 255


def decode(job: Job, latent: Latent) -> Tensor:
    """Through the real VAE, also where the job's own gives only previews."""
    vae = real_vae() if isinstance(job.vae, ThriftyVAE) else job.vae
    return call("VAEDecode", vae=vae, samples=latent).float().cpu()


def edge_error(results: Tensor, source: Tensor) -> Tensor:
    """FGD Eq. 11, for each picture."""
    target = grey(source)
    return (edge_mask(target, 20) * (grey(results) - target)).square().sum((1, 2))


def backdrop_error(task: Task, latent: Latent) -> tuple[Tensor, Tensor]:
    """Against the exact answer, 12 pixels clear of any shape, in levels of 255 (root mean square).

    Returns the whole error, and the cloudiness that is left once an even tint is taken out.
    """
    answers = pictures(task.wanted)
    shapes = judge.read(latent["samples"].cpu() * LATENT_SCALE)["mask"] > 0
    for scenes in (task.wanted, [random_scene(scene.seed) for scene in task.wanted]):
        shapes |= torch.from_numpy(np.stack([silhouette(scene) for scene in scenes]))
    clear = F.max_pool2d(shapes.float(), 25, 1, 12) == 0
    errors = [e[c] for e, c in zip(255 * (decode(task.job, latent) - answers), clear, strict=True)]
    whole = torch.stack([e.square().mean().sqrt() for e in errors])
    return whole, torch.stack([e.var(0).mean().sqrt() for e in errors])
