"""The guides that put a band of the source into the latent before each step."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from ...frequency.bands import Band, substitute
from ...frequency.colour import match_covariance
from ...frequency.device import upload
from ...frequency.schedule import step_at
from ...frequency.trajectory import Trajectory
from ..host.model import Model, latent_factor
from ..host.patches import edit_latents
from ..host.run import Edit, Run
from .extent import Extent, Window
from .fit import check_run


@dataclass(frozen=True)
class Substitution:
    """FBSDiff: one band of the latent follows the source."""

    band: Band
    extent: Extent

    def edit(self, trajectory: Trajectory, run: Run) -> Edit:
        band = self.band.at_factor(latent_factor(run.model))
        if not band.mask(*run.shape[-2:]).any():
            raise ValueError(
                "above and up_to enclose no frequency of a latent this small. "
                "Widen the band, or use a larger picture."
            )
        return lambda x, sigma: substitute(x, upload(trajectory.at(sigma), x.device), band)


@dataclass(frozen=True)
class Style:
    """FGD's low-frequency guidance: the lowest band during its own window, and the colours."""

    band: Band
    extent: Extent
    band_window: Window
    colour_share: float = 1.0
    match_colours: Callable[[Tensor, Tensor], Tensor] = match_covariance

    def edit(self, trajectory: Trajectory, run: Run) -> Edit:
        band = self.band.at_factor(latent_factor(run.model))
        band_shares = self.band_window(run.model, run.sigmas)

        def edit(x: Tensor, sigma: float) -> Tensor:
            source = upload(trajectory.at(sigma), x.device)
            if share := band_shares[step_at(run.sigmas, sigma)]:
                x = x.lerp(substitute(x, source, band), share)
            return (
                x.lerp(self.match_colours(x, source), self.colour_share) if self.colour_share else x
            )

        return edit


@dataclass(frozen=True)
class LatentGuide:
    """Either of those, within its extent and the sampler's noise mask."""

    settings: Substitution | Style
    trajectory: Trajectory

    def patch(self, model: Model) -> Model:
        return edit_latents(model, self.prepare)

    def prepare(self, run: Run) -> Edit:
        check_run(self.trajectory, run)
        edit, mask = self.settings.edit(self.trajectory, run), run.noise_mask

        def masked(x: Tensor, sigma: float) -> Tensor:
            return edit(x, sigma) if mask is None else x.lerp(edit(x, sigma), mask.float())

        return self.settings.extent.confine(masked, run)
