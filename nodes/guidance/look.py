"""The guide that gives a picture the look of another."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ...frequency import masks
from ...frequency.device import upload
from ...frequency.frame import fitted, resized
from ...frequency.grade import is_graphic
from ...frequency.look import Look, match_look, measure
from ..host.model import Model, latent_factor, to_model_space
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
        region = upload(self.extent.region(run, run.shape[-2:]), run.device) * run.open_cells()

        def edit(picture: Tensor, sigma: float) -> Tensor:
            return match_look(picture, region, look, factor, self.palette, self.texture)

        return self.extent.confine(edit, run)


def look_of(
    model: Model, vae: VAE, image: Tensor, mask: Tensor | None, area: float, graphic: Tensor
) -> tuple[Look, list[Tensor]]:
    """The look of pictures, scaled down to `area`; and each one's colours, as (3, pixels).

    Only what is opaque and within the mask counts. Figure and ground are told apart where the
    picture is a graphic, and `graphic` says that the one to be made is too.
    """
    image, area = in_colour(image), min(area, image.shape[1] * image.shape[2])
    size = fitted(image.shape[1:3], area, side_multiple(vae))
    weights = torch.ones(len(image), *size) * (1 if mask is None else masks.resized(mask, size))
    if image.shape[3] > 3:
        weights *= 1 - masks.resized(1 - image[..., 3], size)
    pictures = resized(image, size)
    counted = weights >= weights.amax((1, 2), keepdim=True) / 2
    colours = [picture[where].T for picture, where in zip(pictures, counted, strict=True)]
    # What does not count takes the commonest colour, so that no false edge is encoded.
    commonest = torch.stack([own.median(1).values for own in colours])[:, None, None]
    pictures = torch.where(counted[..., None], pictures, commonest)
    latent = to_model_space(model, encoded(model, vae, pictures))
    region = F.adaptive_avg_pool2d(weights, (latent.shape[-2], latent.shape[-1]))
    graphic = graphic & torch.tensor([is_graphic(picture) for picture in pictures])
    latent = latent.expand(len(graphic), *latent.shape[1:])
    return measure(latent, region, latent_factor(model), graphic)[0], colours
