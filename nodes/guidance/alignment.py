"""FGD's high-frequency alignment: each prediction is pulled towards the source along its edges."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ...frequency.alignment import Decoder, align, step_share
from ...frequency.device import upload
from ..host.model import Model, noise_schedule, to_model_space, to_vae_space
from ..host.patches import edit_predictions
from ..host.run import Edit, Run
from .extent import Extent
from .fit import check_canvas


@dataclass(frozen=True, eq=False)
class AlignmentGuide:
    """`source` is a latent in the VAE's space, and `edges` a mask at its picture's size.

    The target is the decoder's own view of the source, so the source itself is left alone.
    """

    source: Tensor
    edges: Tensor
    make_decoder: Callable[[torch.device], Decoder]
    extent: Extent
    scale: float

    def patch(self, model: Model) -> Model:
        return edit_predictions(model, self.prepare)

    def prepare(self, run: Run) -> Edit:
        check_canvas("image", self.source.shape, run)
        decode, schedule = self.make_decoder(run.device), noise_schedule(run.model)
        target = decode(upload(self.source, run.device).flatten(1, -3))
        changeable = F.interpolate(run.open_cells()[:, None], target.shape[1:])[:, 0] > 0
        edges = upload(self.edges, run.device) & changeable

        def edit(picture: Tensor, sigma: float) -> Tensor:
            latent = to_vae_space(run.model, picture).flatten(1, -3)
            share = step_share(self.scale, schedule.ratio(sigma))
            aligned = align(latent, decode, target, edges, share)
            return to_model_space(run.model, aligned.reshape(picture.shape))

        return self.extent.confine(edit, run)
