"""The guide that gives a picture the look of another."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...frequency import frame, masks
from ...frequency.device import upload
from ...frequency.look import Look, match_look, measure
from ..host.model import Model, latent_factor, noise_schedule, to_model_space
from ..host.patches import edit_predictions
from ..host.run import Edit, Run
from ..host.vae import VAE, side_multiple
from ..inputs.pictures import check_batch, in_colour
from .extent import Extent
from .reader import encoded


@dataclass(frozen=True)
class LookGuide:
    """The prediction takes a look, within the extent's region and the sampler's noise mask."""

    look: Look
    extent: Extent
    palette: float = 1.0
    texture: float = 1.0

    def patch(self, model: Model) -> Model:
        return edit_predictions(model, self.prepare)

    def prepare(self, run: Run) -> Edit:
        check_batch("image", len(self.look.ground), run.shape[0])
        look, factor = self.look.to(run.device), latent_factor(run.model)
        schedule = noise_schedule(run.model)
        region = upload(self.extent.region(run, run.shape[-2:]), run.device) * run.open_cells()

        def edit(picture: Tensor, sigma: float) -> Tensor:
            ratio = schedule.ratio(sigma)
            return match_look(picture, region, look, factor, ratio, self.palette, self.texture)

        return self.extent.confine(edit, run)


def look_of(model: Model, vae: VAE, image: Tensor, mask: Tensor | None, area: float) -> Look:
    """A picture larger than `area` pixels is scaled down to it."""
    area = min(area, image.shape[1] * image.shape[2])
    pictures = frame.whole(image.shape, area, side_multiple(vae)).cut(in_colour(image))
    latent = to_model_space(model, encoded(model, vae, pictures))
    size = latent.shape[-2:]
    region = torch.ones(1, *size) if mask is None else masks.resized(mask, size)
    return measure(latent, region, latent_factor(model))[0]
