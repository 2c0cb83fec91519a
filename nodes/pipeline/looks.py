"""The guide that gives a picture the look of another."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...frequency import frame, masks
from ...frequency.look import Look
from ..host.model import Model, noise_schedule, to_model_space
from ..host.patches import edit_predictions
from ..host.run import Edit, Run
from ..host.vae import VAE
from ..inputs.pictures import check_batch, in_colour
from .canvas import side_multiple
from .extent import Extent
from .memo import Memo
from .read import encoded

LOOK_RATIO = 0.6  # of noise to signal, down to which the look is guided


@dataclass(frozen=True, eq=False)
class LookGuide:
    """`latent` is the reference in the VAE's space, and `part` the mask of its look on it."""

    latent: Tensor
    part: Tensor
    extent: Extent
    palette: float = 1.0
    texture: float = 1.0

    def patch(self, model: Model) -> Model:
        return edit_predictions(model, self.prepare)

    def prepare(self, run: Run) -> Edit:
        check_batch("image", len(self.latent), run.shape[0])
        region = self.extent.region(run, run.shape[-2:])
        if run.noise_mask is not None:
            region = region * run.noise_mask.flatten(1, -3)[:, 0].float().cpu()
        reference = to_model_space(run.model, self.latent).flatten(1, -3)
        look = Look(reference, self.part, region, run.device, self.palette, self.texture)
        schedule = noise_schedule(run.model)
        return self.extent.confine(lambda x, sigma: look.match(x, schedule.ratio(sigma)), run)


def look_guide(
    memo: Memo,
    model: Model,
    vae: VAE,
    image: Tensor,
    mask: Tensor | None,
    extent: Extent,
    area: float,
) -> LookGuide:
    """A reference larger than `area` pixels is scaled down to it."""
    area = min(area, image.shape[1] * image.shape[2])
    pictures = frame.whole(image.shape, area, side_multiple(vae)).cut(in_colour(image))
    latent = encoded(memo, model, vae, pictures)
    part = (
        torch.ones(1, *latent.shape[-2:])
        if mask is None
        else masks.resized(mask, latent.shape[-2:])
    )
    return LookGuide(latent, part, extent)
